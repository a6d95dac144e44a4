"""Scale the prediction intervals so that they cover their levels on held-out windows."""

import numpy as np
from scipy import stats

from lstm_toolkit.tasks.forecast.metrics import outside

# The uncalibrated intervals count as this many independent held-out values.
PRIOR_VALUE_COUNT = 200
MIN_FACTOR, MAX_FACTOR = 0.5, 2.5
# With more zeros than this, an interval covers a value by touching it, which says nothing about its width.
MAX_ZERO_FRACTION = 0.1


def compute_interval_factor(
    actual: np.ndarray, quantiles: np.ndarray, levels: list[float], value_count: int
) -> float:
    """Return the factor by which normal intervals with this coverage must widen, shrunk toward 1.

    Args:
        actual: `(windows, horizon)`, NaN where unknown.
        quantiles: `(windows, 2 * levels + 1, horizon)`.
        value_count: The number of distinct values in `actual`, since windows may overlap.
    """
    is_scored = ~np.isnan(actual + quantiles[:, 0]) & (actual != quantiles[:, len(levels)])
    if not is_scored.any():
        return 1.0
    # The errors within one window are strongly correlated, and so count as fewer values.
    count = min(value_count, is_scored.sum()) / np.sqrt(is_scored.sum() / is_scored.any(axis=1).sum())
    log_factors = []
    for band, level in enumerate(levels):
        coverage = 1 - outside(actual, quantiles, band)[is_scored].mean()
        coverage = (count * coverage + level / 100) / (count + 1)
        log_factors.append(np.log(stats.norm.ppf(0.5 + level / 200) / stats.norm.ppf(0.5 + coverage / 2)))
    factor = np.exp(np.mean(log_factors) * count / (count + PRIOR_VALUE_COUNT))
    has_many_zeros = np.mean(actual[~np.isnan(actual)] == 0) > MAX_ZERO_FRACTION
    return 1.0 if has_many_zeros else float(np.clip(factor, MIN_FACTOR, MAX_FACTOR))
