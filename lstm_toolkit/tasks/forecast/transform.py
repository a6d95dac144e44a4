"""The per-window transform, inside the model, so that `predict` and every export share it.

A transformed value `z` stands for `center + unit * spread * z`, or, in a log-transformed window, for
`center + unit * expm1(spread * z)`. All statistics come from the window's own history.
"""

from typing import NamedTuple

import keras
import tensorflow as tf

from lstm_toolkit.layers.cells import register

LOG_OFFSET = 0.1  # added before the logarithm, as a fraction of the window's mean
MAX_EXPONENT = 10.0


class WindowStatistics(NamedTuple):
    """The columns of `WindowTransform`'s statistics. Each has the shape `(batch,)`."""

    center: tf.Tensor
    unit: tf.Tensor
    spread: tf.Tensor
    is_log: tf.Tensor
    varies: tf.Tensor
    floor: tf.Tensor  # the transformed value of 0 in a log-transformed window; otherwise far below all values

    @classmethod
    def unpack(cls, statistics: tf.Tensor, rank: int = 1) -> WindowStatistics:
        """Split `(batch, 6)` into columns that broadcast against tensors of `rank` axes."""
        shape = [-1] + [1] * (rank - 1)
        return cls(*(tf.reshape(column, shape) for column in tf.unstack(statistics, len(cls._fields), 1)))


@register
class WindowTransform(keras.layers.Layer):
    """Standardize each history, in logarithms where it cannot be negative. Computes in the history's dtype.

    Args of `call`:
        history: `(batch, steps)`, NaN where missing.
        is_nonnegative: `(batch,)`, 1 for a target that has no negative values.
        origin: `(batch, origins)`, in steps before the last. The statistics end at the first origin.

    Returns:
        The float32 values with 0 where missing, their float32 mask, and the `WindowStatistics`.
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs | {"autocast": False})

    def call(
        self, history: tf.Tensor, is_nonnegative: tf.Tensor, origin: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        def to_number(condition: tf.Tensor) -> tf.Tensor:
            return tf.cast(condition, history.dtype)

        is_observed = tf.abs(history) < float("inf")
        step_count = tf.shape(history)[1]
        is_counted = is_observed & (tf.range(step_count)[None] < step_count - origin[0, 0])
        values, weights = tf.where(is_observed, history, 0.0), to_number(is_counted)
        count = tf.reduce_sum(weights, 1, keepdims=True)

        def compute_mean(terms: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(terms * weights, 1, keepdims=True) / tf.maximum(count, 1.0)

        minimum = tf.reduce_min(tf.where(is_counted, history, float("inf")), 1, keepdims=True)
        varies = tf.reduce_max(tf.where(is_counted, history, -float("inf")), 1, keepdims=True) > minimum
        is_log = (minimum >= 0) & (is_nonnegative[:, None] > 0)
        magnitude = compute_mean(tf.abs(values))
        magnitude = tf.where(magnitude > 0, magnitude, 1.0)
        relative = values / magnitude
        warped = tf.where(is_log, tf.math.log(tf.maximum(relative, 0.0) + LOG_OFFSET), relative)
        mean = compute_mean(warped)
        # A constant history has no spread. One value says little about the next; many equal ones say a lot.
        spread = tf.where(varies, compute_mean(tf.abs(warped - mean)) + 1e-15, 0.25 / tf.maximum(count, 1.0))
        unit = tf.where(is_log, tf.exp(mean), 1.0) * magnitude
        center = tf.where(varies, tf.where(is_log, unit - LOG_OFFSET * magnitude, mean * magnitude), minimum)
        center = tf.where(count > 0, center, float("nan"))
        floor = tf.where(is_log, (tf.math.log(tf.constant(LOG_OFFSET, history.dtype)) - mean) / spread, -1e9)
        columns = [center, unit, spread, to_number(is_log), to_number(varies), tf.maximum(floor, -1e9)]
        transformed = tf.clip_by_value((warped - mean) / spread, -1e6, 1e6) * to_number(is_observed)
        return tf.cast(transformed, tf.float32), tf.cast(is_observed, tf.float32), tf.concat(columns, 1)

    def compute_output_spec(
        self, history: keras.KerasTensor, *_: keras.KerasTensor
    ) -> tuple[keras.KerasTensor, ...]:
        statistics = keras.KerasTensor((None, len(WindowStatistics._fields)), history.dtype)
        return keras.KerasTensor(history.shape), keras.KerasTensor(history.shape), statistics


def apply_transform(values: tf.Tensor, statistics: tf.Tensor) -> tf.Tensor:
    """Transform `(batch, ...)` values in the user's units. Undefined results are not finite."""
    window = WindowStatistics.unpack(statistics, values.shape.rank)
    is_log = window.is_log > 0
    relative = (tf.where(is_log & (values < 0), tf.zeros_like(values), values) - window.center) / window.unit
    return tf.cast(tf.where(is_log, tf.math.log1p(relative), relative) / window.spread, tf.float32)


def invert_transform(transformed: tf.Tensor, statistics: tf.Tensor) -> tf.Tensor:
    """Return `(batch, ...)` transformed values in the user's units."""
    window = WindowStatistics.unpack(statistics, transformed.shape.rank)
    warped = tf.cast(transformed, statistics.dtype) * window.spread
    from_logs = window.center + window.unit * tf.math.expm1(tf.minimum(warped, MAX_EXPONENT))
    return tf.where(
        window.is_log > 0,
        tf.where(from_logs < 0, tf.zeros_like(from_logs), from_logs),
        window.center + window.unit * warped,
    )
