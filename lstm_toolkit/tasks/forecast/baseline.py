"""Simple forecasts to compare with: the last value, seasonal naive, the recent mean, and the Theta method."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import numpy as np
import pandas as pd

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.tasks.forecast.plan import Plan

MIN_MEAN_STEPS = 12
MIN_THETA_STEPS, MAX_THETA_SEASONS, MAX_THETA_STEPS = 6, 10, 300


def naive_errors(panel: Panel, season: int, stops: np.ndarray) -> np.ndarray:
    """Return seasonal naive's MAE and RMSE before `stops`: `(series, targets, 2)`.

    The first scales MASE. A series too short for a season uses the
    step before; one with no two neighbours gets NaN.
    """
    series, steps = panel.row_places()
    errors = np.full((len(panel.lengths), panel.targets.shape[1], 2), np.nan)
    for target, values in enumerate(panel.targets.T):
        for lag in {1: None, season: None}:
            change = np.abs(values - np.roll(values, lag))
            usable = (steps >= lag) & (steps < stops[series]) & ~np.isnan(change)
            count, total, squares = (
                np.bincount(series[usable], weights, len(errors))
                for weights in (None, change[usable], change[usable] ** 2)
            )
            found = count > 0
            errors[found, target, 0] = total[found] / count[found]
            errors[found, target, 1] = np.sqrt(squares[found] / count[found])
    return errors


def seasonal_naive(history: np.ndarray, season: int, horizon: int) -> np.ndarray:
    """Forecast `(windows, horizon)` by the last value at the same phase, or else by the last value."""
    history = np.pad(history, ((0, 0), (-history.shape[1] % season, 0)), constant_values=np.nan)
    by_phase = _last_known(history.reshape(len(history), -1, season))
    by_phase = np.where(np.isnan(by_phase), _last_known(history[:, :, None]), by_phase)
    return np.tile(by_phase, math.ceil(horizon / season))[:, :horizon]


def forecast_recent_mean(history: np.ndarray, step_count: int, horizon: int) -> np.ndarray:
    mean = np.ma.masked_invalid(history[:, -step_count:]).mean(axis=1, keepdims=True).filled(np.nan)
    return np.where(np.isnan(mean), seasonal_naive(history, 1, horizon), mean)


def forecast_theta(history: np.ndarray, season: int, horizon: int) -> np.ndarray:
    """Fit statsmodels' `ThetaModel` to each window. A window too short or constant takes its last value."""
    from statsmodels.tsa.forecasting.theta import ThetaModel

    forecasts = seasonal_naive(history, 1, horizon)
    for index, window in enumerate(history[:, -max(MAX_THETA_STEPS, MAX_THETA_SEASONS * season) :]):
        values = pd.Series(window).interpolate().dropna().to_numpy()
        if len(values) >= MIN_THETA_STEPS and np.ptp(values) > 0:
            is_seasonal, size = season > 1 and len(values) >= 2 * season, np.abs(values).mean()
            with warnings.catch_warnings(action="ignore"):  # They are about the optimizer's convergence.
                fitted = ThetaModel(values / size, period=season, deseasonalize=is_seasonal).fit()
                forecast = fitted.forecast(horizon).to_numpy() * size
            forecasts[index] = np.where(np.isfinite(forecast), forecast, forecasts[index])
    return forecasts


@dataclass(frozen=True)
class Baseline:
    """`forecast` maps `(windows, steps)` to `(windows, horizon)`. Its errors grow with each `lag` steps."""

    name: str
    forecast: Callable[[np.ndarray], np.ndarray]
    lag: int

    def add_intervals(
        self, forecasts: np.ndarray, history: np.ndarray, floor: np.ndarray, plan: Plan
    ) -> np.ndarray:
        """Return `(windows, quantiles, horizon)`, with the normal intervals of a random walk at `lag`."""
        changes = np.ma.masked_invalid(history[:, self.lag :] - history[:, : -self.lag])
        deviation = np.sqrt((changes**2).mean(axis=1).filled(0)) if changes.size else np.zeros(len(history))
        distances = [NormalDist().inv_cdf(level) for level in plan.quantiles]
        widths = np.outer(distances, np.sqrt(1 + np.arange(plan.horizon) // self.lag))
        quantiles = forecasts[:, None] + deviation[:, None, None] * widths
        return np.maximum(quantiles, np.minimum(floor[:, None], forecasts)[:, None])


def list_baselines(plan: Plan) -> list[Baseline]:
    """Return the baselines in order of preference among equals. Theta, which is slow, comes last."""
    horizon, baselines = plan.horizon, []
    for index, season in enumerate(plan.seasons):
        # Whole short seasons keep the weekday: a year of days has the lag 364.
        lag = plan.season * max(round(season / plan.season), 1)
        name = f"seasonal naive with lag {lag}" if index else "seasonal naive"
        baselines.append(Baseline(name, partial(seasonal_naive, season=lag, horizon=horizon), lag))
    step_count = plan.season * math.ceil(MIN_MEAN_STEPS / plan.season)
    return [
        *baselines,
        Baseline("the last value", partial(seasonal_naive, season=1, horizon=horizon), 1),
        Baseline(
            f"the mean of the last {step_count} steps",
            partial(forecast_recent_mean, step_count=step_count, horizon=horizon),
            step_count,
        ),
        Baseline("Theta", partial(forecast_theta, season=plan.season, horizon=horizon), plan.season),
    ]


def _last_known(values: np.ndarray) -> np.ndarray:
    """Return the last value along axis 1 that is not NaN."""
    latest = values.shape[1] - 1 - np.argmax(~np.isnan(values[:, ::-1]), axis=1)
    return np.take_along_axis(values, latest[:, None], axis=1)[:, 0]
