"""Propose repeating patterns of slots for times that a constant step does not describe.

Each function takes distinct ascending times, and yields candidates. `frequency.infer_axis` validates them.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from lstm_toolkit.data.time_axis import (
    ALL_WEEK,
    DAY,
    FIRST_MONDAY,
    HOUR,
    MINUTE,
    MONDAY_TO_FRIDAY,
    MONTH_END,
    SECOND,
    WEEK,
    TimeAxis,
    local_clock,
)

MIN_CYCLE_COUNT = 3
MAX_HOLIDAY_SHIFT = 3 * DAY
MIN_JITTER_ROW_COUNT = 8


def propose_opening_hours(times: pd.Index, base: TimeAxis, is_regular: bool) -> Iterator[TimeAxis]:
    """Yield weekly patterns: the same hours on every open day, then separate hours for each weekday.

    Unless the times are regular at a constant step, a rare time of day is an error rather than a slot.
    """
    offsets = local_clock(times) - FIRST_MONDAY * DAY
    days, (open_times, time_counts) = offsets // DAY, np.unique(offsets % DAY, return_counts=True)
    day_count = np.count_nonzero(np.diff(days)) + 1
    if day_count < MIN_CYCLE_COUNT or time_counts.mean() < day_count / 2:
        return
    if not is_regular and _has_rare_slot(offsets % DAY):
        return
    week_counts = np.bincount(np.arange(days.min(), days.max() + 1) % 7, minlength=7)
    has_rows = np.bincount(days % 7, minlength=7) > 0
    is_closed = ~has_rows & (week_counts >= MIN_CYCLE_COUNT)
    is_closed[5:] |= week_counts[5:].all() and not has_rows[5:].any()  # One empty weekend is evidence enough.
    weekly = replace(base, unit="clock", step=1, cycle=WEEK, origin=FIRST_MONDAY * DAY)
    yield replace(weekly, slots=tuple((np.flatnonzero(~is_closed)[:, None] * DAY + open_times).ravel()))
    if week_counts.min() >= MIN_CYCLE_COUNT:
        yield replace(weekly, slots=tuple(np.unique(offsets % WEEK)))


def propose_jitter(times: pd.Index, base: TimeAxis, gaps: np.ndarray) -> Iterator[TimeAxis]:
    """Yield grids of a round step near the median gap, for a logger that fires slightly early or late."""
    median_gap = float(np.median(gaps))
    if len(times) < MIN_JITTER_ROW_COUNT or np.mean(np.abs(gaps - median_gap) < median_gap / 2) < 0.6:
        return
    instants = base.ticks(times)
    sizes = (HOUR, 5 * MINUTE, MINUTE, 5 * SECOND, SECOND, 10**5, 10**4, 1000)
    for step in dict.fromkeys(round(median_gap / size) * size for size in sizes):
        if not 0.8 * median_gap < step < 1.25 * median_gap:
            continue
        phase = np.angle(np.exp(2j * np.pi * (instants % step) / step).mean()) / (2 * np.pi) * step
        jitter = np.abs((instants - round(phase) + step // 2) % step - step // 2).max()
        # The roundest phase that the jitter allows.
        phases = (round(phase / size) * size for size in (step, *sizes, 1))
        slot = next(rounded for rounded in phases if abs(rounded - phase) <= jitter + 1)
        yield replace(base, step=1, cycle=step, slots=(slot % step,), tolerance=step // 4)


def propose_date_patterns(days: np.ndarray, base: TimeAxis) -> Iterator[TimeAxis]:
    """Yield shifted weeks, cycles of weeks, dates within each month, and years of 52 or 53 weeks."""
    if len(days) < 2 * MIN_CYCLE_COUNT:
        return
    gap = find_mode(np.diff(days))
    if gap % 7 == 0:
        yield replace(base, cycle=gap, slots=(find_mode(days % gap),), tolerance=MAX_HOLIDAY_SHIFT)
    for cycle in (14, 28, 91):
        slots = np.unique(days % cycle)
        if len(slots) > 1 and len(days) >= MIN_CYCLE_COUNT * len(slots) and not _has_rare_slot(days % cycle):
            yield replace(base, cycle=cycle, slots=tuple(slots))
    dates = pd.DatetimeIndex(days.astype("datetime64[D]"))
    yield from _propose_days_of_month(dates, base)
    if dates.day_of_week.nunique() == 1 and gap >= 28:
        yield from _propose_fiscal_years(dates, base)


def find_mode(values: np.ndarray) -> int:
    """Return the most frequent value; the smallest one in a tie."""
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _has_rare_slot(offsets: np.ndarray) -> bool:
    counts = np.unique_counts(offsets).counts
    return bool(counts.min() < max(2, counts.max() / 2))


def _propose_days_of_month(dates: pd.DatetimeIndex, base: TimeAxis) -> Iterator[TimeAxis]:
    counts = np.bincount(np.where(dates.is_month_end, MONTH_END, dates.day - 1))
    month_count = (dates.year * 12 + dates.month).nunique()
    slots = np.flatnonzero(counts > month_count / 2)
    if month_count >= MIN_CYCLE_COUNT and len(slots) > 1 and np.diff(slots).min() >= 5:
        monthly = replace(base, unit="month", cycle=1, slots=tuple(slots), tolerance=MAX_HOLIDAY_SHIFT)
        yield replace(monthly, weekmask=ALL_WEEK)
        for roll in ("modifiedfollowing", "preceding", "following"):
            yield replace(monthly, weekmask=MONDAY_TO_FRIDAY, roll=roll)


def _propose_fiscal_years(dates: pd.DatetimeIndex, base: TimeAxis) -> Iterator[TimeAxis]:
    """Find the date from which each year's first such weekday is followed by the same pattern of weeks."""
    weekmask = "".join("1" if weekday == dates[0].day_of_week else "0" for weekday in range(7))
    days = dates.to_numpy("datetime64[D]")
    period_count = round(364 / np.diff(days).astype("int64").clip(max=371).mean())
    months = days.astype("datetime64[M]").astype("int64")
    patterns = []
    for month, day in product(range(12), range(31)):
        yearly = replace(base, unit="month", cycle=12, origin=month, weekmask=weekmask, roll="following")
        first_months = month + 12 * np.arange(months.min() // 12 - 2, months.max() // 12 + 1)
        anchors = first_months.astype("datetime64[M]").astype("datetime64[D]") + np.timedelta64(day, "D")
        anchors = np.busday_offset(anchors, 0, "following", weekmask)
        offsets = np.unique((days - anchors[np.searchsorted(anchors, days, "right") - 1]).astype("int64"))
        if len(offsets) == period_count and offsets[0] == 0 and day + offsets[-1] < 365:
            patterns.append(replace(yearly, slots=tuple(day + offsets)))
    if patterns and len(days) >= 2 * period_count:
        yield patterns[len(patterns) // 2]
