"""The forecasting network's training loss, for pretraining and fine-tuning alike."""

import keras
import numpy as np
import tensorflow as tf

from lstm_toolkit.tasks.forecast.decoder import MEAN, MEDIAN, QUANTILE_LEVELS
from lstm_toolkit.tasks.forecast.evidence import MIN_SCALE, get_log_spread, linearize
from lstm_toolkit.tasks.forecast.transform import WindowStatistics, apply_transform

_LEVELS = np.array(QUANTILE_LEVELS, "float32")
_QUANTILE_WEIGHTS = np.where(_LEVELS == 0.5, 3, 1).astype("float32") / (len(_LEVELS) + 2)
MEAN_LOSS_WEIGHT = 0.1
MAX_LINEAR_ERROR = 4.0  # in widths of the 80% interval; beyond it the mean's loss is linear, as Huber's is


class ForecastLoss(keras.layers.Layer):
    """Return each window's loss, `(batch,)`, from the decoder's output and `actual`, which may hold NaN.

    Errors are divided by the predicted interval's width, so that every series and lead has a similar weight.
    """

    def __init__(self) -> None:
        super().__init__(autocast=False)

    def call(
        self, outputs: tf.Tensor, actual: tf.Tensor, evidence: dict[str, tf.Tensor], statistics: tf.Tensor
    ) -> tf.Tensor:
        actual, scale = apply_transform(actual, statistics)[..., None], evidence["scale"][:, :, None]
        # An origin whose history is constant has no scale to learn from.
        is_scored = tf.math.is_finite(actual) & (scale > 1.5 * MIN_SCALE)
        actual = tf.where(is_scored, actual, 0.0)
        quantiles, constant = outputs[..., :MEAN], tf.stop_gradient(outputs)
        floor = WindowStatistics.unpack(tf.cast(statistics, tf.float32), 4).floor
        # A quantile below the floor predicts exactly 0, and is no error where the value is 0.
        errors = actual - tf.where(actual < floor + 1e-3, tf.maximum(quantiles, floor), quantiles)
        width = constant[..., MEDIAN + 2, None] - constant[..., MEDIAN - 2, None] + 0.3 * scale
        pinball = tf.reduce_sum((tf.nn.relu(errors) + (_LEVELS - 1) * errors) * _QUANTILE_WEIGHTS, 3, True)

        log_spread = get_log_spread(statistics, 4)
        lower, upper = (
            linearize(tf.maximum(constant[..., index, None], floor), log_spread)
            for index in (MEDIAN - 2, MEDIAN + 2)
        )
        linear_error = linearize(actual, log_spread) - linearize(outputs[..., MEAN:], log_spread)
        mean_error = tf.abs(linear_error) / (
            upper - lower + 0.1 * scale + 2 * evidence["demand_deviation"][:, :, None]
        )
        # The cap keeps an outlier, which the exponential magnifies, from dominating the reported loss.
        mean_error = tf.minimum(mean_error, 10 * MAX_LINEAR_ERROR)
        clipped = tf.minimum(mean_error, MAX_LINEAR_ERROR)
        losses = pinball / width + MEAN_LOSS_WEIGHT * clipped * (mean_error - clipped / 2)
        weights = tf.cast(is_scored, tf.float32)
        mean_count = tf.maximum(tf.reduce_mean(tf.reduce_sum(weights, (1, 2, 3))), 1.0)
        return tf.reduce_sum(losses * weights, (1, 2, 3)) / mean_count

    def compute_output_spec(self, *_: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((None,))
