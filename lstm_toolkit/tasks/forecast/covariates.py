"""The layers through which covariates reach the pretrained network. Before `fit`, they add nothing to it."""

from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.roles import Roles
from lstm_toolkit.layers.cells import register
from lstm_toolkit.tasks.forecast.candidates import fill_forward
from lstm_toolkit.tasks.forecast.decoder import HIDDEN_UNITS, apply_dense
from lstm_toolkit.tasks.forecast.evidence import RECURRENT_STEPS, STARTED_FEATURE, STEP_FEATURE_COUNT
from lstm_toolkit.tasks.forecast.holiday_codes import HolidayCalendar
from lstm_toolkit.tasks.forecast.transform import WindowStatistics

COVARIATE_ROLES = ("past", "future", "static")
MAX_ONE_HOT, EMBEDDING_SIZE = 16, 8  # a column with more categories is embedded
BASIS_SIZE = 3  # per numeric column: the standardized value, its positive part, and its logarithm
MAX_STANDARD_SCORE = 8.0
ADAPTER_UNITS = 64
ADAPTER_GAIN = 4.0  # Under Adam, it multiplies the learning rate of the new weights, which start at 0.


@dataclass(frozen=True)
class Column:
    """A categorical covariate's number of categories, or a numeric one's statistics in the training data."""

    categories: int = 0
    mean: float = 0.0
    deviation: float = 1.0
    log_deviation: float = 0.0  # 0 unless all values are positive

    @classmethod
    def from_values(cls, values: np.ndarray) -> Column:
        observed = values[~np.isnan(values)].astype("float64")
        if not observed.size:
            return cls()
        log_deviation = float(np.log(observed).std()) if observed.min() > 0 else 0.0
        return cls(0, float(observed.mean()), float(observed.std()) or 1.0, log_deviation)

    @property
    def channel_count(self) -> int:
        if not self.categories:
            return BASIS_SIZE + 1
        return self.categories if self.categories <= MAX_ONE_HOT else EMBEDDING_SIZE

    @property
    def coefficient_count(self) -> int:
        """A categorical column has one more than its categories, for a missing value."""
        return self.categories + 1 if self.categories else BASIS_SIZE


def describe_columns(
    history: Panel, roles: Roles, holidays: HolidayCalendar | None
) -> dict[str, list[Column]]:
    """Return the columns of the inputs `past`, `future` and `static`. Those of the holidays end `future`."""
    columns = {
        role: [
            Column(len(roles.categories[name])) if name in roles.categories else Column.from_values(values)
            for name, values in zip(getattr(roles, role), getattr(history, role).T, strict=True)
        ]
        for role in COVARIATE_ROLES
    }
    columns["future"] += map(Column, holidays.category_counts if holidays else [])
    return columns


def compute_basis(values: tf.Tensor, column: Column) -> tf.Tensor:
    """Return `BASIS_SIZE` functions of numeric `values` on a new last axis, with zeros for NaN."""
    values = tf.where(tf.math.is_nan(values), column.mean, values)
    standard = (values - column.mean) / column.deviation
    logarithm = tf.zeros_like(values)
    if column.log_deviation:
        logarithm = tf.math.log(tf.maximum(values / column.mean, 1e-9)) / column.log_deviation
    basis = tf.stack([standard, tf.nn.relu(standard), logarithm], -1)
    return tf.clip_by_value(basis, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)


@register
class CovariateEncoder(keras.layers.Layer):
    """Encode `(batch, steps, columns)`, where categories are numbered from 1 and NaN is missing.

    Returns:
        The features `(batch, steps, channels)`, and each column's additive effect
        `(batch, steps, columns)`, with the coefficients and the units of `estimate_effects`.
    """

    def __init__(self, columns: list[dict[str, float]], target_count: int, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.columns, self.target_count = [Column(**column) for column in columns], target_count  # type: ignore[arg-type]
        coefficient_count = sum(column.coefficient_count for column in self.columns)
        self.coefficients = self.add_weight((target_count, coefficient_count), "zeros", trainable=False)
        self.embeddings = {
            str(index): self.add_weight((column.categories + 1, EMBEDDING_SIZE), "random_normal")
            for index, column in enumerate(self.columns)
            if column.categories > MAX_ONE_HOT
        }

    def call(self, values: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features, effects, offset = [], [], 0
        row_offsets = target[:, None] * self.coefficients.shape[1]
        coefficients = tf.reshape(self.coefficients, [-1])
        for index, column in enumerate(self.columns):
            cells = values[:, :, index]
            is_missing = tf.math.is_nan(cells)
            if column.categories:
                codes = tf.cast(tf.where(is_missing, 0.0, cells), tf.int32)
                effects.append(tf.gather(coefficients, row_offsets + offset + codes))
                if column.categories > MAX_ONE_HOT:
                    vectors = tf.gather(self.embeddings[str(index)], codes)
                    features.append(vectors * tf.cast(codes > 0, tf.float32)[:, :, None])
                else:
                    features.append(
                        tf.cast(codes[:, :, None] == tf.range(1, column.categories + 1), tf.float32)
                    )
            else:
                basis, missing = compute_basis(cells, column), tf.cast(is_missing, tf.float32)[:, :, None]
                features += [basis / 2, missing]
                weights = tf.gather(coefficients, row_offsets + offset + tf.range(BASIS_SIZE))
                effect = tf.reduce_sum(basis * weights[:, None], 2, keepdims=True)
                # A missing number keeps the effect of the values before it.
                filled = fill_forward(tf.transpose(effect, (1, 2, 0)), tf.transpose(1 - missing, (1, 2, 0)))
                effects.append(tf.transpose(filled[:, 0]))
            offset += column.coefficient_count
        return tf.concat(features, 2), tf.stack(effects, 2)

    def compute_output_spec(self, *_: object) -> tuple[keras.KerasTensor, keras.KerasTensor]:
        sizes = sum(column.channel_count for column in self.columns), len(self.columns)
        return keras.KerasTensor((None, None, sizes[0])), keras.KerasTensor((None, None, sizes[1]))

    def get_config(self) -> dict[str, object]:
        columns = [vars(column) for column in self.columns]
        return super().get_config() | {"columns": columns, "target_count": self.target_count}


@register
class RemoveEffects(keras.layers.Layer):
    """Return the transformed history less the covariates' effects, and the effects' sum on that scale."""

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs | {"autocast": False})

    def call(
        self, values: tf.Tensor, observed: tf.Tensor, statistics: tf.Tensor, effects: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        window = WindowStatistics.unpack(tf.cast(statistics, tf.float32), 2)
        total = tf.reduce_sum(effects, 2) * window.varies / window.spread
        return values - observed * total[:, : tf.shape(values)[1]], total[:, :, None]

    def compute_output_spec(self, values: keras.KerasTensor, *_: object) -> tuple[keras.KerasTensor, ...]:
        return keras.KerasTensor(values.shape), keras.KerasTensor((None, None, 1))


@register
class CovariateAdapter(keras.layers.Layer):
    """Project covariates into the LSTM's input and the decoder, through weights that start at 0.

    Args of `call`:
        steps: The LSTM's input from `CandidateEvidence`.
        features: Any of `past`, which ends with the history; `future`, `effects` and `calendar`, which end
            with the farthest forecast step; and `static` and `target`, which have one step.
        values: The transformed history, for its length.

    Returns:
        The LSTM's input, and the `covariates` of `CandidateDecoder`.
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.step_output = keras.layers.Dense(STEP_FEATURE_COUNT, kernel_initializer="zeros", use_bias=False)
        self.query_hidden = keras.layers.Dense(ADAPTER_UNITS, "relu")
        self.query_output = keras.layers.Dense(HIDDEN_UNITS + 1, kernel_initializer="zeros")

    def build(self, steps_shape: tuple[int, ...], features_shape: dict[str, tuple[int, ...]]) -> None:
        sizes = {name: shape[-1] for name, shape in features_shape.items() if name != "effects"}
        history_size = sizes.get("past", 0) + sizes.get("future", 0)
        if history_size:
            self.step_output.build((None, history_size))
        self.query_hidden.build((None, sum(sizes.values()) + sizes.get("future", 0) + 1))
        self.query_output.build((None, ADAPTER_UNITS))

    def call(
        self,
        steps: tf.Tensor,
        features: dict[str, tf.Tensor],
        values: tf.Tensor,
        origin: tf.Tensor,
        lead: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        origin, lead, step_count = origin[0], lead[0], tf.shape(values)[1]
        steps_after_history = lead - origin[:, None]
        steps_before_end = tf.reduce_max(steps_after_history) - steps_after_history

        def take_forecast_steps(tensor: tf.Tensor) -> tf.Tensor:
            return tf.gather(tensor, tf.shape(tensor)[1] - 1 - steps_before_end, axis=1)

        zeros = tf.zeros([tf.shape(values)[0], tf.shape(lead)[0], tf.shape(lead)[1], 1])
        parts = [zeros + tf.math.log(tf.cast(lead, tf.float32))[:, :, None] / 2]
        parts += [take_forecast_steps(features[name]) for name in ("future", "calendar") if name in features]
        parts += [zeros + features[name][:, None] for name in ("static", "target") if name in features]
        if history := [features[name][:, :step_count] for name in ("past", "future") if name in features]:
            joined = tf.concat(history, 2)
            parts.append(zeros + tf.gather(joined, step_count - 1 - origin, axis=1)[:, :, None])
            started = steps[:, :, STARTED_FEATURE, None]
            steps += ADAPTER_GAIN * started * apply_dense(self.step_output, joined[:, -RECURRENT_STEPS:])
        outputs = apply_dense(
            self.query_output, apply_dense(self.query_hidden, ADAPTER_GAIN * tf.concat(parts, 3))
        )
        hidden, effect = tf.split(outputs, [HIDDEN_UNITS, 1], 3)
        effect /= ADAPTER_GAIN
        if "effects" in features:
            effect += take_forecast_steps(features["effects"])
        return steps, tf.concat([hidden, effect], 3)

    def compute_output_spec(self, steps: keras.KerasTensor, *_: object) -> tuple[keras.KerasTensor, ...]:
        return keras.KerasTensor(steps.shape), keras.KerasTensor((None, None, None, HIDDEN_UNITS + 1))
