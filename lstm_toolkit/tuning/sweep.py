"""`Sweep`: search an estimator's settings, and train the winner."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from sklearn.base import clone

from lstm_toolkit.errors import InputError
from lstm_toolkit.messages import speaking
from lstm_toolkit.paths import expand_path
from lstm_toolkit.runs.atomic import exclusive
from lstm_toolkit.runs.state import plain
from lstm_toolkit.tuning import chief, worker
from lstm_toolkit.tuning.hypermodel import HyperModel
from lstm_toolkit.tuning.ledger import Ledger
from lstm_toolkit.tuning.results import Results
from lstm_toolkit.tuning.space import SweepSettings

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Sweep(SweepSettings):
    """Search with one of Keras Tuner's oracles, starting from the estimator as it is given.

        sweep = Sweep(TextClassifier(), folder="sweeps", minutes=10).fit(table)
        sweep.best_estimator_.save("models/tuned")

    The same call resumes after an interruption. `SweepSettings` lists the other arguments.

    Attributes:
        best_estimator_: The winner, after `train`: its `metrics_` are the only use of the test data.
        best_settings_: What the winner changes; empty if the defaults won.
        trials_: A row a trial, as in `trials.csv`. A lower `score` is better.
        folder_: This sweep's own part of `folder`.
    """

    estimator: Any
    space: dict[str, Any] | None = None  # by default that of the estimator's recipe
    folder: str | Path = "sweeps"

    def _prepare(self, data: Any, test: Any) -> tuple[HyperModel, str]:
        """Return the hypermodel, and a digest of all that makes trials comparable."""
        self.estimator.check()
        self.check()
        hypermodel = HyperModel(clone(self.estimator), self.space, self.folds)
        folds = hypermodel.prepare(data, test_apart=test is not None)
        settings = plain(self.estimator.get_params() | {"verbose": 0})
        identity = [
            self.estimator.public_name(),
            settings,
            repr(hypermodel.space),
            self.oracle,
            folds.count,
            folds.digest,
        ]
        return hypermodel, hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]

    def fit(self, data: Any, test: Any = None) -> Self:
        """Search, and train the winner. The arguments are those of `train`: a table, or a pair `(X, y)`."""
        winner = clone(self.estimator).set_params(**self.search(data, test).best_settings_)
        self.best_estimator_ = winner.train(data, test)
        return self

    def search(self, data: Any, test: Any = None) -> Self:
        """Only find `best_settings_`. Of `test`, it matters only whether there is one."""
        with speaking(self.estimator.verbose):
            hypermodel, digest = self._prepare(data, test)
            self.folder_ = expand_path(self.folder) / digest
            with exclusive(self.folder_):
                self.folder_.mkdir(exist_ok=True)
                ledger = Ledger(self.folder_ / "ledger.json", hypermodel, self)
                results = Results(ledger, hypermodel, self.folder_)
                if done := sum(record.is_over for record in ledger.records):
                    logger.info("Resuming the sweep in %s after %d trials.", self.folder_, done)
                logger.info(
                    "The score is %s; lower is better. Trial 0 has the defaults.",
                    hypermodel.folds.description,
                )
                chief.conduct(ledger, hypermodel, digest, results.show_new)
                results.show_new()
            self.trials_: pd.DataFrame = results.table()
            if (best := results.best()) is None:
                raise InputError(
                    f"No trial trained to the end. The defaults failed with: {ledger.records[0].cause}"
                )
            self.best_settings_ = hypermodel.settings_for(best.values)
            logger.info("Trial %d wins.", best.number)
        return self

    def join(self, address: str, data: Any, test: Any = None) -> None:
        """Work for the same sweep's chief at `HOST:PORT` until it ends. Nothing is written."""
        with speaking(self.estimator.verbose):
            hypermodel, digest = self._prepare(data, test)
            logger.info("Working for the chief at %s.", address)
            worker.work(hypermodel, address, digest)
