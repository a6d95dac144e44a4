"""What the LSTM and the decoder read: the candidates, and their past errors on a causal scale. No weights."""

import math

import keras
import numpy as np
import tensorflow as tf

from lstm_toolkit.layers.cells import register
from lstm_toolkit.tasks.forecast.candidates import (
    CANDIDATE_COUNT,
    FOUR_CYCLES,
    GROUP_SIZES,
    LAST_CYCLE,
    LEVEL_WINDOWS,
    NO_PERIOD,
    Candidates,
    divide_by_weight,
    shift_steps,
    sum_trailing,
)
from lstm_toolkit.tasks.forecast.transform import WindowStatistics

RECURRENT_STEPS = 384  # the LSTM reads this many of the latest steps; the candidates read the whole window
MIN_SCALE = 2e-4  # of the window's spread
RESIDUAL_DECAYS = (0.6, 0.85, 0.96, 0.995)  # of each candidate's mean error
ERROR_DECAYS = (0.88, 0.99)  # of the size of its errors
DRIFT_HORIZONS = (4.0, 12.0, 50.0, 300.0)  # the leads at which the drift of each residual decay levels off
RESIDUAL_COUNT, DRIFT_COUNT = 1 + len(RESIDUAL_DECAYS), 2 * len(DRIFT_HORIZONS)
MEAN_COUNT = len(LEVEL_WINDOWS)
_GROUP_STARTS = np.cumsum(GROUP_SIZES[:-1]).tolist()
_DIFFERENCED = [LAST_CYCLE, FOUR_CYCLES, _GROUP_STARTS[1] + 2]
STARTED_FEATURE = (
    CANDIDATE_COUNT + len(_DIFFERENCED) + len(_GROUP_STARTS)
)  # 1 from the first observed value on
STEP_FEATURE_COUNT = STARTED_FEATURE + 9
ORIGIN_FEATURE_COUNT = STEP_FEATURE_COUNT + CANDIDATE_COUNT * (RESIDUAL_COUNT + 2 * len(ERROR_DECAYS) + 1) + 3
QUERY_FEATURE_COUNT = CANDIDATE_COUNT + len(_GROUP_STARTS) + 3 + 10


def compress(values: tf.Tensor) -> tf.Tensor:
    """Return a signed logarithm, which is close to the identity around 0."""
    return tf.sign(values) * tf.math.log(1 + tf.abs(values))


def get_log_spread(statistics: tf.Tensor, rank: int) -> tf.Tensor:
    """Return `s` such that `expm1(s * z) / s` is linear in the user's units, for either transform."""
    window = WindowStatistics.unpack(statistics, rank)
    return tf.maximum(tf.cast(window.spread * window.is_log, tf.float32), 1e-4)


def linearize(transformed: tf.Tensor, log_spread: tf.Tensor) -> tf.Tensor:
    return tf.math.expm1(tf.minimum(transformed * log_spread, 20.0)) / log_spread


def _take_latest(values: tf.Tensor) -> tf.Tensor:
    return values[-RECURRENT_STEPS:]


def _compute_scale(errors: tf.Tensor, changes: tf.Tensor, counted: tf.Tensor, paired: tf.Tensor) -> tf.Tensor:
    """Return the typical one-step error of the best of a few candidates, and of the last value."""
    levels, differenced = [0, 3, FOUR_CYCLES], [FOUR_CYCLES]
    sizes = tf.concat([tf.gather(errors, levels, axis=1), tf.gather(changes, differenced, axis=1)], 1)
    weights = tf.concat([tf.gather(counted, levels, axis=1), tf.gather(paired, differenced, axis=1)], 1)
    # The mean of square roots, unlike the mean, is hardly moved by one outlier.
    roots = tf.sqrt(tf.abs(sizes) + 1e-12) * weights
    recent, distant = sum_trailing(tf.concat([roots, weights], 1), (16, 128))
    totals, counts = tf.split(recent + 0.25 * distant, 2, 1)
    naive = totals[:, :1] / (counts[:, :1] + 1e-6)
    best = tf.reduce_min((totals + 2 * naive) / (counts + 2), 1, keepdims=True)
    return tf.square(tf.concat([best, naive], 1)) + MIN_SCALE


def _sum_decayed(values: tf.Tensor, origin: tf.Tensor, decays: tuple[float, ...]) -> tf.Tensor:
    """Return exponentially weighted sums up to each origin: `(origins, decays, channels, batch)`."""
    shape = tf.shape(values)
    age = tf.cast(origin[:, None, None] - tf.range(shape[0])[None, None], tf.float32)
    exponent = age * np.log(decays, dtype="float32")[:, None]
    # The cutoff keeps denormal numbers, which are slow, out of the product.
    kernel = tf.where((age >= 0) & (exponent > -15), tf.exp(tf.minimum(exponent, 0.0)), 0.0)
    sums = tf.reshape(kernel, (-1, shape[0])) @ tf.reshape(values, (shape[0], -1))
    return tf.reshape(sums, (-1, len(decays), shape[1], shape[2]))


def _describe_leads(lead: tf.Tensor, periods: tf.Tensor) -> tf.Tensor:
    """Return `(queries, 9)` features of the float `lead`."""
    short, _, longest = tf.unstack(periods, 3)
    has_season = tf.cast(short < NO_PERIOD, tf.float32)
    cycles, angle = lead / short, 2 * math.pi * lead / short
    seasonal = [tf.math.log(cycles) / 2, tf.sin(angle), tf.cos(angle), tf.math.log(tf.maximum(cycles, 1.0))]
    seasonal += [tf.math.log(lead / longest) / 3, tf.ones_like(lead)]
    general = [tf.math.log(lead) / 2, 1 / lead, tf.minimum(lead, 60.0) / 30]
    return tf.stack([*general, *(feature * has_season for feature in seasonal)], 1)


@register
class CandidateEvidence(keras.layers.Layer):
    """Compute the candidates for each query, and the record of their errors before its origin.

    Args of `call`:
        values, observed, statistics: From `WindowTransform`.
        periods: `(batch, 3)`; see `Candidates.compute`.
        origin: `(batch, origins)`, in steps before the last, below `RECURRENT_STEPS`.
        lead: `(batch, origins, leads)`, from 1. Of these three, the first row applies to the whole batch.

    Returns:
        A dict with the shapes of `compute_output_spec`. Forecasts and errors are in units of `scale`, and
        forecasts are relative to `anchor`. Nothing of an origin depends on later values.
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs | {"autocast": False})

    def call(
        self,
        values: tf.Tensor,
        observed: tf.Tensor,
        statistics: tf.Tensor,
        periods: tf.Tensor,
        origin: tf.Tensor,
        lead: tf.Tensor,
    ) -> dict[str, tf.Tensor]:
        values, observed = tf.transpose(values)[:, None], tf.transpose(observed)[:, None]
        periods, origin, lead = periods[0], origin[0], lead[0]
        window = WindowStatistics.unpack(tf.cast(statistics, tf.float32))
        log_spread = get_log_spread(statistics, 1)
        is_floor = observed * tf.cast(values < window.floor + 1e-3, tf.float32)
        candidates = Candidates.compute(values, observed, is_floor, periods)
        terms = [linearize(values, log_spread) * observed, is_floor, observed]
        sums = sum_trailing(tf.concat(terms, 1), LEVEL_WINDOWS)
        observed_count = tf.cumsum(observed)

        # One-step errors over the latest steps.
        steps = _take_latest(tf.range(tf.shape(values)[0]))
        one_step, validity = candidates.predict(steps - 1, tf.ones_like(steps))
        values, observed, is_floor, weights, observed_count = map(
            _take_latest, (values, observed, is_floor, candidates.weights, observed_count)
        )
        counted = validity * observed * tf.cast(observed_count > 1.5, tf.float32)
        errors = (values - one_step) * counted
        paired = counted * shift_steps(counted, 1)
        changes = (errors - shift_steps(errors, 1)) * paired
        scale, naive_scale = tf.split(_compute_scale(errors, changes, counted, paired), 2, 1)
        # Where most values are at the floor, the typical error is 0, and the rare ones must set the scale.
        terms = [tf.square(errors[:, :1]), is_floor * counted[:, :1], counted[:, :1]]
        mean_square, floor_fraction = tf.split(divide_by_weight(tf.cumsum(tf.concat(terms, 1))), 2, 1)
        scale += tf.sqrt(mean_square + 1e-12) * (0.004 + 0.15 * floor_fraction)
        started = tf.minimum(observed_count, 1.0)
        step_features = [
            compress(tf.concat([errors, tf.gather(changes, _DIFFERENCED, axis=1)], 1) / scale),
            tf.gather(counted, _GROUP_STARTS, axis=1),
            started,
            observed - 1,
            weights - observed,
            is_floor,
            tf.math.log(naive_scale / scale) / 2,
            tf.clip_by_value(
                3 * tf.math.log(scale / tf.maximum(shift_steps(scale, 1), MIN_SCALE)), -2.0, 2.0
            ),
            (tf.math.log(scale * log_spread) / 3 + 1) * window.is_log,
            window.is_log * started,
            tf.math.log(tf.minimum(observed_count, 1000.0) + 1) / 3 - 1,
        ]
        # Zero input keeps a recurrent layer without biases at its zero state, so left padding has no effect.
        step_features = tf.concat(step_features, 1) * started

        # Summaries at each origin.
        index, step = tf.shape(steps)[0] - 1 - origin, steps[-1] - origin
        scale, anchor = tf.gather(scale, index), tf.gather(candidates.last_value, step)
        totals, counts = tf.split(
            _sum_decayed(tf.concat([errors * weights, counted * weights], 1), index, RESIDUAL_DECAYS), 2, 2
        )
        residuals = (
            tf.concat([tf.gather(errors, index)[:, None], totals / (counts + 1e-3)], 1) / scale[:, None]
        )
        has_error = tf.concat([counted, paired], 1)
        roots = tf.sqrt(tf.abs(tf.concat([errors, changes], 1)) + 1e-12) * has_error
        totals, counts = tf.split(_sum_decayed(tf.concat([roots, has_error], 1), index, ERROR_DECAYS), 2, 2)
        log_errors = 2 * tf.math.log((totals / tf.sqrt(scale)[:, None] + 1.0) / (counts + 1.0))
        means = [divide_by_weight(tf.gather(part, step)) for part in sums]
        origin_count, batch_size = tf.shape(origin)[0], tf.shape(values)[2]
        origin_features = [
            tf.gather(step_features, index),
            tf.reshape(compress(residuals), (origin_count, -1, batch_size)) / 2,
            tf.reshape(compress(log_errors), (origin_count, -1, batch_size)),
            tf.math.log(counts[:, -1, :CANDIDATE_COUNT] + 1) / 4,
            *(means[level][:, 1:] for level in (3, 5, 7)),
        ]

        # Each query: an origin and a lead.
        query_origin = tf.reshape(step[:, None] + tf.zeros_like(lead), [-1])
        query_lead, float_lead = tf.reshape(lead, [-1]), tf.cast(lead, tf.float32)

        def split_queries(tensor: tf.Tensor) -> tf.Tensor:
            return tf.reshape(tensor, (origin_count, tf.shape(lead)[1], -1, batch_size))

        forecasts, validity = map(split_queries, candidates.predict(query_origin, query_lead))
        forecasts = (forecasts - anchor[:, None]) / scale[:, None] * validity
        # Seasonal candidates are described by their distance from one of them, which exposes an outlier.
        is_relative = (np.arange(CANDIDATE_COUNT) >= LAST_CYCLE) & (np.arange(CANDIDATE_COUNT) != FOUR_CYCLES)
        reference = forecasts[:, :, FOUR_CYCLES : FOUR_CYCLES + 1] * is_relative.astype("float32")[:, None]
        phase_error, phase_floor, phase_validity = tf.split(
            split_queries(candidates.get_phase_statistics(query_origin, query_lead)), 3, 2
        )
        relative_error = 2 * tf.math.log(phase_error / tf.sqrt(scale)[:, None] + 0.1)
        relative_error -= log_errors[:, -1:, FOUR_CYCLES : FOUR_CYCLES + 1]
        history_count = tf.minimum(tf.gather(observed_count, index), 1000.0)[:, None] + 1
        query_features = [
            compress((forecasts - reference) * validity) / 2,
            tf.gather(validity, _GROUP_STARTS, axis=2),
            relative_error * phase_validity,
            phase_floor,
            phase_validity,
            split_queries(
                _describe_leads(tf.reshape(float_lead, [-1]), periods)[:, :, None] + tf.zeros([batch_size])
            ),
            tf.math.log(float_lead[:, :, None, None] / history_count) / 3,
        ]
        horizons, short = np.array(DRIFT_HORIZONS, "float32"), tf.minimum(periods[0], 1e4)
        leads = float_lead[:, :, None]
        damped = tf.concat(
            [leads / (1 + leads / horizons), leads / (1 + leads / (horizons + short)) / short], 2
        )
        slopes = tf.concat([residuals[:, 1:, 0], residuals[:, 1:, LAST_CYCLE]], 1)

        # The standard deviation of a series that is either 0 or of one size, and otherwise 0.
        demand, zero_fraction = tf.split(means[-1], 2, 1)
        demand = tf.maximum(demand - linearize(window.floor, log_spread), 0.0)
        evidence = {
            "demand_deviation": demand * zero_fraction * tf.math.rsqrt(1.005 - zero_fraction),
            "steps": step_features,
            "origins": tf.concat(origin_features, 1),
            "anchor": anchor,
            "scale": scale,
            "linear_means": tf.concat([mean[:, :1] for mean in means], 1),
            "residuals": residuals,
            "log_errors": tf.reshape(log_errors[:, -1], (origin_count, 2, CANDIDATE_COUNT, batch_size)),
            "queries": tf.concat(query_features, 2),
            "forecasts": forecasts,
            "validity": validity,
            "drifts": damped[:, :, :, None] * slopes[:, None],
        }
        shapes = self.compute_output_spec()
        return {name: _move_batch_first(tensor, shapes[name].shape) for name, tensor in evidence.items()}

    def compute_output_spec(self, *_: keras.KerasTensor) -> dict[str, keras.KerasTensor]:
        """The leading axes are the batch and the steps, or the batch, the origins and possibly the leads."""
        shapes = {
            "steps": (STEP_FEATURE_COUNT,),
            "origins": (ORIGIN_FEATURE_COUNT,),
            "demand_deviation": (1,),
            "anchor": (1,),
            "scale": (1,),
            "linear_means": (MEAN_COUNT,),
            "residuals": (RESIDUAL_COUNT, CANDIDATE_COUNT),
            "log_errors": (2, CANDIDATE_COUNT),
            "queries": (None, QUERY_FEATURE_COUNT),
            "forecasts": (None, CANDIDATE_COUNT),
            "validity": (None, CANDIDATE_COUNT),
            "drifts": (None, DRIFT_COUNT),
        }
        return {name: keras.KerasTensor((None, None, *shape)) for name, shape in shapes.items()}


def _move_batch_first(tensor: tf.Tensor, static_shape: tuple[int | None, ...]) -> tf.Tensor:
    """Transpose as a matrix, which is several times faster than permuting all axes."""
    shape = tf.unstack(tf.shape(tensor), len(static_shape))
    sizes = [
        static or dynamic for static, dynamic in zip(static_shape, [shape[-1], *shape[:-1]], strict=True)
    ]
    return tf.reshape(tf.transpose(tf.reshape(tensor, (-1, shape[-1]))), sizes)
