"""Simple forecasts that the network mixes: robust means of recent values, and of the same phase of a season.

Tensors here are time-major, `(steps, channels, batch)`, so that shifts and lookups in time copy whole rows.
Every value at step `t` depends on steps up to `t` only.
"""

from dataclasses import dataclass

import tensorflow as tf

LEVEL_WINDOWS = (1, 2, 4, 8, 16, 32, 64, 256)  # in steps
SHORT_SEASON_CYCLES = (1, 2, 4, 8, 16)
LONG_SEASON_CYCLES = (1, 2, 4, 8)
# The longest season is also averaged over neighboring phases: (half width as a fraction of it, minimum).
PHASE_SMOOTHING = ((0.0, 0), (0.008, 1), (0.04, 2))
GROUP_SIZES = (len(LEVEL_WINDOWS), len(SHORT_SEASON_CYCLES), len(LONG_SEASON_CYCLES), len(PHASE_SMOOTHING))
CANDIDATE_COUNT = sum(GROUP_SIZES)
# The indices of the candidates that repeat the last cycle and that average four cycles of the short season.
LAST_CYCLE, FOUR_CYCLES = GROUP_SIZES[0], GROUP_SIZES[0] + 2
NO_PERIOD = 1_000_000.0  # longer than any window, so that no candidate of it is ever valid
OUTLIER_THRESHOLD = 8.0  # in mean distances from a value to its nearest recent or seasonal neighbor


def shift_steps(values: tf.Tensor, lag: tf.Tensor | int) -> tf.Tensor:
    """Return `values[t - lag]` at each step `t`, with zeros before the first step."""
    step_count = tf.shape(values)[0]
    return tf.pad(values, [[tf.minimum(lag, step_count), 0], [0, 0], [0, 0]])[:step_count]


def take_steps(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Return `values[indices]`, with zeros for negative indices."""
    return tf.gather(tf.pad(values, [[1, 0], [0, 0], [0, 0]]), tf.maximum(indices + 1, 0))


def sum_trailing(
    values: tf.Tensor, counts: tuple[int, ...], lags: tf.Tensor | None = None
) -> list[tf.Tensor]:
    """Return the sums of the last `counts` terms, which are powers of two, by repeated doubling.

    `lags[i]` is the distance in steps that `2**i` terms span. By default the terms are consecutive steps.
    """
    sums = {1: values}
    for level in range(max(counts).bit_length() - 1):
        count = 2**level
        sums[2 * count] = sums[count] + shift_steps(sums[count], count if lags is None else lags[level])
    return [sums[count] for count in counts]


def divide_by_weight(sums: tf.Tensor) -> tf.Tensor:
    """Divide all channels by the last one, which holds the total weight. Zero weight gives zeros."""
    return sums[:, :-1] / (sums[:, -1:] + 1e-30)


def fill_forward(values: tf.Tensor, observed: tf.Tensor) -> tf.Tensor:
    """Replace a missing value by the mean of the shortest trailing window that has any, or else by 0."""
    pair = tf.stack([values * observed, observed * tf.ones_like(values)])
    flat = tf.concat(tf.unstack(pair, 2), 1)
    sums = sum_trailing(flat, (1, 4, 16, 64, 256))
    total, weight = tf.split(tf.add_n([part * 1e-6**index for index, part in enumerate(sums)]), 2, 1)
    return total / (weight + 1e-35)


def _round_to_int(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values + 0.5, tf.int32)


def _average_window(values: tf.Tensor, width: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the trailing mean over `width` steps of a (weighted value, weight) pair, and its validity."""
    totals = tf.cumsum(values)
    sums = totals - shift_steps(totals, width)
    is_valid = tf.cast(sums[:, 1:] > 0.5, tf.float32)
    return sums[:, :1] / tf.maximum(sums[:, 1:], 0.5) * is_valid, is_valid


def _tabulate_means(sums: list[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the means and their validity, each `(steps, len(sums), batch)`, from (total, weight) pairs."""
    totals, weights = (tf.concat([part[:, index : index + 1] for part in sums], 1) for index in (0, 1))
    return totals / (weights + 1e-30), tf.cast(weights > 0, tf.float32)


def compute_outlier_weights(values: tf.Tensor, observed: tf.Tensor, lags: tf.Tensor) -> tf.Tensor:
    """Return weights near 1, or near 0 for a value far from the values at each of `lags` before it."""
    pair = tf.concat([values, observed], 1)
    distance = tf.fill(tf.shape(values), 1e9)
    for lag in tf.unstack(lags):
        previous = shift_steps(pair, lag)
        distance = tf.minimum(distance, tf.abs(values - previous[:, :1]) + 1e9 * (1 - previous[:, 1:]))
    has_neighbor = observed * tf.cast(distance < 1e8, tf.float32)
    distance *= has_neighbor
    mean_distance = divide_by_weight(sum_trailing(tf.concat([distance, has_neighbor], 1), (64,))[0])
    ratio = distance / (OUTLIER_THRESHOLD * mean_distance + 1e-6)
    return observed * (1e-3 + 1 / (1 + tf.square(tf.square(ratio))))


@dataclass(frozen=True)
class Candidates:
    """Tables of trailing means, from which `predict` reads the candidates of any origin and lead."""

    last_value: tf.Tensor  # (steps, 1, batch), forward filled
    weights: tf.Tensor  # (steps, 1, batch), low for outliers and 0 for missing values
    tables: list[
        tuple[tf.Tensor, tf.Tensor, tf.Tensor | int, tf.Tensor | int]
    ]  # means, validity, period, advance
    short_component: tf.Tensor  # the short season, which is removed from the longest season's tables
    phase_statistics: tf.Tensor  # of the short season: the root error, the fraction at the floor, validity
    short_period: tf.Tensor

    @classmethod
    def compute(
        cls, values: tf.Tensor, observed: tf.Tensor, is_floor: tf.Tensor, periods: tf.Tensor
    ) -> Candidates:
        """Tabulate `values`, `(steps, 1, batch)`. `periods` holds the short, long and longest season.

        A period may be fractional, as a year of 365.2425 days is. The long season's lags are rounded to whole
        short seasons, which keeps the weekday; the longest season's to whole steps, which keeps the date.
        """
        short, long, longest = tf.unstack(periods, 3)
        cycles = tf.constant([1.0, 2.0, 4.0, 8.0])
        short_lags, longest_lags = _round_to_int(short * cycles), _round_to_int(longest * cycles)
        long_lags = tf.maximum(_round_to_int(long * cycles / short), 1) * short_lags[0]
        weights = compute_outlier_weights(values, observed, tf.stack([1, short_lags[0], long_lags[0]]))
        weighted = tf.concat([values * weights, weights], 1)

        last_value = fill_forward(values, observed)
        means, validity = _tabulate_means(sum_trailing(weighted, LEVEL_WINDOWS[1:]))
        level = tf.concat([last_value, means], 1), tf.concat([tf.ones_like(values), validity], 1)
        short_means, short_validity = _tabulate_means(sum_trailing(weighted, SHORT_SEASON_CYCLES, short_lags))
        long_table = _tabulate_means(sum_trailing(weighted, LONG_SEASON_CYCLES, long_lags))
        tables = [
            (*level, 1, 0),
            (short_means, short_validity, short_lags[0], 0),
            (*long_table, long_lags[0], 0),
        ]

        profile, has_profile = short_means[:, 3:4], short_validity[:, 3:4]
        profile_level, _ = _average_window(tf.concat([profile, has_profile], 1), short_lags[0])
        short_component = (profile - profile_level) * has_profile * tf.cast(longest > short, tf.float32)
        adjusted = tf.concat([(values - short_component) * weights, weights], 1)
        phase_means = tf.concat(_tabulate_means(sum_trailing(adjusted, (4,), longest_lags)), 1)
        for fraction, minimum in PHASE_SMOOTHING:
            half_width = tf.maximum(_round_to_int(longest * fraction), minimum)
            smoothed = (
                _average_window(phase_means, 2 * half_width + 1) if minimum else tf.split(phase_means, 2, 1)
            )
            tables.append((*smoothed, longest_lags[0], half_width))

        previous = shift_steps(tf.concat([short_means[:, 2:3], short_validity[:, 2:3]], 1), short_lags[0])
        counted = observed * previous[:, 1:]
        terms = [tf.sqrt(tf.abs(values - previous[:, :1]) + 1e-12) * counted, is_floor * counted, counted]
        (sums,) = sum_trailing(tf.concat(terms, 1), (16,), short_lags)
        phase_statistics = tf.concat([divide_by_weight(sums), tf.minimum(sums[:, 2:], 4.0) / 4], 1)
        return cls(last_value, weights, tables, short_component, phase_statistics, short_lags[0])

    def predict(self, origin: tf.Tensor, lead: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the candidates for `origin + lead`, and their validity: `(queries, count, batch)`."""
        values, validity = [], []
        for means, is_valid, period, advance in self.tables:
            indices = _find_same_phase(origin, lead + advance, period)
            values.append(tf.gather(means, tf.maximum(indices, 0)))
            is_inside = tf.cast(indices >= 0, tf.float32)[:, None, None]
            validity.append(tf.gather(is_valid, tf.maximum(indices, 0)) * is_inside)
        component = take_steps(self.short_component, _find_same_phase(origin, lead, self.short_period))
        values[3:] = [part + component for part in values[3:]]
        return tf.concat(values, 1), tf.concat(validity, 1)

    def get_phase_statistics(self, origin: tf.Tensor, lead: tf.Tensor) -> tf.Tensor:
        return take_steps(self.phase_statistics, _find_same_phase(origin, lead, self.short_period))


def _find_same_phase(origin: tf.Tensor, lead: tf.Tensor, period: tf.Tensor | int) -> tf.Tensor:
    """Return the latest step up to `origin` that has the phase of the step `origin + lead`."""
    return origin - (-lead) % period
