"""Put transactions and irregular readings into periods, for `aggregate=`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lstm_toolkit.data.frequency import create_named_axis, infer_axis
from lstm_toolkit.data.time_axis import DAY, TimeAxis, local_clock
from lstm_toolkit.data.timeline import Timeline
from lstm_toolkit.errors import InputError

NATURAL_PERIODS = ("s", "min", "5min", "15min", "h", "D", "W", "MS")


def natural_period(line: Timeline) -> TimeAxis:
    """Choose the shortest everyday period of which nine in ten hold a row."""
    if not isinstance(line.times, pd.DatetimeIndex):
        raise InputError("The times are irregular whole numbers. Set frequency= to the length of a period.")
    for name in NATURAL_PERIODS:
        axis = create_named_axis(name, line.times)
        ticks = period_ticks(axis, line.times)
        # Five days in seven count as full: a shop that closes at weekends still has daily sales.
        needed = 0.9 * (5 / 7 if name == "D" else 1)
        if len(pd.unique(ticks)) >= needed * (np.ptp(ticks) // axis.step + 1):
            break
    if name != "D":
        return axis
    daily = infer_axis(axis.times(ticks), line.series).axis
    return daily if daily.has_business_days else axis


def period_ticks(axis: TimeAxis, times: pd.Index) -> np.ndarray:
    """Return the tick that labels the period of each time. A closed weekday joins the next open one."""
    if axis.unit in ("day", "month"):
        times = pd.DatetimeIndex((local_clock(times) // DAY * DAY).astype("datetime64[us]"))
        axis = replace(axis, time_of_day=0)
    ticks = axis.ticks(times)
    if axis.unit == "elapsed":
        return ticks - local_clock(times) % axis.step
    if axis.slots and not axis.is_monthly:
        deviations = axis.measure_deviations(times, ticks)
        rounds_up = axis.closed == "right" or axis.has_business_days
        ticks = ticks + (deviations > 0) if rounds_up else ticks - (deviations < 0)
    offsets = ticks - (0 if axis.slots else axis.origin)
    return ticks + -offsets % axis.step if axis.closed == "right" else ticks - offsets % axis.step


def in_unfinished_period(line: Timeline, axis: TimeAxis, ticks: np.ndarray) -> np.ndarray:
    """Mark the rows of a period that the data covers only in part, whose sum would look like a collapse."""
    fit = infer_axis(line.times, line.series)
    source = fit.axis
    if not fit.is_regular:
        return (ticks == ticks.max()) & _stops_early(line.times, axis, ticks)
    fine = source.ticks(line.times)
    steps = np.diff(fine)[np.diff(line.series) == 0]
    if (steps > source.step).sum() > 0.05 * (steps > 0).sum():
        # A sparse series has not ended with its last row, so only the end of the whole frame tells.
        following = period_ticks(axis, source.times(fine.max(keepdims=True) + source.step))
        return (ticks == following) & _stops_early(line.times, axis, ticks)
    following = period_ticks(axis, source.times(fine[line.lasts] + source.step))
    preceding = period_ticks(axis, source.times(fine[line.firsts] - source.step))
    return (ticks == following[line.series]) | (ticks == preceding[line.series])


def _stops_early(times: pd.Index, axis: TimeAxis, ticks: np.ndarray) -> bool:
    """Tell whether the last period's rows stop sooner than those of nearly all the periods before it."""
    latest = pd.Series(times).groupby(ticks).max()
    if len(latest) < 2:
        return False
    begin, end = (axis.times(latest.index.to_numpy() + shift) for shift in (0, axis.step))
    if axis.closed == "right":
        previous = axis.times(latest.index.to_numpy() - axis.step)
        begin, end = previous + pd.Timedelta(days=1), begin + pd.Timedelta(days=1)
    # From a Friday, the next business day is three days on.
    length = pd.Timedelta(days=axis.step) if axis.unit == "day" else end - begin
    *earlier, last = (pd.Index(latest) - begin) / length
    return bool(last < min(np.quantile(earlier, 0.1), 0.97 * np.median(earlier)))
