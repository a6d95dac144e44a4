"""The decoder: from the LSTM's state at an origin, and a lead, to quantiles and the mean."""

import keras
import numpy as np
import tensorflow as tf
from scipy import stats

from lstm_toolkit.layers.cells import register
from lstm_toolkit.tasks.forecast.candidates import CANDIDATE_COUNT, LAST_CYCLE
from lstm_toolkit.tasks.forecast.evidence import (
    DRIFT_COUNT,
    MEAN_COUNT,
    ORIGIN_FEATURE_COUNT,
    QUERY_FEATURE_COUNT,
    RESIDUAL_COUNT,
    get_log_spread,
    linearize,
)
from lstm_toolkit.tasks.forecast.transform import WindowStatistics

QUANTILE_LEVELS = [0.005, 0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975, 0.995]
MEDIAN, MEAN = len(QUANTILE_LEVELS) // 2, len(QUANTILE_LEVELS)  # indices into the decoder's output
HIDDEN_UNITS = 96
_CENTRAL = slice(2, -2)  # the quantiles that enter the mean; the outer ones are too heavy-tailed

# The parts of the last dense layer's output. The gates choose a residual, or none, for two candidate groups.
_HEAD_SIZES = {
    "mixture": CANDIDATE_COUNT,
    "error_weights": 2,
    "level_gates": RESIDUAL_COUNT + 1,
    "season_gates": RESIDUAL_COUNT + 1,
    "drifts": DRIFT_COUNT,
    "spread": 1,
    "offset": 1,
    "gaps": len(QUANTILE_LEVELS) - 1,
    "mean": len(QUANTILE_LEVELS[_CENTRAL]) + MEAN_COUNT,
}
_NORMAL_GAPS = np.diff(stats.norm.ppf(QUANTILE_LEVELS)).astype("float32")
# Multiplying the gaps by this matrix gives each quantile's distance from the median.
_ACCUMULATION = np.array(np.tri(MEAN, MEAN - 1, -1) - np.tri(MEAN, MEAN - 1, -1)[MEDIAN], "float32").T
# Before training, the mean integrates the quantile function, and almost ignores the trailing means.
_MIDPOINTS = np.convolve(QUANTILE_LEVELS[_CENTRAL], [0.5, 0.5], "valid")
_MEAN_PRIOR = np.log(np.array([*np.diff([0, *_MIDPOINTS, 1]), *[0.03] * MEAN_COUNT], "float32"))


def apply_dense(layer: keras.layers.Dense, inputs: tf.Tensor) -> tf.Tensor:
    """Apply `layer` as one matrix product. Keras's batched product is slower to differentiate."""
    outputs = layer(tf.reshape(inputs, (-1, inputs.shape[-1])))
    return tf.reshape(outputs, [*tf.unstack(tf.shape(inputs))[:-1], layer.units])


@register
class CandidateDecoder(keras.layers.Layer):
    """Mix the candidates, correct them by their recent errors and a drift, and add quantiles around that.

    Args of `call`:
        states: The recurrent output, `(batch, steps, units)`, or `(batch, units)` for a single origin.
        evidence: From `CandidateEvidence`, for the same `origin` and `lead`.
        statistics: From `WindowTransform`.
        covariates: `(batch, origins, leads, HIDDEN_UNITS + 1)`: an addition to the first hidden layer,
            and the effect that is added to the forecast.

    Returns:
        `(batch, origins, leads, quantiles + 1)` transformed values: `QUANTILE_LEVELS`, and then the mean.
    """

    def __init__(self, dropout: float, **kwargs: object) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.dropout = keras.layers.Dropout(dropout)
        self.origin_hidden = keras.layers.Dense(HIDDEN_UNITS, "relu")
        self.origin_output = keras.layers.Dense(HIDDEN_UNITS)
        self.query_input = keras.layers.Dense(HIDDEN_UNITS, use_bias=False)
        self.query_hidden = keras.layers.Dense(HIDDEN_UNITS, "relu")
        self.head = keras.layers.Dense(sum(_HEAD_SIZES.values()), kernel_initializer="zeros")

    def build(self, states_shape: tuple[int | None, ...]) -> None:
        state_size = states_shape[-1] or 0
        self.origin_hidden.build((None, state_size + ORIGIN_FEATURE_COUNT))
        self.origin_output.build((None, state_size + HIDDEN_UNITS))
        self.query_input.build((None, QUERY_FEATURE_COUNT))
        self.query_hidden.build((None, HIDDEN_UNITS))
        self.head.build((None, HIDDEN_UNITS))

    def call(
        self,
        states: tf.Tensor,
        evidence: dict[str, tf.Tensor],
        statistics: tf.Tensor,
        origin: tf.Tensor,
        lead: tf.Tensor,
        covariates: tf.Tensor | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        if states.shape.rank == 3:
            # A product with a one-hot matrix has a dense gradient, which is faster than that of a gather.
            step_count = tf.shape(states)[1]
            selection = tf.equal((step_count - 1 - origin[0])[:, None], tf.range(step_count)[None])
            states = tf.cast(selection, tf.float32)[None] @ states
        else:
            states = states[:, None]
        summary = self.dropout(tf.concat([states, evidence["origins"]], 2), training=training)
        summary = tf.concat([states, apply_dense(self.origin_hidden, summary)], 2)
        hidden = apply_dense(self.origin_output, summary)[:, :, None]
        hidden += apply_dense(self.query_input, evidence["queries"])
        effect = 0.0
        if covariates is not None:
            hidden, effect = hidden + covariates[..., :-1], covariates[..., -1:]
        outputs = apply_dense(self.head, apply_dense(self.query_hidden, tf.nn.relu(hidden)))
        head = dict(zip(_HEAD_SIZES, tf.split(outputs, list(_HEAD_SIZES.values()), 3), strict=True))

        logits = head["mixture"] - (head["error_weights"] + 1.5) @ evidence["log_errors"]
        mixture = tf.nn.softmax(logits + 1e4 * (evidence["validity"] - 1))
        terms = [mixture * evidence["forecasts"], 0.25 * head["drifts"] * evidence["drifts"]]
        for name, group in (("level_gates", np.s_[:LAST_CYCLE]), ("season_gates", np.s_[LAST_CYCLE:])):
            residuals = tf.matmul(mixture[..., group], evidence["residuals"][..., group], transpose_b=True)
            terms.append(tf.nn.softmax(head[name])[..., 1:] * residuals)
        growth = tf.pow(tf.cast(lead[:1, :, :, None], tf.float32), 0.3)
        spread = growth * tf.exp(tf.clip_by_value(head["spread"], -8.0, 8.0))
        median = tf.reduce_sum(tf.concat(terms, 3), 3, keepdims=True) + 0.5 * head["offset"] * spread
        gaps = tf.exp(tf.clip_by_value(head["gaps"], -8.0, 4.0)) * _NORMAL_GAPS * spread
        distances = tf.reshape(
            tf.reshape(gaps, (-1, MEAN - 1)) @ _ACCUMULATION, [*tf.unstack(tf.shape(gaps))[:3], MEAN]
        )
        anchor, scale = evidence["anchor"][:, :, None], evidence["scale"][:, :, None]
        quantiles = anchor + effect + scale * (median + distances)
        mean = _compute_mean(quantiles, evidence["linear_means"], effect, head["mean"], statistics)
        return tf.concat([quantiles, mean], 3)

    def compute_output_spec(self, *_: object, **__: object) -> keras.KerasTensor:
        return keras.KerasTensor((None, None, None, MEAN + 1))

    def get_config(self) -> dict[str, object]:
        return super().get_config() | {"dropout": self.dropout.rate}


def _compute_mean(
    quantiles: tf.Tensor, linear_means: tf.Tensor, effect: tf.Tensor, logits: tf.Tensor, statistics: tf.Tensor
) -> tf.Tensor:
    """Average the quantiles and the trailing means in the user's units, and transform the result again."""
    log_spread = get_log_spread(statistics, 4)
    floor = WindowStatistics.unpack(tf.cast(statistics, tf.float32), 4).floor
    trailing = linear_means[:, :, None] + tf.zeros_like(quantiles[..., :1])
    trailing += (1 + log_spread * trailing) * linearize(effect, log_spread)
    linear = linearize(tf.maximum(quantiles, floor), log_spread)
    trailing = tf.minimum(tf.maximum(trailing, linear[..., 1:2]), linear[..., -1:])
    values = tf.concat([linear[..., _CENTRAL], trailing], 3)
    mean = tf.reduce_sum(tf.nn.softmax(logits + _MEAN_PRIOR) * tf.stop_gradient(values), 3, keepdims=True)
    return tf.math.log1p(tf.maximum(mean * log_spread, -0.999999)) / log_spread
