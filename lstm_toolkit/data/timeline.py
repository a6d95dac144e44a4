"""The time column of a long frame: parse it, sort it, and name the rows that do not lie on an axis."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lstm_toolkit.data.cells import cell_error
from lstm_toolkit.data.columns import find_column
from lstm_toolkit.data.dates import is_dates
from lstm_toolkit.data.layouts import has_column
from lstm_toolkit.data.roles import Roles
from lstm_toolkit.data.time_axis import TimeAxis
from lstm_toolkit.data.time_formats import UNIX_SCALES, TimeFormat, localize_times, parse_times
from lstm_toolkit.data.time_parts import combine_clock_parts, combine_date_parts
from lstm_toolkit.errors import InputError

USE_PERIODS = "set aggregate=sum (sales, events) or aggregate=mean (readings), and frequency= for the period"
# So few times, so far from all others, are typing errors rather than a second stretch of data.
MAX_STRAY_TIMES, MIN_STRAY_STEPS = 3, 60


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows of a frame, sorted by series and then by time. All but `column` are in that order."""

    column: pd.Series  # as the user wrote it, for messages
    rows: np.ndarray  # positions in the frame
    series: np.ndarray
    times: pd.Index

    @classmethod
    def sorted(cls, column: pd.Series, series: np.ndarray, times: pd.Index) -> Timeline:
        instants = times.asi8 if isinstance(times, pd.DatetimeIndex) else times.to_numpy()
        series_changes = np.diff(series)
        if np.where(series_changes == 0, np.diff(instants) >= 0, series_changes > 0).all():
            return cls(column, np.arange(len(series)), series, times)
        rows = np.lexsort((instants, series))
        return cls(column, rows, series[rows], times[rows])

    def subset(self, kept: np.ndarray) -> Timeline:
        return Timeline(self.column, self.rows[kept], pd.factorize(self.series[kept])[0], self.times[kept])

    @cached_property
    def firsts(self) -> np.ndarray:
        """Where each series begins."""
        return np.flatnonzero(np.diff(self.series, prepend=-1))

    @property
    def lasts(self) -> np.ndarray:
        return np.append(self.firsts[1:], len(self.series)) - 1

    def check_on_axis(self, axis: TimeAxis, ticks: np.ndarray, regular: bool) -> None:
        """Refuse times that fall between the steps."""
        same_series = np.diff(self.series) == 0
        off = (ticks - ticks[self.firsts][self.series]) % axis.step != 0
        if axis.slots and not axis.is_monthly:
            off |= np.abs(axis.measure_deviations(self.times, ticks)) > axis.tolerance
        if off.any() or not regular:
            # When the stray time is a series' first, all the others are off: blame the odd step instead.
            odd_step = np.append((np.diff(ticks) % axis.step != 0) & same_series, False)
            blamed = off if 0 < off.mean() < 0.5 or not odd_step.any() else odd_step
            raise self.error(
                blamed if blamed.any() else np.append(False, np.diff(ticks) != axis.step),
                f"does not fit the usual step of {axis}. Correct it, or for irregular times {USE_PERIODS}.",
            )

    def check_no_repeats(self, axis: TimeAxis, ticks: np.ndarray) -> None:
        repeats = np.flatnonzero((np.diff(ticks) == 0) & (np.diff(self.series) == 0))
        if repeats.size:
            first, second = self.column.index[self.rows[repeats[0] : repeats[0] + 2]]
            hints = (
                "If the rows belong to different series, name the column that tells them apart with series=. "
                "If another column holds part of the time, name both, as in time=date,hour."
            )
            if axis.unit == "elapsed" and axis.zone is None:
                hints += " If the clocks went back, set timezone=, as in timezone=Europe/Berlin."
            raise InputError(
                f"Rows {first} and {second} have the same time, {self.times[repeats[0]]}, and {repeats.size} "
                f"row(s) in all repeat one. To combine them, {USE_PERIODS}. {hints}"
            )

    def check_no_stray(self, axis: TimeAxis, ticks: np.ndarray) -> None:
        """Refuse a time that lies farther from all the others than they span, as after a mistyped year."""
        distinct = np.unique(ticks, return_counts=True)[0]  # with counts it sorts, which is faster
        if len(distinct) <= 3 * MAX_STRAY_TIMES:
            return
        low, high = distinct[MAX_STRAY_TIMES], distinct[-MAX_STRAY_TIMES - 1]
        far = np.flatnonzero(np.diff(distinct) > max(high - low, MIN_STRAY_STEPS * axis.step))
        if far.size:
            stray = ticks > distinct[far[-1]] if distinct[far[-1]] >= high else ticks <= distinct[far[0]]
            span = axis.times(np.array([ticks[~stray].min(), ticks[~stray].max()]))
            raise self.error(
                stray,
                f"lies far from the other times, {span[0]} to {span[1]}. Correct it, or remove the row.",
            )

    def error(self, where: np.ndarray, problem: str) -> InputError:
        return cell_error(self.column.iloc[self.rows[np.flatnonzero(where)[:1]]], problem)


def list_time_columns(frame: pd.DataFrame, roles: Roles) -> dict[str, str]:
    """Map each part of the time to its column. A single column named `roles.time` can replace the parts."""
    has_parts = all(has_column(frame, name) for name in roles.time_parts.values())
    uses_parts = roles.time_parts and (has_parts or not has_column(frame, roles.time))
    parts = roles.time_parts if uses_parts else {"date": roles.time}
    return {part: find_column(frame, name, "time") for part, name in parts.items()}


def read_timeline(
    frame: pd.DataFrame,
    series: np.ndarray,
    roles: Roles,
    time_format: TimeFormat,
    dayfirst: bool | None,
    zone: str | None,
    axis: TimeAxis | None = None,
) -> tuple[Timeline, TimeFormat]:
    """Parse and sort the times. `axis` is the fitted one, whose type of times they must have."""
    if time_format.name == "rows":
        if axis is not None and axis.unit != "integer":
            raise InputError("time_format=rows gives integer steps, but the model was trained on dates.")
        steps = pd.Series(series, frame.index, name=roles.time).groupby(series).cumcount()
        return Timeline.sorted(steps.rename(roles.time), series, pd.Index(steps.to_numpy())), time_format
    columns = {part: frame[name] for part, name in list_time_columns(frame, roles).items()}
    column, *other_columns = columns.values()
    if other_columns and re.search("%" if "year" in columns else "%[HI]", time_format.name or ""):
        column = column.astype("str").str.cat([other.astype("str").array for other in other_columns], sep=" ")
        columns = {"date": column}
    has_clock = bool({"clock", "hour"} & set(columns))
    if "date" in columns:
        expects_dates = has_clock or (axis is not None and axis.unit != "integer")
        times, time_format = parse_times(columns["date"], time_format, dayfirst, expects_dates, has_clock)
    else:
        times = combine_date_parts(columns)
    has_dates = isinstance(times, pd.DatetimeIndex)
    if axis is not None and has_dates == (axis.unit == "integer"):
        raise cell_error(column, f"is {'a' if has_dates else 'no'} date, unlike the times in training.")
    if has_dates:
        if has_clock:
            zone = zone or (times.tz and str(times.tz))
            times = times.tz_localize(None).normalize() + combine_clock_parts(columns)
        elif zone and time_format.name in UNIX_SCALES and not is_dates(column):
            times = times.tz_localize("UTC")
        times = localize_times(times, series, zone)
        times = times.tz_localize(None) if axis is not None and axis.zone is None else times
    return Timeline.sorted(column, series, times), time_format
