"""Keras Tuner's oracles, with their state in one value that can be written whole."""

from typing import Any

import keras_tuner
from keras_tuner import oracles
from keras_tuner.engine.trial import Trial

from lstm_toolkit.tuning.hypermodel import OBJECTIVE, HyperModel


class _InMemory:
    """An oracle writes several files in place, which a kill can leave at odds. The ledger saves it."""

    def save(self) -> None:
        pass

    def _save_trial(self, trial: Trial) -> None:
        pass


class _Grid(_InMemory, oracles.GridSearchOracle):
    def populate_space(self, trial_id: str) -> dict:
        # The original loses its place on a reload, and waits for a trial to end before it offers the next.
        if self.start_order:
            self._ordered_ids = type(self._ordered_ids)()  # type: ignore[has-type]
            self._ordered_ids.insert(self.start_order[-1])
            self._populate_next = self.start_order[-1:]
        return super().populate_space(trial_id)


class _Bayesian(_InMemory, oracles.BayesianOptimizationOracle):
    def populate_space(self, trial_id: str) -> dict:
        # The original often proposes its favourite again, which with our fixed seed would teach nothing.
        proposal = super().populate_space(trial_id)
        tried = [trial.hyperparameters.values for trial in self.trials.values()]
        return self._random_populate_space() if proposal["values"] in tried else proposal


class _Random(_InMemory, oracles.RandomSearchOracle):
    pass


class _Hyperband(_InMemory, oracles.HyperbandOracle):
    pass


def make_oracle(name: str, hypermodel: HyperModel, state: dict[str, Any] | None = None) -> keras_tuner.Oracle:
    """A new oracle with no cap on trials or failures, or the one whose `oracle_state` is given."""
    space = keras_tuner.HyperParameters()
    hypermodel.declare_hyperparameters(space)
    hyperband = {"max_epochs": hypermodel.max_epochs, "hyperband_iterations": None}
    oracle: Any = {"bayesian": _Bayesian, "random": _Random, "grid": _Grid, "hyperband": _Hyperband}[name](
        objective=keras_tuner.Objective(OBJECTIVE, "min"),
        hyperparameters=space,
        seed=hypermodel.estimator.seed + 1,  # It takes 0 for no seed.
        max_consecutive_failed_trials=-1,
        **(hyperband if name == "hyperband" else {"max_trials": None}),
    )
    oracle.verbose = 0
    if state:
        oracle.trials = {each["trial_id"]: Trial.from_state(each) for each in state["trials"]}
        oracle.set_state(state["oracle"])
    return oracle


def oracle_state(oracle: keras_tuner.Oracle) -> dict[str, Any]:
    return {"oracle": oracle.get_state(), "trials": [trial.get_state() for trial in oracle.trials.values()]}
