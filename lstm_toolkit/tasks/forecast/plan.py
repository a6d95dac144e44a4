"""The configuration of a forecasting problem, derived from the data's own properties."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.season import resolve_seasons
from lstm_toolkit.data.time_axis import DAY, local_clock
from lstm_toolkit.tasks.forecast.clock import CYCLES
from lstm_toolkit.tasks.forecast.holiday_codes import HolidayCalendar
from lstm_toolkit.tasks.forecast.metrics import quantile_shares
from lstm_toolkit.tasks.forecast.settings import ForecasterSettings

MIN_DEFAULT_LOOKBACK, MAX_DEFAULT_LOOKBACK, LOOKBACK_SEASONS = 520, 1_830, 8
# Demand counts as intermittent if its mean interval exceeds 1.32 steps (Syntetos, Boylan and Croston, 2005).
INTERMITTENT_ZERO_FRACTION = 1 - 1 / 1.32


@dataclass(frozen=True)
class Plan:
    """All that the network's inputs and outputs depend on. Stored with a run as JSON."""

    horizon: int
    seasons: list[float]  # in steps, shortest first; a year of days is 365.2425
    lookback: int
    levels: list[float]
    point: str  # "median" or "mean"
    never_negative: list[bool]  # per target
    precision: str  # the narrowest float type that resolves the targets' changes
    cycles: list[str]  # the calendar features
    holidays: HolidayCalendar | None = None
    is_bidirectional: bool = False
    is_legacy: bool = False  # whether the network is that of format 1

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Plan:
        return replace(cls(**stored), holidays=stored["holidays"] and HolidayCalendar(**stored["holidays"]))

    @property
    def season(self) -> int:
        """The lag of the seasonal naive forecast that scales MASE."""
        return round(self.seasons[0]) if self.seasons else 1

    @property
    def reach(self) -> int:
        """The look-back in whole seasons: what the baselines read, and what is stored of each series."""
        return self.season * math.ceil(self.lookback / self.season)

    @property
    def primary_metric(self) -> str:
        """The mean minimizes the squared error, and the median the absolute error."""
        return "rmse" if self.point == "mean" else "mase"

    @property
    def quantiles(self) -> list[float]:
        return quantile_shares(self.levels)

    @property
    def outputs(self) -> list[str]:
        """The name of each output, in the order of `quantiles`."""
        lower, upper = ([f"{side}_{level:g}" for level in self.levels] for side in ("lower", "upper"))
        return [*reversed(lower), "forecast", *upper]

    def restrict_to(self, panel: Panel, settings: ForecasterSettings) -> Plan:
        """Return this plan with all that follows from the targets' values derived from `panel` alone."""
        never_negative = [not (values < 0).any() for values in panel.targets.T]
        seasons = resolve_seasons(panel, settings.get_seasons())
        return replace(
            self,
            seasons=seasons,
            lookback=settings.lookback or _choose_lookback(seasons),
            never_negative=never_negative,
            point=settings.point or ("mean" if all(never_negative) and _is_intermittent(panel) else "median"),
        )


def make_plan(panel: Panel, settings: ForecasterSettings) -> Plan:
    """Fill in the settings that are None. `panel` ends with each series' last observed target."""
    # The length of the series that a typical row belongs to.
    length = int(np.quantile(panel.ends, 0.5, weights=panel.ends, method="inverted_cdf"))
    plan = Plan(
        horizon=0,
        seasons=[],
        lookback=0,
        levels=settings.band_levels(),
        point="",
        never_negative=[],
        precision=_precision(panel),
        cycles=_cycles(panel, length),
        holidays=_create_holiday_calendar(panel, settings.holidays) if settings.holidays else None,
        is_bidirectional=bool(settings.bidirectional),
    ).restrict_to(panel, settings)
    return replace(plan, horizon=settings.horizon or (plan.season if plan.seasons else 10))


def _choose_lookback(seasons: list[float]) -> int:
    longest = round(max(seasons, default=1))
    return max(
        int(np.clip(LOOKBACK_SEASONS * longest, MIN_DEFAULT_LOOKBACK, MAX_DEFAULT_LOOKBACK)), 2 * longest
    )


def _is_intermittent(panel: Panel) -> bool:
    """Whether zeros are frequent and irregular, unlike those of a shop that closes on Sundays."""
    observed = panel.targets[~np.isnan(panel.targets)]
    zero_fraction = np.mean(observed == 0) if observed.size else 0.0
    if zero_fraction <= INTERMITTENT_ZERO_FRACTION:
        return False
    is_zero = np.where(np.isnan(panel.targets), np.nan, panel.targets == 0)
    lags = [
        round(length) for length in panel.axis.get_cycle_lengths().values() if length < panel.ends.max() / 2
    ]
    changes = [np.nansum(np.abs(is_zero[lag:] - is_zero[:-lag])) for lag in lags or [1]]
    changes_by_chance = 2 * zero_fraction * (1 - zero_fraction) * observed.size
    return bool(min(changes) > 0.25 * changes_by_chance)


def _create_holiday_calendar(panel: Panel, region: str) -> HolidayCalendar:
    step_days, days = panel.axis.step_microseconds / DAY, np.zeros(2, int)
    if step_days:
        ticks = np.array([panel.starts.min(), panel.last_tick])
        days = local_clock(panel.axis.times(ticks)) // DAY
    return HolidayCalendar.create(region, days[0], days[1], step_days)


def _precision(panel: Panel) -> str:
    """Choose float64 only where float32 would blur the changes, as in a meter at 10^8 that ticks by 1."""
    starts = panel.offsets[:-1][panel.lengths > 0]
    high, low = np.fmax.reduceat(panel.targets, starts), np.fmin.reduceat(panel.targets, starts)
    size = np.maximum(np.abs(high), np.abs(low))
    changes = np.abs(np.diff(panel.targets, axis=0, prepend=np.nan))
    changes[starts] = np.nan
    moves = np.add.reduceat(changes > 0, starts, dtype="int64")
    usual_change = np.add.reduceat(np.nan_to_num(changes), starts) / np.maximum(moves, 1)
    blurred = (moves > 0) & ((usual_change < 1e-4 * size) | (size < 1e-25))
    return "float64" if (blurred | (size > 1e25)).any() else "float32"


def _cycles(panel: Panel, length: int) -> list[str]:
    """Keep the calendar cycles that the steps resolve and that recur often enough to be told from a trend."""
    step = panel.axis.step_microseconds / DAY
    if not step:
        return []
    cycles = [name for name, (days, _) in CYCLES.items() if 2 * step <= days <= length * step / 2]
    # Paydays show in daily data; elsewhere the day of the month is mostly something to overfit to.
    return [name for name in cycles if name != "month" or (1 <= step < 7 and length * step > 700)]
