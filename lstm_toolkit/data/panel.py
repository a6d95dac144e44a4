"""Many series on one regular time axis, end to end in flat arrays. NaN marks whatever is missing."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lstm_toolkit.data.categories import canonical
from lstm_toolkit.data.cells import folded
from lstm_toolkit.data.time_axis import TimeAxis
from lstm_toolkit.data.windows import offsets

BY_ROW = ("targets", "past", "future")


@dataclass(frozen=True, eq=False)
class Panel:
    """A long frame after reading. Categories are numbered from 1."""

    axis: TimeAxis
    keys: pd.DataFrame  # (series, columns that name a series)
    starts: np.ndarray  # (series,) the tick of each first row
    lengths: np.ndarray  # (series,)
    targets: np.ndarray  # (rows, targets) float64
    past: np.ndarray  # (rows, columns) float32
    future: np.ndarray  # (rows, columns) float32
    static: np.ndarray  # (series, columns) float32

    @cached_property
    def offsets(self) -> np.ndarray:
        return offsets(self.lengths)

    @cached_property
    def ends(self) -> np.ndarray:
        """Per series, the steps up to its last known target. Rows after that only carry future covariates."""
        known = np.append(-1, np.flatnonzero(~np.isnan(self.targets).all(axis=1)))
        last = known[np.searchsorted(known, self.offsets[1:]) - 1]
        return np.maximum(last + 1 - self.offsets[:-1], 0)

    @property
    def last_tick(self) -> int | None:
        """Of the latest known target, if there is any."""
        return max(self.ticks(slice(None), self.ends - 1)[self.ends > 0].tolist(), default=None)

    def row_places(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's series, and its step within that series."""
        return places(self.lengths)

    def ticks(self, series: np.ndarray | slice, steps: np.ndarray) -> np.ndarray:
        return self.starts[series] + steps * self.axis.step

    def name(self, series: int) -> str:
        """Name a series in a message."""
        parts = [f"{column}={value}" for column, value in self.keys.iloc[series].items()]
        return "the series" + (f" with {', '.join(parts)}" if parts else "")

    def digest(self) -> str:
        arrays = (self.starts, self.lengths, self.targets, self.past, self.future, self.static)
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

    def cut(self, begin: np.ndarray | int, end: np.ndarray) -> Panel:
        """Keep steps `begin` to `end` of each series. Steps outside a series are added as missing."""
        begin = np.broadcast_to(begin, self.lengths.shape)
        lengths = np.maximum(end - begin, 0)
        series, steps = places(lengths)
        starts = self.starts + begin * self.axis.step
        return replace(self, starts=starts, lengths=lengths, **self._rows(series, steps + begin[series]))

    def select(self, chosen: np.ndarray) -> Panel:
        """Keep the series that a boolean array marks."""
        if chosen.all():
            return self
        rows = np.repeat(chosen, self.lengths)
        by_series = {name: getattr(self, name)[chosen] for name in ("starts", "lengths", "static")}
        by_row = {name: getattr(self, name)[rows] for name in BY_ROW}
        return replace(self, keys=self.keys[chosen].reset_index(drop=True), **by_series, **by_row)

    def find_in(self, other: Panel) -> np.ndarray:
        """Return the number that each series has in `other`, or -1."""
        if other.keys.columns.empty:
            return np.zeros(len(self.lengths), np.int64)
        mine, theirs = (pd.MultiIndex.from_frame(panel.keys.apply(canonical)) for panel in (self, other))
        found = theirs.get_indexer(mine)
        if (found < 0).any():
            # Case counts only where it tells series apart.
            mine, theirs = (pd.MultiIndex.from_frame(keys.to_frame().map(folded)) for keys in (mine, theirs))
            if mine.is_unique and theirs.is_unique:
                return theirs.get_indexer(mine)
        return found

    def filled_from(self, other: Panel, match: np.ndarray, names: tuple[str, ...] = BY_ROW) -> Panel:
        """Overwrite cells with those that `other` has for the same time in series `match` (-1: none)."""
        series, steps = self.row_places()
        theirs = match[series]
        their_steps, remainder = np.divmod(self.ticks(series, steps) - other.starts[theirs], self.axis.step)
        found = other._rows(theirs, np.where((theirs >= 0) & (remainder == 0), their_steps, -1))
        merged: dict = {
            name: np.where(np.isnan(found[name]), getattr(self, name), found[name]) for name in names
        }
        return replace(self, **merged)

    def _rows(self, series: np.ndarray, steps: np.ndarray) -> dict:
        inside = (steps >= 0) & (steps < self.lengths[series])
        rows = (self.offsets[series] + steps)[inside]
        arrays = {}
        for name in BY_ROW:
            source = getattr(self, name)
            arrays[name] = np.full((len(steps), source.shape[1]), np.nan, source.dtype)
            arrays[name][inside] = source[rows]
        return arrays


def places(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the series and the step of every row, for series of these lengths."""
    series = np.repeat(np.arange(len(lengths)), lengths)
    return series, np.arange(len(series)) - offsets(lengths)[series]
