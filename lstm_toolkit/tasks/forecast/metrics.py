"""Forecast accuracy. Points with no actual value count nowhere."""

from collections.abc import Iterator

import numpy as np
import pandas as pd


def scores(
    actual: np.ndarray,
    quantiles: np.ndarray,
    scale: np.ndarray,
    levels: list[float],
    groups: np.ndarray | int = 0,
) -> pd.DataFrame:
    """Return MAE, RMSE, sMAPE, MASE, pinball loss and coverage, with a row for each group.

    Args:
        actual: `(windows, horizon)`, NaN where unknown.
        quantiles: `(windows, 2 * levels + 1, horizon)`, ascending.
        scale: `(windows,)`, the in-sample seasonal naive error. Where it is 0, MASE leaves the window out.
        levels: the bands in percent, ascending.
        groups: group numbers from 0 that broadcast against `actual`.
    """
    groups = np.broadcast_to(groups, actual.shape)
    size = groups.max(initial=0) + 1
    known = ~np.isnan(actual) & ~np.isnan(quantiles[:, 0])
    means = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, losses in _losses(actual.astype("float64"), quantiles, scale, levels):
            counted = known & np.isfinite(losses)
            means[name] = np.bincount(groups[counted], losses[counted], size) / np.bincount(
                groups[counted], None, size
            )
    means["rmse"] = np.sqrt(means["rmse"])
    return pd.DataFrame({**means, "points": np.bincount(groups[known], None, size)})


def quantile_shares(levels: list[float]) -> list[float]:
    """Return the quantiles that bound these bands, ascending, with the median between them."""
    above = [0.5 + level / 200 for level in levels]
    return [*(1 - share for share in reversed(above)), 0.5, *above]


def outside(actual: np.ndarray, quantiles: np.ndarray, band: int) -> np.ndarray:
    """Mark the values beyond the `band`-th narrowest band, counted from 0. Unknown values are not marked."""
    middle = quantiles.shape[1] // 2
    lower, upper = quantiles[:, middle - 1 - band], quantiles[:, middle + 1 + band]
    actual = actual.astype(quantiles.dtype)  # or a constant 0.1 would miss its own float32 forecast
    return (actual < lower) | (actual > upper)


def _losses(
    actual: np.ndarray, quantiles: np.ndarray, scale: np.ndarray, levels: list[float]
) -> Iterator[tuple[str, np.ndarray]]:
    forecast = quantiles[:, len(levels)]
    error = np.abs(actual - forecast)
    yield "mae", error
    yield "rmse", error**2
    # As in the M4 competition, from 0 to 200. Zero forecast for zero is no error.
    yield "smape", np.where(error > 0, 200 * error / (np.abs(actual) + np.abs(forecast)), 0)
    yield "mase", error / scale[:, None]
    shares, beyond = np.array(quantile_shares(levels))[:, None], actual[:, None] - quantiles
    yield "pinball", np.maximum(shares * beyond, (shares - 1) * beyond).mean(axis=1)
    for band, level in enumerate(levels):
        yield f"coverage_{level:g}", 1.0 - outside(actual, quantiles, band)
