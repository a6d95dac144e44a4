"""Forecasts as arrays, and as the long frame that users get."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.roles import Roles
from lstm_toolkit.data.time_axis import TimeAxis
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.forecast.plan import Plan

OWN_COLUMNS = ("target", "forecast", "cutoff", "steps_ahead", "actual", "baseline")
FORECAST_ARRAYS = ("series", "target", "first_tick", "quantiles")
MAX_FORECAST_VALUES = 50_000_000


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One forecast per window and target."""

    roles: Roles
    plan: Plan
    axis: TimeAxis
    keys: pd.DataFrame  # the name of each series
    series: np.ndarray  # (windows,)
    target: np.ndarray  # (windows,)
    first_tick: np.ndarray  # (windows,) the first time forecast
    quantiles: np.ndarray  # (windows, quantiles, horizon)

    def labels(self, windows: np.ndarray) -> pd.DataFrame:
        """Name the series and the target of some windows."""
        table = self.keys.iloc[self.series[windows]].reset_index(drop=True)
        table["target"] = pd.Index(self.roles.targets).take(self.target[windows])
        return table

    def frame(self) -> pd.DataFrame:
        horizon, middle = self.plan.horizon, len(self.plan.levels)
        table = self.labels(np.repeat(np.arange(len(self.series)), horizon))
        ticks = self.first_tick[:, None] + np.arange(horizon) * self.axis.step
        table.insert(len(self.keys.columns), self.roles.time, self.axis.times(ticks.ravel()))
        # The forecast, then each band from the narrowest.
        for quantile in sorted(range(2 * middle + 1), key=lambda quantile: abs(quantile - middle)):
            table[self.plan.outputs[quantile]] = self.quantiles[:, quantile].ravel()
        return table


def check_names(roles: Roles, reserved: tuple[str, ...] = OWN_COLUMNS) -> None:
    """Refuse, before any training, a column whose name the results need for something else."""
    for name in (roles.time, *roles.series):
        if name in reserved:
            raise InputError(
                f"The results have a column {name!r} of their own. Rename the data's column {name!r}."
            )


def check_size(windows: int, horizon: int) -> None:
    if windows * horizon > MAX_FORECAST_VALUES:
        raise InputError(
            f"{windows:,} forecasts of {horizon:,} steps are more than {MAX_FORECAST_VALUES:,} values. "
            "Use a shorter horizon, fewer series at a time, or fewer backtest windows."
        )


def observed_frame(panel: Panel, roles: Roles) -> pd.DataFrame:
    """Lay a panel's targets out as forecasts are, with the values under `actual`."""
    panel = panel.cut(0, panel.ends)
    series, steps = panel.row_places()
    table = panel.keys.iloc[series].reset_index(drop=True)
    table[roles.time] = panel.axis.times(panel.ticks(series, steps))
    parts = [
        table.assign(target=name, actual=values)
        for name, values in zip(roles.targets, panel.targets.T, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)


def keys_state(keys: pd.DataFrame) -> dict[str, Any]:
    """Series names for a run. Text and numbers keep their type; anything else becomes text."""
    plain = [column.astype(object).infer_objects() for _, column in keys.items()]
    values = [(column if column.dtype.kind in "biuf" else column.astype("str")).tolist() for column in plain]
    return {"count": len(keys), "columns": list(zip(keys.columns, values, strict=True))}


def restored_keys(state: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(dict(state["columns"]), index=range(state["count"]))
