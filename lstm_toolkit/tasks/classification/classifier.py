"""The base of every classifier."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.examples import Examples
from lstm_toolkit.data.output import beside_input
from lstm_toolkit.messages import speaking
from lstm_toolkit.tasks.classification import labels, metrics
from lstm_toolkit.tasks.classification.calibration import Probabilities, calibrate, probabilities
from lstm_toolkit.tasks.core.comparison import Comparison, compare_losses
from lstm_toolkit.tasks.settings import ClassifierSettings
from lstm_toolkit.tasks.supervised import Supervised


class Classifier(ClassifierSettings, ClassifierMixin, Supervised):
    """`_examples` gives targets through `labels.read_labels`; the hooks below get them as class numbers.

    Attributes:
        classes_: The labels, in the user's own type and spelling, in the order of `predict_proba`'s columns.
    """

    headline_metric = ("accuracy", 1)
    validation_metric = "log_loss"
    stored = (*Supervised.stored, "classes_", "label_form_")
    classes_: np.ndarray
    label_form_: str

    @abstractmethod
    def _fit_encoded(self, examples: Examples, training: np.ndarray, validation: np.ndarray) -> None:
        """Train on the rows `training`, and finish with `_calibrate` on the rows `validation`."""

    @abstractmethod
    def _baseline_scorer(self, examples: Examples, inputs: np.ndarray) -> Callable[[np.ndarray], tuple]:
        """Return a function that trains the baseline on given rows of `examples`.

        That returns its `(rows, classes)` scores for all the examples, and for `inputs`.
        """

    @property
    def _several(self) -> bool:
        return self.label_form_ != "single"

    def _given(self, X: Any, y: Any = None, groups: Any = None, labelled: bool = True) -> Examples:
        X = self._load_input(X)
        examples = super()._given(X, y, groups, labelled)
        label_source = y if y is not None else X[-1] if isinstance(X, tuple) and X else X
        if labelled and labels.is_from_file(label_source):
            examples.targets = labels.transform_labels(examples.targets, self._merge_spellings)
        return examples

    def _merge_spellings(self, column: pd.Series) -> pd.Series:
        classes = getattr(self, "classes_", getattr(self._earlier, "classes_", None))
        return labels.merge_spellings(column, self.case_sensitive, classes)

    def _join_test_rows(self, training: Examples, testing: Examples) -> Examples:
        targets = labels.transform_labels(
            testing.targets, lambda column: labels.match_classes(column, self.classes_)
        )
        return training.joined(replace(testing, targets=targets))

    def _strata(self, examples: Examples) -> np.ndarray:
        if labels.form_of(examples.targets) == "single":
            return pd.factorize(examples.targets)[0]
        # Of several labels, a row's rarest decides: that is the one which a split could lose.
        matrix = labels.encode(examples.targets, labels.find_classes(examples.targets), several=True)
        return np.argmax(matrix / np.maximum(matrix.sum(axis=0), 1), axis=1)

    def _encoded(self, examples: Examples) -> Examples:
        return replace(examples, targets=labels.encode(examples.targets, self.classes_, self._several))

    def _fit(self, examples: Examples) -> None:
        self.classes_, self.label_form_ = (
            labels.find_classes(examples.targets),
            labels.form_of(examples.targets),
        )
        self._fit_encoded(self._encoded(examples), *self._validation_split(examples))

    def _loss(self, targets: Any, scores: Any) -> Any:
        if self._several:
            return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(targets, scores), axis=1)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(targets, scores)

    def _score_layer(self, targets: np.ndarray) -> keras.layers.Dense:
        """The last layer of a network. It starts at the classes' frequencies, which helps the rare ones."""
        counts = targets.sum(axis=0) if self._several else np.bincount(targets, minlength=len(self.classes_))
        share = (counts + 0.5) / (len(targets) + 1)
        start = np.log(share / (1 - share)) if self._several else np.log(share / share.mean())
        return keras.layers.Dense(
            len(self.classes_), bias_initializer=keras.initializers.Constant(start.tolist()), name="scores"
        )

    def _calibrate(
        self,
        inputs: Any,
        scores: list,
        validation_scores: Sequence[np.ndarray],
        targets: np.ndarray,
        known_scales: dict[int, float] | None = None,
        trust: float = 1.0,
    ) -> None:
        """Set `model_`, from symbolic `inputs` to the calibrated probabilities of one or more `scores`.

        With less `trust` in the validation rows, the mix moves towards the last source alone.
        """
        scales, self.validation_loss_ = calibrate(validation_scores, targets, known_scales)
        if trust < 1:
            scales *= trust
            scales[-1:] += (1 - trust) * calibrate(validation_scores[-1:], targets)[0]
        self.model_ = keras.Model(
            inputs, Probabilities(scales.tolist(), self._several, name="probabilities")(scores)
        )

    def _baseline_outputs(self, training: Examples, inputs: np.ndarray) -> np.ndarray:
        """The baseline is calibrated on the model's validation rows, and then learns from those too."""
        encoded, (rows, validation) = self._encoded(training), self._validation_split(training)
        trained_on = self._baseline_scorer(encoded, inputs)
        (scale,), _ = calibrate([trained_on(rows)[0][validation]], encoded.targets[validation])
        return probabilities(scale * trained_on(np.arange(len(training)))[1], self._several)

    def _measure(self, examples: Examples, outputs: np.ndarray) -> dict[str, Any]:
        targets = self._encoded(examples).targets
        scores = metrics.measure(targets, outputs, self.classes_.tolist(), self.min_confidence)
        is_correct = metrics.find_correct(targets, outputs)
        return scores | {
            "accuracy_interval": metrics.compute_accuracy_interval(
                is_correct, _get_unit_ids(examples, targets)
            )
        }

    def _compare(self, examples: Examples, outputs: np.ndarray, baseline_outputs: np.ndarray) -> Comparison:
        targets = self._encoded(examples).targets
        errors, baseline_errors = (~metrics.find_correct(targets, p) for p in (outputs, baseline_outputs))
        return compare_losses(errors, baseline_errors, _get_unit_ids(examples, targets))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, a column for each of `classes_`."""
        check_is_fitted(self)
        with speaking(self.verbose):
            inputs = self._given(X, labelled=False).inputs
            return self._outputs(inputs) if len(inputs) else np.zeros((0, len(self.classes_)), np.float32)

    def predict(self, X: Any) -> np.ndarray:
        """Labels, in the form that `fit` was given. A row below `min_confidence` gets None."""
        return self._decide(self.predict_proba(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy over all rows, as if none were below `min_confidence`."""
        check_is_fitted(self)
        examples = self._encoded(self._given(X, y))
        is_correct = metrics.find_correct(examples.targets, self.predict_proba(examples))
        return float(np.average(is_correct, weights=sample_weight))

    def _decide(self, found: np.ndarray) -> np.ndarray:
        if self.label_form_ == "lists":
            answers = object_array([self.classes_[row].tolist() for row in found >= 0.5])
        else:
            answers = (found >= 0.5).astype(int) if self._several else self.classes_[found.argmax(axis=1)]
        if self.min_confidence:
            answers = answers.astype(object)
            answers[metrics.confidence(found, self._several) < self.min_confidence] = None
        return answers

    def _prediction_table(self, rows: pd.DataFrame, found: np.ndarray, separator: str = ";") -> pd.DataFrame:
        """`rows`, then `prediction`, `confidence` and each class's probability."""
        sure = metrics.confidence(found, self._several)
        if self._several:
            answers = object_array([separator.join(map(str, self.classes_[row])) for row in found >= 0.5])
        else:
            answers = self.classes_[found.argmax(axis=1)].astype(object)
        answers[sure < (self.min_confidence or 0)] = None
        names = ["confidence", *(f"probability_{label}" for label in self.classes_)]
        table = pd.DataFrame(np.column_stack([sure, found]).astype(float).round(6), rows.index, names)
        table.insert(0, "prediction", answers)
        return beside_input(rows, table)

    def _served(self, found: tf.Tensor) -> dict[str, tf.Tensor]:
        """A SavedModel's outputs. For several labels, `label` has each class's name, or else ""."""
        classes = self.classes_.tolist()
        if self._several:
            label = tf.where(found >= 0.5, [str(name) for name in classes], "")
            sure = tf.reduce_min(tf.maximum(found, 1 - found), axis=1)
        else:
            dtype = tf.float64 if self.classes_.dtype.kind == "f" else None
            label = tf.gather(tf.constant(classes, dtype), tf.argmax(found, axis=1))
            sure = tf.reduce_max(found, axis=1)
        abstained = {"abstained": sure < self.min_confidence} if self.min_confidence else {}
        return {"label": label, "probabilities": found} | abstained


def _get_unit_ids(examples: Examples, encoded_targets: np.ndarray) -> np.ndarray:
    """Index a separate test set with its classes, so that a class of similar rows is not one unit."""
    examples.index_duplicates(encoded_targets if encoded_targets.ndim == 1 else None)
    return examples.get_unit_ids()
