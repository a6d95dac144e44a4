"""`SequenceRegressor`: one number for each sequence."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn import metrics
from sklearn.base import RegressorMixin
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.data.values import as_numbers
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.messages import speaking
from lstm_toolkit.tasks.core.comparison import Comparison, compare_losses
from lstm_toolkit.tasks.sequence import baseline, learning
from lstm_toolkit.tasks.sequence.inputs import SequenceInputs
from lstm_toolkit.tasks.sequence.settings import SequenceRegressorSettings
from lstm_toolkit.tasks.sequence.tables import Cut

_PULL_TO_AN_EVEN_MIX = 2  # in validation rows


class SequenceRegressor(SequenceRegressorSettings, RegressorMixin, SequenceInputs):
    """One number for each sequence, from the same inputs as `SequenceClassifier`.

        model = SequenceRegressor().fit(sequences, numbers)
        model.predict(sequences)

    `SequenceRegressorSettings` lists the arguments.

    Attributes:
        target_mean_, target_scale_: `model_` gives `(target - target_mean_) / target_scale_`. The way back is
            taken in float64, which keeps small differences between large targets.
    """

    answer_key = "target"
    headline_metric = ("rmse", -1)
    stored = (
        *SequenceInputs.stored,
        "columns_",
        "n_features_in_",
        "feature_offsets_",
        "target_mean_",
        "target_scale_",
    )
    target_mean_: float
    target_scale_: float

    def _as_answers(self, column: pd.Series) -> pd.Series:
        return as_numbers(column, self.decimal)

    def _window_answers(self, cut: Cut, answers: pd.Series) -> pd.Series:
        return cut.last(answers)

    def _targets(self, y: Any, rows: int) -> np.ndarray:
        if y is None:
            raise InputError(
                "A regressor requires y to be passed, but the target y is None. Give a number each."
            )
        if not isinstance(y, pd.Series):
            y = np.asarray(y)
            if y.ndim > 1 and y.shape[1:] != (1,):
                raise InputError(
                    f"y has the shape {y.shape}. Give one number each, or use MultiOutputRegressor."
                )
            y = pd.Series(column_or_1d(y, warn=True), name="y")
        if len(y) != rows:
            raise InputError(f"There are {rows} sequences and {len(y)} targets. Give one for each.")
        y = self._as_answers(y)
        if y.hasnans:
            raise InputError(
                f"{y.isna().sum()} targets are empty or NaN, first in row {y.isna().idxmax()}. "
                "Fill or remove them."
            )
        return y.to_numpy()

    def _goal(self, score_layer: Any) -> learning.Goal:
        return learning.Goal(score_layer, tf.math.squared_difference, _error, np.asarray)

    def _scaled(self, targets: np.ndarray) -> np.ndarray:
        return ((targets - self.target_mean_) / (self.target_scale_ or 1)).astype(np.float32)[:, None]

    def _fit(self, examples: Examples) -> None:
        training, validation = self._validation_split(examples)
        self.target_mean_ = float(examples.targets[training].mean())
        self.target_scale_ = float(examples.targets.std()) if np.ptp(examples.targets) else 0.0
        scaled = self._scaled(examples.targets)
        # Stretching time would change a target such as a rate or a duration.
        defaults = learning.defaults(self, examples.inputs[training], 1, may_stretch=False) | {"dropout": 0.1}
        goal = self._goal(keras.layers.Dense(1, name="scores"))
        paths = learning.fit_paths(
            replace(examples, targets=scaled), training, validation, self._choose(**defaults), goal
        )
        output, found = paths.scores[0], paths.validation_scores[0]
        if len(paths.scores) > 1:
            share = _best_share(paths.validation_scores[1] - found, scaled[validation] - found)
            share = 1 - (1 - share) * learning.trust_in(examples, validation)
            output = (1 - share) * output + share * paths.scores[1]
            found = (1 - share) * found + share * paths.validation_scores[1]
        self.model_, self.history_ = keras.Model(paths.inputs, output), paths.history
        self.validation_loss_ = _error(found, scaled[validation])

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        return super()._outputs(inputs)[:, 0].astype(float) * self.target_scale_ + self.target_mean_

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with speaking(self.verbose):
            inputs = self._given(X, labelled=False).inputs
            return self._outputs(inputs) if len(inputs) else np.zeros(0)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², with a table's own targets if `y` is left out."""
        check_is_fitted(self)
        examples = self._given(X, y)
        return float(metrics.r2_score(examples.targets, self.predict(examples), sample_weight=sample_weight))

    def _baseline_outputs(self, training: Examples, inputs: np.ndarray) -> np.ndarray:
        sample = baseline.affordable(training, self.seed)
        forest = baseline.fit_forest(
            baseline.summaries(sample.inputs), sample.targets - self.target_mean_, 0.3
        )
        return forest.predict(baseline.summaries(inputs)) + self.target_mean_

    def _measure(self, examples: Examples, outputs: np.ndarray) -> dict[str, Any]:
        truth = examples.targets
        return {
            "rmse": float(metrics.root_mean_squared_error(truth, outputs)),
            "mae": float(metrics.mean_absolute_error(truth, outputs)),
            "r2": float(metrics.r2_score(truth, outputs)) if np.ptp(truth) else float("nan"),
        }

    def _compare(self, examples: Examples, outputs: np.ndarray, baseline_outputs: np.ndarray) -> Comparison:
        errors, baseline_errors = ((each - examples.targets) ** 2 for each in (outputs, baseline_outputs))
        return compare_losses(errors, baseline_errors, examples.get_unit_ids())

    def _table_of(self, rows: pd.DataFrame, outputs: np.ndarray) -> pd.DataFrame:
        return rows.rename(columns={"prediction": "prediction_given"}).assign(prediction=outputs)

    def _serving(self) -> Serving:
        def answer(scaled: tf.Tensor) -> dict[str, tf.Tensor]:
            return {"prediction": tf.cast(scaled[:, 0], tf.float64) * self.target_scale_ + self.target_mean_}

        return self._serving_of(answer, "prediction")


def _error(found: np.ndarray, targets: np.ndarray) -> float:
    return float(np.mean((found - targets) ** 2)) if len(targets) else float("nan")


def _best_share(difference: np.ndarray, residual: np.ndarray) -> float:
    """How far to move from the LSTM's answers towards the filters', by least squares on validation rows."""
    rows, size = len(residual), np.sum(difference**2)
    best = np.clip(np.sum(difference * residual) / size, 0, 1) if size else 0.5
    return float((rows * best + _PULL_TO_AN_EVEN_MIX * 0.5) / (rows + _PULL_TO_AN_EVEN_MIX))
