"""Estimators that learn one answer for each row: their splits, scoring and refitting."""

import copy
import logging
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data.directories import SplitData
from lstm_toolkit.data.examples import Examples
from lstm_toolkit.errors import InputError
from lstm_toolkit.messages import speaking
from lstm_toolkit.tasks import continuing
from lstm_toolkit.tasks.base import Estimator
from lstm_toolkit.tasks.core.comparison import Comparison
from lstm_toolkit.tasks.folds import RowFolds
from lstm_toolkit.tasks.settings import SupervisedSettings

logger = logging.getLogger(__name__)

_VALIDATION_SHARE, _MOST_VALIDATION_ROWS = 0.1, 1500


class Tested(NamedTuple):
    """The test of `train`, for the report. It holds the user's data, so no run or pickle stores it."""

    model: Supervised  # as it was scored, before any `refit`
    examples: Examples
    outputs: Any


class Supervised(SupervisedSettings, Estimator):
    """Each method takes `X` and `y`, or in place of `X` a table that holds both, or the pair."""

    stored = (*Estimator.stored, "seen_", "held_out_")
    validation_metric: ClassVar[str] = "mae"  # by which folds compare settings; lower is better
    seen_: np.ndarray  # digests of the training inputs
    held_out_: np.ndarray  # and of the test inputs, after `train`
    tested_: Tested

    @abstractmethod
    def _examples(self, X: Any, y: Any, groups: Any, labelled: bool) -> Examples:
        """Check the user's arguments and make them examples, with targets if `labelled`."""

    @abstractmethod
    def _fit(self, examples: Examples) -> None:
        """Set `model_`, `chosen_`, `history_` and `validation_loss_`."""

    @abstractmethod
    def _outputs(self, inputs: np.ndarray) -> Any:
        """The model's raw answers, such as probabilities."""

    @abstractmethod
    def _baseline_outputs(self, training: Examples, inputs: np.ndarray) -> Any:
        """Train the baseline, and return its answers in the form of `_outputs`."""

    @abstractmethod
    def _measure(self, examples: Examples, outputs: Any) -> dict[str, Any]:
        """Score answers against the examples' targets."""

    @abstractmethod
    def _compare(self, examples: Examples, outputs: Any, baseline_outputs: Any) -> Comparison:
        """Run the paired test of `headline_metric` over `examples.get_unit_ids()`."""

    def _strata(self, examples: Examples) -> np.ndarray | None:
        return None

    def _given(self, X: Any, y: Any = None, groups: Any = None, labelled: bool = True) -> Examples:
        X, y, groups = map(self._load_input, (X, y, groups))
        if isinstance(X, SplitData):
            if not labelled:
                raise InputError("The directory has a training and a test split. Pass one of the two.")
            logger.info("Using the directory's test split.")
            X = self._load_input(X.test)
        if labelled and y is None and isinstance(X, tuple) and len(X) == 2:
            X, y = X
        examples = X if isinstance(X, Examples) else self._examples(X, y, groups, labelled)
        if examples.names is None:
            examples.names = np.arange(1, len(examples) + 1)
        return examples

    def _load_training_data(self, data: Any) -> tuple[Any, Any]:
        """Set the schema, and return the training data and the test set that came with it, or None."""
        data = self._load_input(data)
        data, test = (data.train, data.test) if isinstance(data, SplitData) else (data, None)
        return self._fit_schema(data), test

    def _validation_split(self, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        """Rows to learn from, and rows for early stopping and calibration, which tiny data may lack."""
        share = min(_VALIDATION_SHARE, _MOST_VALIDATION_ROWS / len(examples))
        return self._split(examples, share, self.seed + 1)

    def _split(
        self, examples: Examples, share: float, seed: int, tested: Any = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._earlier is None:
            return examples.split(share, seed, self._strata(examples))
        return continuing.split_unseen(
            examples, examples.seen_in(self._earlier.seen_), tested, share, seed, self._strata(examples)
        )

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Train. Rows of one of `groups` stay on one side of the validation split."""
        with self._fitting():
            X, test = self._load_training_data(X)
            if test is not None:
                logger.info("fit() does not use the directory's test split. train() scores it.")
            self._learn(self._given(X, y, groups))
        return self

    def _learn(self, examples: Examples) -> None:
        self.fingerprint_ = examples.digest()  # First, as checkpoints are told apart by it.
        examples.index_duplicates(self._strata(examples))  # Once, for every split of these rows.
        if self._earlier is None:
            self._fit(examples)
        else:
            self.task_part("continuing").continue_fit(self, self._earlier, examples)
        self.seen_ = np.union1d(examples.traces(), getattr(self._earlier, "seen_", examples.keys))

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """Return the metrics on all `rows`, and the number `seen_in_training`, near copies included.

        If only some were seen, `unseen` has the metrics of the others.
        """
        check_is_fitted(self)
        with speaking(self.verbose):
            examples = self._given(X, y)
            is_seen = examples.seen_in(self.seen_)
            scores = self._score_examples(examples) | {"seen_in_training": int(is_seen.sum())}
            if is_seen.any() and not is_seen.all():
                unseen = self._score_examples(examples.take(np.flatnonzero(~is_seen)))
                scores["unseen"] = {name: value for name, value in unseen.items() if isinstance(value, float)}
            return scores

    def _score_examples(self, examples: Examples) -> dict[str, Any]:
        return self._scores(examples, self._outputs(examples.inputs))

    def _scores(self, examples: Examples, outputs: Any) -> dict[str, Any]:
        return self._measure(examples, outputs) | {"rows": len(examples)}

    def hold_out(self, examples: Examples) -> tuple[Examples, Examples]:
        """Split off `test_size` of the examples."""
        kept, held = self._split(examples, self.test_size, self.seed, getattr(self._earlier, "held_out_", ()))
        if not len(kept):
            raise InputError("All these rows are the earlier model's test. Add rows to learn from.")
        if not len(held):
            seen = ", or were seen by the earlier model, " if self._earlier else " "
            raise InputError(
                f"The {len(examples)} rows are too few or too alike{seen}to hold some out for testing. "
                "Add rows, or give test data of its own with --test."
            )
        return examples.take(kept), examples.take(held)

    def folds(self, data: Any, count: int | None, test_apart: bool) -> RowFolds:
        data, own_test = self._load_training_data(data)
        return RowFolds(self, data, count, test_apart or own_test is not None)

    def _remove_seen_rows(self, testing: Examples, training: Examples) -> Examples:
        """Return `testing` without the copies of rows that this fit or an earlier one trains on."""
        is_seen = testing.find_copies_of(training, self._strata(training))
        if self._earlier:
            is_seen |= testing.seen_in(self._earlier.seen_)
        if is_seen.all():
            raise InputError(
                f"All {len(testing)} test rows copy or overlap rows that the model is trained on. "
                "Pass other rows as `test` (--test), or omit it to hold out part of the data."
            )
        if is_seen.any():
            logger.warning(
                "%d of %d test rows copy or overlap training rows, and are not scored.",
                is_seen.sum(),
                len(testing),
            )
        return testing.take(np.flatnonzero(~is_seen))

    def _join_test_rows(self, training: Examples, testing: Examples) -> Examples:
        return training.joined(testing)

    def train(self, data: Any, test: Any = None) -> Self:
        with self._fitting():
            data, own_test = self._load_training_data(data)
            test = own_test if test is None else test
            everything, excluded_count = self._given(data), 0
            if test is None:
                training, testing = self.hold_out(everything)
            else:
                test = self._given(test)
                training, testing = everything, self._remove_seen_rows(test, everything)
                excluded_count = len(test) - len(testing)
            logger.info(
                "Training on %d rows; %d more are held out for the test.", len(training), len(testing)
            )
            self._learn(training)
            self._run_test(training, testing)
            self.metrics_["details"]["excluded_test_rows"] = excluded_count
            if self.refit:
                logger.info("Training again on all rows. The scores are those of the model before.")
                for name in self._cached():
                    self.__dict__.pop(name, None)
                self._learn(everything if test is None else self._join_test_rows(everything, testing))
        return self

    def _run_test(self, training: Examples, testing: Examples) -> None:
        """Score the model and the baseline on `testing`, which has no row that was seen in training."""
        outputs = self._outputs(testing.inputs)
        self.tested_ = Tested(copy.copy(self), testing, outputs)
        logger.info("Training the baseline: %s.", self.baseline_name)
        baseline_outputs = self._baseline_outputs(training, testing.inputs)
        comparison = self._compare(testing, outputs, baseline_outputs)
        self._set_metrics(
            self._scores(testing, outputs),
            self._measure(testing, baseline_outputs),
            seen_in_training=0,
            training_rows=len(training),
            **comparison.to_details(),
        )
        self.held_out_ = np.union1d(testing.keys, getattr(self, "held_out_", testing.keys))
        if self._earlier:
            name = self.headline_metric[0]
            earlier_score = self._earlier._score_examples(testing)[name]
            self.metrics_["details"] |= continuing.comparison(name, earlier_score)
