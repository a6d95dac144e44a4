"""A regular time axis: converts times to integers ("ticks") and back.

A series holds every `step`-th tick from its own first one, so weekly series may fall on different weekdays.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

SECOND = 10**6  # all clock arithmetic is in microseconds
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
WEEK, YEAR = 7 * DAY, 365.2425 * DAY
FIRST_MONDAY = -719_162  # 0001-01-01, in days since 1970
ALL_WEEK, MONDAY_TO_FRIDAY = "1111111", "1111100"
MONTH_END = 30  # the slot of the 31st, which shorter months move to their last day
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


@dataclass(frozen=True)
class TimeAxis:
    """A calendar: a unit of time, and optionally a pattern of slots that repeats in every cycle.

    Without `slots`, a tick is one unit. With them, ticks number the slots consecutively. Business days are
    five slots in a cycle of 7 days, and a 4-4-5 calendar is three slots in a cycle of 91 days.

    Attributes:
        unit: `elapsed` counts real microseconds, so an hourly series runs straight through a change of
            daylight saving. `clock` counts them on the local clock; `day` and `month` follow the local
            calendar.
        step: The number of ticks in a step.
        cycle: The length of the pattern, in units.
        slots: Ascending offsets from the start of a cycle: in days for `month`, otherwise in units.
        origin: The start of a cycle or, without `slots`, the label of an aggregation period, in units.
        weekmask: For `month`, the weekdays on which a date may fall, from Monday.
        roll: How a date moves onto `weekmask`, as in `numpy.busday_offset`.
        time_of_day: For `day` and `month`, in microseconds.
        tolerance: The largest distance of a time from its slot, in microseconds.
        closed: Whether an aggregation period is labeled by its first day (`left`) or its last.
    """

    unit: Literal["integer", "elapsed", "clock", "day", "month"]
    step: int = 1
    cycle: int = 0
    slots: tuple[int, ...] = ()
    origin: int = 0
    weekmask: str = ALL_WEEK
    roll: Literal["following", "preceding", "modifiedfollowing"] = "modifiedfollowing"
    time_of_day: int = 0
    tolerance: int = 0
    closed: Literal["left", "right"] = "left"
    zone: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "slots", tuple(map(int, self.slots)))  # JSON gives a list

    @property
    def is_monthly(self) -> bool:
        """Whether each calendar month is one tick."""
        return self.unit == "month" and self.cycle == len(self.slots) == 1

    @property
    def has_business_days(self) -> bool:
        return self.unit == "day" and self.cycle == 7 and len(self.slots) > 1

    @property
    def step_microseconds(self) -> float:
        """The mean length of a step; 0 on an integer axis."""
        unit_length = {"integer": 0, "day": DAY, "month": YEAR / 12}.get(self.unit, 1)
        return self.step * (unit_length * self.cycle / len(self.slots) if self.slots else unit_length)

    def ticks(self, times: pd.Index) -> np.ndarray:
        """Return the nearest tick of each time or, on a monthly axis, the tick of its month."""
        positions, slot_count = self._to_positions(times), len(self.slots)
        if not self.slots or not positions.size:
            return positions
        if self.unit != "month":
            cycle_indices, offsets = np.divmod(positions - self.origin, self.cycle)
            grid = np.array([self.slots[-1] - self.cycle, *self.slots, self.slots[0] + self.cycle])
            return cycle_indices * slot_count + _find_nearest(grid, offsets) - 1
        months = positions.astype("datetime64[D]").astype("datetime64[M]").astype("int64")
        cycle_indices = (months - self.origin) // self.cycle
        if self.is_monthly:
            return cycle_indices
        ticks = np.arange((cycle_indices.min() - 1) * slot_count, (cycle_indices.max() + 2) * slot_count)
        return ticks[_find_nearest(self._locate_ticks(ticks), positions)]

    def times(self, ticks: np.ndarray) -> pd.Index:
        """Return the time of each tick."""
        if self.unit == "integer":
            return pd.Index(ticks)
        positions = self._locate_ticks(ticks)
        if self.unit in ("day", "month"):
            positions = positions * DAY + self.time_of_day
        times = pd.DatetimeIndex(positions.astype("datetime64[us]"))
        if self.zone is None:
            return times
        if self.unit == "elapsed":
            return times.tz_localize("UTC").tz_convert(self.zone)
        return times.tz_localize(self.zone, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")

    def measure_deviations(self, times: pd.Index, ticks: np.ndarray) -> np.ndarray:
        """Return how far each time lies after its tick, in microseconds. Date axes count whole days."""
        deviations = self._to_positions(times) - self._locate_ticks(ticks)
        return deviations * DAY if self.unit in ("day", "month") else deviations

    def get_cycle_lengths(self) -> dict[str, float]:
        """Return the mean step count of each calendar cycle that holds at least two steps, shortest first.

        Minutes, hours and days in which a calendar is closed do not count toward the mean.
        """
        if self.unit == "integer":
            return {}
        durations = {"minute": MINUTE, "hour": HOUR, "day": DAY, "week": WEEK, "year": YEAR}
        if self.unit == "day" and self.cycle > 7 and len(self.slots) > 1:
            durations["year"] = 52 * WEEK  # a fiscal year
        lengths = {name: duration / self.step_microseconds for name, duration in durations.items()}
        if self.unit == "clock" and len(self.slots) > 1:
            for name, average in (("minute", np.median), ("hour", np.median), ("day", np.mean)):
                slot_counts = np.unique_counts(np.array(self.slots) // durations[name]).counts
                lengths[name] = float(average(slot_counts)) / self.step
        return {name: round(length, 6) for name, length in lengths.items() if round(length, 6) >= 2}

    def __str__(self) -> str:
        if self.has_business_days:
            names = " ".join(WEEKDAYS[slot] for slot in self.slots)
            return f"{self.step} business day{'s' * (self.step > 1)} ({names})"
        if len(self.slots) > 1:
            return f"{len(self.slots) / self.step:g} steps per {replace(self, step=1, slots=(0,))}"
        clock = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "microsecond": 1}
        sizes = {
            "integer": {"": 1},
            "day": {"week": 7, "day": 1},
            "month": {"year": 12, "quarter": 3, "month": 1},
        }.get(self.unit, clock)
        length = self.step * (self.cycle or 1)
        name, size = next(item for item in sizes.items() if length % item[1] == 0)
        count = length // size
        return f"{count} {name}{'s' * (count > 1)}" if name else str(count)

    def _to_positions(self, times: pd.Index) -> np.ndarray:
        """Return integers, microseconds or days. A time belongs to the day whose `time_of_day` is nearest."""
        if self.unit == "integer":
            return times.to_numpy("int64")
        if self.unit == "elapsed":
            return times.as_unit("us").asi8
        clock = local_clock(times)
        return clock if self.unit == "clock" else (clock - self.time_of_day + DAY // 2) // DAY

    def _locate_ticks(self, ticks: np.ndarray) -> np.ndarray:
        """Return the position of each tick, on the scale of `_to_positions`."""
        if not self.slots:
            return ticks
        cycle_indices, slot_indices = np.divmod(ticks, len(self.slots))
        starts, offsets = self.origin + cycle_indices * self.cycle, np.array(self.slots)[slot_indices]
        if self.unit != "month":
            return starts + offsets
        first_days, next_first_days = (
            months.astype("datetime64[M]").astype("datetime64[D]") for months in (starts, starts + self.cycle)
        )
        days = np.minimum(first_days.view("int64") + offsets, next_first_days.view("int64") - 1)
        return np.busday_offset(days.astype("datetime64[D]"), 0, self.roll, self.weekmask).view("int64")


def local_clock(times: pd.Index) -> np.ndarray:
    """Return what the local clock showed, in microseconds since 1970."""
    return times.tz_localize(None).as_unit("us").asi8


def _find_nearest(grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of the element of the ascending `grid` that is nearest to each value."""
    return np.searchsorted(grid[:-1] + np.diff(grid) // 2, values)
