"""The direct effects of known-future covariates, by ridge regression on filtered series.

A closed form needs far less data than gradient descent, and also serves a model that is not fine-tuned.
Filtering removes the level, the trend and the season from targets and covariates alike, which the network
forecasts by itself, and which would make the regression spurious.
"""

import numpy as np
import tensorflow as tf
from scipy import linalg, sparse

from lstm_toolkit.data.windows import Located, gather
from lstm_toolkit.tasks.forecast.batches import WindowInputs
from lstm_toolkit.tasks.forecast.covariates import Column, compute_basis
from lstm_toolkit.tasks.forecast.transform import LOG_OFFSET

MIN_SEGMENT_STEPS, MAX_REGRESSION_ROWS = 512, 200_000
MAX_EFFECT_CATEGORIES = 500  # a column with more acts through its embedding only
EVIDENCE_ITERATIONS = 30


def estimate_effects(
    inputs: WindowInputs, columns: list[Column], start: np.ndarray, stop: np.ndarray, whiten: bool
) -> np.ndarray:
    """Return `CovariateEncoder`'s coefficients from the steps `start` to `stop` of each series.

    They are in log units for a target that is never negative, and otherwise fractions of the mean
    absolute value, so that they apply to series of any size. With `whiten`, the residuals' lag-1
    autocorrelation is removed too (Cochrane and Orcutt, 1949).
    """
    coefficients = np.zeros((inputs.targets, sum(column.coefficient_count for column in columns)), "float32")
    segments, length = _sample_segments(inputs, start, stop)
    if not len(segments.series):
        return coefficients
    design = _build_design(gather(inputs.future, segments, 0, length).reshape(-1, len(columns)), columns)
    groups = np.repeat(np.arange(len(columns)), [column.coefficient_count for column in columns])
    lag = _choose_lag(inputs.plan.seasons, int(np.median(segments.stop - segments.origin)))
    is_numeric = [not column.categories for column in columns]
    has_numbers = ~np.isnan(gather(inputs.future, segments, 0, length)[:, :, is_numeric]).any(axis=2)
    for target, is_nonnegative in enumerate(inputs.plan.never_negative):
        values = np.where(has_numbers, gather(inputs.panel.targets[:, target], segments, 0, length), np.nan)
        values, weights = _transform_segments(values, is_nonnegative)
        operator = sparse.diags_array(weights.ravel()) @ _build_filter(~np.isnan(values), lag)
        features, response = operator @ design, operator @ np.nan_to_num(values).ravel()
        solution = _solve_ridge(features, response, groups)
        if whiten:
            residuals = response - features @ solution
            correlation = np.clip(residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-30), 0, 1)
            difference = sparse.eye_array(len(response)) - correlation * sparse.eye_array(len(response), k=-1)
            solution = _solve_ridge(difference @ features, difference @ response, groups)
        coefficients[target] = solution
    return coefficients


def _sample_segments(inputs: WindowInputs, start: np.ndarray, stop: np.ndarray) -> tuple[Located, int]:
    """Cut the steps into segments that end at `stop` and before. Returns them and their common length."""
    sizes = np.maximum(stop - start, 1)
    typical_size = np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf")
    length = int(min(typical_size, max(inputs.plan.lookback, MIN_SEGMENT_STEPS), MAX_REGRESSION_ROWS))
    counts = np.maximum(-((start - stop) // length), 0)
    series = np.repeat(np.arange(len(counts)), counts)
    ends = stop[series] - length * (np.arange(len(series)) - np.repeat(np.cumsum(counts) - counts, counts))
    sample = np.sort(np.random.default_rng(0).permutation(len(series))[: MAX_REGRESSION_ROWS // length])
    series, ends = series[sample], ends[sample]
    offsets, begins = inputs.panel.offsets[series], np.maximum(ends - length, start[series])
    return Located(series, offsets + begins, offsets + begins, offsets + ends), length


def _choose_lag(seasons: list[float], length: int) -> int:
    """Return the longest whole season that the segments repeat often enough, or 1."""
    return max((round(season) for season in seasons if season % 1 == 0 and 6 * season <= length), default=1)


def _transform_segments(values: np.ndarray, is_nonnegative: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the values on the scale of the effects, and weights that make all segments' changes alike."""
    masked = np.ma.masked_invalid(values)
    if is_nonnegative:
        masked = np.ma.log(masked + LOG_OFFSET * masked.mean(axis=1, keepdims=True))
    else:
        masked = masked / np.ma.abs(masked).mean(axis=1, keepdims=True)
    changes = np.ma.filled(np.ma.abs(np.ma.diff(masked, axis=1)).mean(axis=1, keepdims=True), 0)
    weights = np.divide(1, changes, out=np.zeros_like(changes), where=changes > 0)
    return masked.filled(np.nan), np.broadcast_to(weights, values.shape)


def _build_design(cells: np.ndarray, columns: list[Column]) -> sparse.csr_array:
    blocks = []
    for values, column in zip(cells.T, columns, strict=True):
        if column.categories:
            rows = np.flatnonzero(~np.isnan(values) & (column.categories <= MAX_EFFECT_CATEGORIES))
            shape = len(values), column.coefficient_count
            blocks.append(sparse.csr_array((np.ones(len(rows)), (rows, values[rows].astype(int))), shape))
        else:
            blocks.append(sparse.csr_array(compute_basis(tf.constant(values), column).numpy()))
    return sparse.hstack(blocks, format="csr")


def _build_filter(is_observed: np.ndarray, lag: int) -> sparse.csr_array:
    """Return the matrix that subtracts from each step the mean of its observed neighbors at the same phase.

    Neighbors count in pairs, one on each side, so that a linear trend cancels.
    """
    rows, neighbors = [], []
    indices = np.arange(is_observed.size).reshape(is_observed.shape)
    for distance in (lag, 2 * lag):
        has_pair = (
            is_observed[:, distance:-distance]
            & is_observed[:, : -2 * distance]
            & is_observed[:, 2 * distance :]
        )
        centers = indices[:, distance:-distance][has_pair]
        rows += [centers, centers]
        neighbors += [centers - distance, centers + distance]
    row_indices = np.concatenate(rows)
    counts = np.bincount(row_indices, minlength=is_observed.size)
    shape = (is_observed.size,) * 2
    means = sparse.csr_array((1 / counts[row_indices], (row_indices, np.concatenate(neighbors))), shape)
    return sparse.diags_array((counts > 0).astype(float)) - means


def _solve_ridge(features: sparse.csr_array, response: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Solve a ridge regression with a penalty for each group, which maximizes the evidence (MacKay, 1992)."""
    squares = np.asarray(features.multiply(features).sum(axis=0)).ravel()
    solution, is_used = np.zeros(len(groups)), squares > 1e-12 * squares.max(initial=0)
    if not is_used.any() or not response.any():
        return solution
    features, groups = features[:, is_used], np.unique(groups[is_used], return_inverse=True)[1]
    gram, moments, total = (features.T @ features).toarray(), features.T @ response, response @ response
    sizes = np.bincount(groups, squares[is_used]) / np.bincount(groups)
    penalties, row_count = 0.1 * sizes, np.count_nonzero(response)
    for _ in range(EVIDENCE_ITERATIONS):
        inverse = linalg.inv(gram + np.diag(penalties[groups]))
        weights = inverse @ moments
        degrees = np.bincount(groups, 1 - penalties[groups] * np.diag(inverse))
        variance = max(total - weights @ (2 * moments - gram @ weights), 0) / max(
            row_count - degrees.sum(), 1
        )
        penalties = np.clip(
            degrees * variance / (np.bincount(groups, weights**2) + 1e-300), 1e-6 * sizes, 1e6 * sizes
        )
    solution[is_used] = weights
    return solution
