"""Forecasts from past origins compared with the actual values and with the best baseline."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data.roles import Roles
from lstm_toolkit.data.time_axis import TimeAxis
from lstm_toolkit.tasks.core.comparison import Comparison, compare_losses
from lstm_toolkit.tasks.forecast.forecasts import FORECAST_ARRAYS, Forecasts, keys_state, restored_keys
from lstm_toolkit.tasks.forecast.metrics import outside, scores
from lstm_toolkit.tasks.forecast.plan import Plan

MIN_SERIES_UNITS = 12


@dataclass(frozen=True, eq=False)
class Backtest:
    """The result of `Forecaster.backtest`. No forecast in it was made by a model that had seen its values."""

    forecasts: Forecasts
    actual: np.ndarray  # (windows, horizon)
    baseline: np.ndarray  # (windows, quantiles, horizon)
    scale: np.ndarray  # (windows,) for MASE
    baseline_name: str
    # Where a slow baseline ran on a sample of the windows only, and beat `baseline` there: its backtest.
    sampled_backtest: Backtest | None = None

    @cached_property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """`model` and `baseline`, each a map of metric to value. A value that is undefined is None."""
        return {
            side: {
                name: None if np.isnan(value) else float(value)
                for name, value in table.drop(columns="points").iloc[0].items()
            }
            for side, table in self._scores(0).items()
        }

    @property
    def count(self) -> int:
        """The number of forecasts that had an actual value to be scored on."""
        return int((~np.isnan(self.actual + self.forecasts.quantiles[:, 0])).sum())

    @cached_property
    def by_step(self) -> pd.DataFrame:
        """The metrics at each number of steps ahead. The baseline's columns start with `baseline_`."""
        steps = np.arange(self.actual.shape[1])
        return self._beside(pd.DataFrame({"steps_ahead": steps + 1}), steps)

    @cached_property
    def by_series(self) -> pd.DataFrame:
        """The metrics of each series and target."""
        made = self.forecasts
        pairs = made.series * len(made.roles.targets) + made.target
        _, examples, groups = np.unique(pairs, return_index=True, return_inverse=True)
        return self._beside(made.labels(examples), groups[:, None])

    @cached_property
    def points(self) -> pd.DataFrame:
        """A row for each forecast step: `predict`'s columns, then how it turned out.

        `cutoff` is the last time that the forecast could use. `outside_80` and its like mark surprises.
        """
        made, horizon = self.forecasts, self.actual.shape[1]
        table = made.frame()
        table["cutoff"] = made.axis.times(np.repeat(made.first_tick - made.axis.step, horizon))
        table["steps_ahead"] = np.tile(np.arange(1, horizon + 1), len(self.actual))
        table["actual"] = self.actual.ravel()
        table["baseline"] = self.baseline[:, len(made.plan.levels)].ravel()
        for band, level in enumerate(made.plan.levels):
            table[f"outside_{level:g}"] = outside(self.actual, made.quantiles, band).ravel()
        return table

    @property
    def metric_name(self) -> str:
        """The primary metric, or MAE where MASE is undefined."""
        name = self.forecasts.plan.primary_metric
        return name if name != "mase" or (self.scale > 0).any() else "mae"

    @cached_property
    def comparison(self) -> Comparison:
        """The paired test against the strongest baseline, which is the `sampled_backtest` if there is one."""
        comparison = self._compare_with_baseline()
        return (
            self.sampled_backtest.comparison
            if self.sampled_backtest and comparison.outcome != "loss"
            else comparison
        )

    def compute_losses(self, point_forecasts: np.ndarray) -> np.ndarray:
        """Return the `(windows, horizon)` terms of `metric_name`, with NaN where the model is not scored."""
        # Rounding to the forecasts' precision keeps an exact forecast exact.
        dtype = self.forecasts.quantiles.dtype
        errors = np.abs(self.actual.astype(dtype) - point_forecasts.astype(dtype), dtype="float64")
        errors[np.isnan(self.forecasts.quantiles[:, 0])] = np.nan
        if self.metric_name == "mase":
            return errors / np.where(self.scale > 0, self.scale, np.nan)[:, None]
        return errors**2 if self.metric_name == "rmse" else errors

    def _compare_with_baseline(self) -> Comparison:
        forecasts, middle = self.forecasts, len(self.forecasts.plan.levels)
        losses = (
            self.compute_losses(side[:, middle]).ravel() for side in (forecasts.quantiles, self.baseline)
        )
        horizon = forecasts.plan.horizon
        units = assign_units(forecasts.series, forecasts.first_tick // forecasts.axis.step, horizon, horizon)
        return compare_losses(next(losses), next(losses), units.ravel())

    def summary(self) -> str:
        """Say whether the model beats the best baseline, by a paired test."""
        if not self.count:
            return "There were no held-out values to score."
        verdict = self._describe_comparison(self._compare_with_baseline())
        if self.sampled_backtest is None:
            return verdict
        sample = (
            f"That baseline is slow, and ran on a sample of {len(self.sampled_backtest.actual)} forecasts."
        )
        return (
            f"{self.sampled_backtest.summary()} {sample}"
            if self.comparison is self.sampled_backtest.comparison
            else verdict
        )

    def _describe_comparison(self, comparison: Comparison) -> str:
        name, baseline = self.metric_name, self.baseline_name
        ours, theirs = (self.metrics[side][name] or 0.0 for side in ("model", "baseline"))
        value_count = self._count_distinct_values()
        figures = f"{name.upper()} {ours:.4g} against {theirs:.4g} on {value_count:,} unseen values"
        if comparison.outcome == "inconclusive":
            return f"The model and {baseline}, the best baseline, are too close to call: {figures}."
        if comparison.outcome == "loss":
            return f"The model LOSES to {baseline}, the best baseline: {figures}."
        by_series, column = self.by_series, "rmse" if name == "rmse" else "mae"
        wins = (by_series[column] < by_series[f"baseline_{column}"]).sum()
        where = f", and on {wins:,} of {len(by_series):,} series" if len(by_series) > 1 else ""
        return f"The model beats {baseline}, the best baseline, by {1 - ours / theirs:.0%}{where}: {figures}."

    def _count_distinct_values(self) -> int:
        """Unlike `count`, this counts a value once, however many overlapping windows forecast it."""
        forecasts = self.forecasts
        windows, steps = np.nonzero(~np.isnan(self.actual + forecasts.quantiles[:, 0]))
        ticks = forecasts.first_tick[windows] + steps * forecasts.axis.step
        values = pd.DataFrame(
            {"series": forecasts.series[windows], "target": forecasts.target[windows], "tick": ticks}
        )
        return int((~values.duplicated()).sum())

    def select(self, windows: np.ndarray) -> Backtest:
        """Return the backtest of some of the windows."""
        arrays = {name: getattr(self.forecasts, name)[windows] for name in FORECAST_ARRAYS}
        rest = (values[windows] for values in (self.actual, self.baseline, self.scale))
        return Backtest(
            replace(self.forecasts, **arrays), next(rest), next(rest), next(rest), self.baseline_name
        )

    def state(self) -> dict[str, Any]:
        forecasts = self.forecasts
        return {
            "keys": keys_state(forecasts.keys),
            "forecasts": {name: getattr(forecasts, name) for name in FORECAST_ARRAYS},
            "plan": asdict(forecasts.plan),
            "rest": [self.actual, self.baseline, self.scale, self.baseline_name],
            "sampled_backtest": self.sampled_backtest and self.sampled_backtest.state(),
        }

    @classmethod
    def restored(cls, state: dict[str, Any], roles: Roles, axis: TimeAxis) -> Backtest:
        plan, keys = Plan.from_json(state["plan"]), restored_keys(state["keys"])
        actual, baseline, scale, baseline_name = state["rest"]
        sampled_backtest = state["sampled_backtest"] and cls.restored(state["sampled_backtest"], roles, axis)
        forecasts = Forecasts(roles, plan, axis, keys, **state["forecasts"])
        return cls(forecasts, actual, baseline, scale, baseline_name, sampled_backtest)

    def _scores(self, groups: np.ndarray | int) -> dict[str, pd.DataFrame]:
        # Both sides are scored on the same points.
        actual = np.where(np.isnan(self.forecasts.quantiles[:, 0]), np.nan, self.actual)
        return {
            side: scores(actual, quantiles, self.scale, self.forecasts.plan.levels, groups)
            for side, quantiles in (("model", self.forecasts.quantiles), ("baseline", self.baseline))
        }

    def _beside(self, labels: pd.DataFrame, groups: np.ndarray) -> pd.DataFrame:
        model, baseline = self._scores(groups).values()
        table = pd.concat([labels, model, baseline.drop(columns="points").add_prefix("baseline_")], axis=1)
        return table[model["points"] > 0].reset_index(drop=True)


def assign_units(series: np.ndarray, first_steps: np.ndarray, horizon: int, block_length: int) -> np.ndarray:
    """Return an id for each forecast step, `(windows, horizon)`. Steps with different ids are independent.

    A unit is a series or, where those are few, `block_length` steps of one, whichever windows forecast them.
    """
    units = np.broadcast_to(series[:, None], (len(series), horizon))
    if len(series) and len(np.unique(series)) < MIN_SERIES_UNITS:
        first = pd.Series(first_steps).groupby(series).transform("min").to_numpy()
        blocks = ((first_steps - first)[:, None] + np.arange(horizon)) // block_length
        units = units * (blocks.max() + 1) + blocks
    return pd.factorize(units.ravel())[0].reshape(units.shape)
