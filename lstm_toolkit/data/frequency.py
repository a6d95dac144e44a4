"""Infer the time axis that some times lie on, or build the one that `frequency=` names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from lstm_toolkit.data.calendars import (
    find_mode,
    propose_date_patterns,
    propose_jitter,
    propose_opening_hours,
)
from lstm_toolkit.data.time_axis import (
    ALL_WEEK,
    DAY,
    FIRST_MONDAY,
    HOUR,
    MINUTE,
    MONDAY_TO_FRIDAY,
    MONTH_END,
    SECOND,
    TimeAxis,
    local_clock,
)
from lstm_toolkit.errors import InputError

MONTHLY = TimeAxis("month", cycle=1, slots=(0,))
BUSINESS_WEEK = (0, 1, 2, 3, 4)
NAMED_AXES = {
    "s|sec|seconds?": TimeAxis("elapsed", SECOND),
    "min|minutes?": TimeAxis("elapsed", MINUTE),
    "h|hours?|hourly": TimeAxis("elapsed", HOUR),
    "d|days?|daily": TimeAxis("day", origin=4),  # 1970-01-05 was a Monday
    "b|business days?": TimeAxis("day", cycle=7, slots=BUSINESS_WEEK, origin=FIRST_MONDAY),
    "w|weeks?|weekly": TimeAxis("day", 7, origin=4),
    "(?-i:MS?)|months?|monthly": MONTHLY,  # Only in capitals: `ms` is pandas' alias of milliseconds.
    "me": replace(MONTHLY, slots=(MONTH_END,)),
    "q|qs|quarters?|quarterly": replace(MONTHLY, step=3),
    "y|ys|years?|yearly": replace(MONTHLY, step=12),
}
# A daily reading may come this much early or late, which also covers daylight saving in times kept as UTC.
DAILY_TOLERANCE = 3 * HOUR
# With fewer dates than this, a weekday may be absent by chance.
MIN_DATES_FOR_CLOSED_WEEKDAY = 40
# A pattern is tried below the first density. It must reach the second, and beat simpler axes by the ratio.
SUFFICIENT_DENSITY, MIN_PATTERN_DENSITY, MIN_PATTERN_GAIN = 0.9, 0.8, 1.05
MIN_GRID_DENSITY = 0.3  # A pattern of one slot cannot fit by chance, so it may have long outages.


@dataclass(frozen=True)
class AxisFit:
    """An axis, and the fraction of its steps within each series that have a row."""

    axis: TimeAxis
    is_regular: bool
    density: float


def create_named_axis(frequency: str | int, times: pd.Index) -> TimeAxis:
    """Build the axis for a word such as `monthly`, a pandas offset alias, or a whole number of steps."""
    text = str(frequency).strip()
    if not isinstance(times, pd.DatetimeIndex):
        if not text.isdecimal() or int(text) < 1:
            raise InputError(f"The times are whole numbers, so frequency={text} must be one too, from 1 up.")
        return TimeAxis("integer", int(text))
    for names, axis in NAMED_AXES.items():
        if match := re.fullmatch(f"([1-9][0-9]{{0,5}})? ?(?:{names})", text, re.IGNORECASE):
            axis = replace(axis, step=axis.step * int(match[1] or 1))
            break
    else:
        axis = _convert_pandas_alias(text)
    unit = "clock" if axis.unit == "elapsed" and axis.step > HOUR else axis.unit
    return replace(axis, unit=unit, zone=_get_zone(times))


def infer_axis(
    times: pd.Index, series: np.ndarray, named: TimeAxis | None = None, allow_closed_hours: bool = True
) -> AxisFit:
    """Return the simplest axis that describes the times. Gaps and repeats are allowed.

    The rows are sorted by series, then time. `named` fixes the step, which leaves the time of day and the day
    of the month to be inferred.
    """
    same_series = np.diff(series) == 0
    fits = []
    for axis in _propose_constant_steps(times, same_series, named):
        fits.append(_fit_step(axis, np.diff(axis.ticks(times))[same_series], named))
        if fits[-1].is_regular:
            break
    best = fits[-1] if fits[-1].is_regular else fits[0]
    if best.axis.unit == "integer" or (named and best.is_regular):
        return best
    if best.density >= SUFFICIENT_DENSITY and best.axis.unit != "month":
        return best
    instants = np.sort(times.asi8)
    distinct = pd.DatetimeIndex(instants[np.append(True, np.diff(instants) > 0)], dtype=times.dtype)
    best_score = best.density * _measure_exactness(best.axis, distinct) if best.is_regular else 0
    if best_score >= SUFFICIENT_DENSITY:
        return best
    gaps = np.diff(times.asi8)[same_series]
    for axis in _propose_patterns(best, distinct, gaps[gaps > 0], allow_closed_hours and not named):
        if (named and axis.step_microseconds != named.step_microseconds) or not _covers(axis, distinct):
            continue
        steps = np.diff(axis.ticks(times))[same_series][gaps > 0]
        density = _measure_density(steps, 1)
        score = density * _measure_exactness(axis, distinct)
        if steps.all() and score > MIN_PATTERN_GAIN * best_score:
            best, best_score = AxisFit(axis, True, density), score
    return best


def _convert_pandas_alias(alias: str) -> TimeAxis:
    """Infer the axis of the times that pandas generates for `alias`."""
    try:
        offset = to_offset(alias)
        times = pd.date_range("1970-01-01", periods=200, freq=offset, unit="us")
        fit = infer_axis(times, np.zeros(len(times), int)) if offset.n > 0 else None
    except ValueError, OverflowError:
        fit = None
    if fit is None or not fit.is_regular:
        raise InputError(
            f"frequency={alias} is not known. Use a pandas offset alias, such as 15min, h, D, B, W-SUN, MS, "
            "QE or YE."
        )
    axis = replace(fit.axis, closed="right" if re.match("[BS]?[MQY]E|W-", offset.rule_code) else "left")
    if axis.is_monthly or not axis.slots:
        return replace(axis, origin=int(axis.ticks(times)[0] % axis.step))
    return axis


def _propose_constant_steps(
    times: pd.Index, same_series: np.ndarray, named: TimeAxis | None
) -> Iterator[TimeAxis]:
    """Yield axes with a constant step in some unit, counting business days as a unit."""
    if not isinstance(times, pd.DatetimeIndex):
        yield TimeAxis("integer")
        return
    clock, zone = local_clock(times), _get_zone(times)
    daily = TimeAxis("day", time_of_day=find_mode(clock % DAY), zone=zone)
    days = daily.ticks(times)
    if named is not None:
        time_of_day = daily.time_of_day if named.unit in ("day", "month") else 0
        yield _fit_monthly(daily, days)[0] if named.is_monthly else replace(named, time_of_day=time_of_day)
        return
    gaps = np.diff(clock)[same_series]
    gaps = gaps[gaps > 0]
    is_within_tolerance = np.abs(clock - days * DAY - daily.time_of_day) <= DAILY_TOLERANCE
    if gaps.size and (np.median(gaps) < DAY - 2 * DAILY_TOLERANCE or is_within_tolerance.mean() < 0.9):
        yield TimeAxis("elapsed", zone=zone)
        yield TimeAxis("clock", zone=zone)
        return
    day_gaps = (gaps + DAY // 2) // DAY
    if day_gaps.size and np.quantile(day_gaps, 0.25, method="higher") >= 28:
        monthly, exact_fraction = _fit_monthly(daily, days)
        # Periods of exactly four weeks or thirty days drift through the month.
        if exact_fraction >= 0.8 or (np.ptp(day_gaps) and np.gcd.reduce(day_gaps) < 28):
            yield monthly
            return
    dates = pd.unique(days)
    weekdays = tuple(np.unique((dates - FIRST_MONDAY) % 7))
    min_date_count = 6 if weekdays == BUSINESS_WEEK else MIN_DATES_FOR_CLOSED_WEEKDAY
    if len(weekdays) < 7 and len(dates) >= min_date_count and np.gcd.reduce(day_gaps) == 1:
        yield replace(daily, cycle=7, slots=weekdays, origin=FIRST_MONDAY)
    yield daily


def _fit_monthly(daily: TimeAxis, days: np.ndarray) -> tuple[TimeAxis, float]:
    """Return the monthly axis that reproduces the largest fraction of the dates, and that fraction."""
    dates = np.sort(pd.unique(days)).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    slots = (MONTH_END, 0, find_mode((dates - months).astype("int64")))
    rules = [(weekmask, slot) for weekmask in (ALL_WEEK, MONDAY_TO_FRIDAY) for slot in slots]
    if np.gcd.reduce(np.diff(dates).astype("int64")) == 7:  # such as the third Friday of each month
        weekmask = "".join(str(int(weekday == (days[0] - FIRST_MONDAY) % 7)) for weekday in range(7))
        rules += [(weekmask, slot) for slot in (0, 7, 14, 21, MONTH_END)]
    axes = [replace(daily, unit="month", cycle=1, slots=(slot,), weekmask=mask) for mask, slot in rules]
    fractions = [
        np.mean(daily.ticks(axis.times(months.astype("int64"))) == dates.view("int64")) for axis in axes
    ]
    return axes[int(np.argmax(fractions))], float(max(fractions))


def _fit_step(axis: TimeAxis, tick_gaps: np.ndarray, named: TimeAxis | None) -> AxisFit:
    tick_gaps = tick_gaps[tick_gaps > 0]
    if named is not None:
        step, is_regular = named.step, not (tick_gaps % named.step).any()
    elif not tick_gaps.size:
        step, is_regular = 1, True
    else:
        divisor, mode = int(np.gcd.reduce(tick_gaps)), find_mode(tick_gaps)
        if axis.unit in ("elapsed", "clock"):
            # Event times have a second or a minute as their divisor, but rarely follow each other so closely.
            min_fraction = 0.05 if divisor >= 5 * MINUTE and divisor == mode else 0.5
            is_regular = bool(np.mean(tick_gaps == divisor) >= min_fraction)
        else:
            # Sparse sales seldom fall on adjacent days, but one wrong date leaves one gap far more frequent.
            is_regular = bool(divisor == mode or np.mean(tick_gaps % mode == 0) < 0.6)
        step = divisor if is_regular else mode
    return AxisFit(replace(axis, step=step), is_regular, is_regular * _measure_density(tick_gaps, step))


def _propose_patterns(
    fit: AxisFit, times: pd.Index, gaps: np.ndarray, allow_closed_hours: bool
) -> Iterator[TimeAxis]:
    if fit.axis.unit in ("day", "month"):
        daily = TimeAxis("day", time_of_day=fit.axis.time_of_day, zone=fit.axis.zone)
        yield from propose_date_patterns(np.unique(daily.ticks(times)), daily)
        return
    elapsed = TimeAxis("elapsed", zone=fit.axis.zone)
    if allow_closed_hours:
        yield from propose_opening_hours(times, elapsed, fit.is_regular)
    for grid in [] if fit.is_regular else propose_jitter(times, elapsed, gaps):
        yield grid
        if allow_closed_hours:
            yield from propose_opening_hours(grid.times(np.unique(grid.ticks(times))), grid, True)


def _covers(axis: TimeAxis, times: pd.Index) -> bool:
    """Return whether each of the distinct times is near a slot, and most slots have a time."""
    ticks = axis.ticks(times)
    if (np.abs(axis.measure_deviations(times, ticks)) > axis.tolerance).any():
        return False
    density = len(np.unique(ticks)) / (np.ptp(ticks) + 1)
    min_density = MIN_PATTERN_DENSITY if len(axis.slots) > 1 else MIN_GRID_DENSITY
    return density >= min_density and _measure_exactness(axis, times) >= MIN_PATTERN_DENSITY


def _measure_exactness(axis: TimeAxis, times: pd.Index) -> float:
    """Return the fraction of `times` that fall on the date of their tick."""
    return float(np.mean(np.abs(axis.measure_deviations(times, axis.ticks(times))) < DAY))


def _measure_density(tick_gaps: np.ndarray, step: int) -> float:
    return float(step * len(tick_gaps) / tick_gaps.sum(dtype="float64")) if tick_gaps.any() else 1.0


def _get_zone(times: pd.DatetimeIndex) -> str | None:
    return None if times.tz is None else str(times.tz)
