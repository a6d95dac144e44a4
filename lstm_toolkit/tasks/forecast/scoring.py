"""Score forecasts against the actual values and the best of the baselines."""

from dataclasses import replace

import numpy as np

from lstm_toolkit.tasks.forecast.backtest import Backtest
from lstm_toolkit.tasks.forecast.baseline import Baseline, list_baselines
from lstm_toolkit.tasks.forecast.batches import WindowInputs
from lstm_toolkit.tasks.forecast.forecasts import Forecasts

MAX_THETA_WINDOWS = 100
CHUNK_ELEMENT_COUNT = 2_000_000


def create_backtest(
    inputs: WindowInputs, examples: np.ndarray, forecasts: Forecasts, errors: np.ndarray
) -> Backtest:
    """Return the backtest of `forecasts` without a baseline. `errors` are the series' `naive_errors`."""
    actual = inputs.target_values(examples, 0, inputs.plan.horizon)
    scale = errors[forecasts.series, forecasts.target, 0]
    return Backtest(forecasts, actual, np.full_like(forecasts.quantiles, np.nan), scale, "none")


def score_forecasts(
    inputs: WindowInputs, examples: np.ndarray, forecasts: Forecasts, errors: np.ndarray
) -> Backtest:
    """Return the backtest of `forecasts` against the baseline that does best on the same values."""
    result = create_backtest(inputs, examples, forecasts, errors)
    *fast_baselines, theta = list_baselines(inputs.plan)
    if not len(examples):
        return replace(result, baseline_name=fast_baselines[0].name)
    result = _add_best_baseline(result, inputs, examples, fast_baselines)
    indices = np.sort(np.random.default_rng(0).permutation(len(examples))[:MAX_THETA_WINDOWS])
    sample = result.select(indices)
    sampled_backtest = _add_best_baseline(sample, inputs, examples[indices], [theta])
    middle = len(inputs.plan.levels)
    theta_loss, fast_loss = (
        np.nansum(sample.compute_losses(side.baseline[:, middle])) for side in (sampled_backtest, sample)
    )
    if theta_loss >= fast_loss:
        return result
    return (
        sampled_backtest
        if len(indices) == len(examples)
        else replace(result, sampled_backtest=sampled_backtest)
    )


def _add_best_baseline(
    result: Backtest, inputs: WindowInputs, examples: np.ndarray, baselines: list[Baseline]
) -> Backtest:
    plan = inputs.plan
    step_count = min(plan.reach, int((examples["origin"] - examples["first"]).max()))
    chunk_size = max(CHUNK_ELEMENT_COUNT // step_count, 1)
    chunks = [np.s_[start : start + chunk_size] for start in range(0, len(examples), chunk_size)]
    points = np.empty((len(baselines), *result.actual.shape), plan.precision)
    for chunk in chunks:
        history = inputs.target_values(examples[chunk], -step_count, 0)
        points[:, chunk] = [baseline.forecast(history) for baseline in baselines]
    best = int(np.argmin([np.nansum(result.compute_losses(values)) for values in points]))
    floor, quantiles = (
        np.where(plan.never_negative, 0, -np.inf)[examples["target"]],
        np.empty_like(result.baseline),
    )
    for chunk in chunks:
        history = inputs.target_values(examples[chunk], -step_count, 0)
        quantiles[chunk] = baselines[best].add_intervals(points[best, chunk], history, floor[chunk], plan)
    return replace(result, baseline=quantiles, baseline_name=baselines[best].name)
