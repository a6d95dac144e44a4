"""Sliding windows over many series, kept as arithmetic and gathered by index.

The series lie end to end in one array, `(rows, ...)`, and `lengths` says how many rows each has. A window is
named by its *origin*, the first step to predict: its history is the `lookback` steps before the origin,
and its future is the `horizon` steps from the origin on.

    windows = Windows([500, 320], lookback=48, horizon=12)
    train, test = windows.split(0.2)
    x, y = train.history(values, [0, 7]), train.future(values, [0, 7])
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from lstm_toolkit.errors import InputError


class Located(NamedTuple):
    """Where some windows lie. Each field is `(windows,)`; all but `series` are rows of the stacked array."""

    series: np.ndarray
    origin: np.ndarray
    first: np.ndarray  # the first row that the window may read
    stop: np.ndarray  # one past the last row that it may read


@dataclass(frozen=True, eq=False)
class Windows:
    """Every window of some series. Memory grows with the number of series, not of windows.

    Args:
        lengths: the number of rows of each series, or one number for a single series.
        lookback: steps of history in a window.
        horizon: steps to predict. 0 cuts a recording into plain pieces of `lookback` steps.
        stride: steps between neighbouring origins.
        min_history: admit windows with only this much history, padded on the left. Default: `lookback`.
        min_future: admit windows with only this much future, padded on the right. Default: `horizon`.
        align: with a stride above 1, whether the last possible origin is always kept, or the first.
        start: per series, the earliest step that may be an origin. History still reaches back before it.
        stop: per series, the step from which nothing is read.
    """

    lengths: ArrayLike
    lookback: int
    horizon: int = 0
    stride: int = 1
    min_history: int | None = None
    min_future: int | None = None
    align: Literal["start", "end"] = "end"
    start: ArrayLike = 0
    stop: ArrayLike | None = None

    def __post_init__(self) -> None:
        limits = {
            "lookback": (1, np.inf),
            "horizon": (0, np.inf),
            "stride": (1, np.inf),
            "min_history": (0, self.lookback),
            "min_future": (0, self.horizon),
        }
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            if value is None and name.startswith("min_"):
                continue
            if not isinstance(value, int | np.integer) or not low <= value <= high:
                allowed = f"at least {low}" if high == np.inf else f"from {low} to {high}"
                raise InputError(f"{name}={value!r} must be a whole number, {allowed}.")
        if self.align not in ("start", "end"):
            raise InputError(f"align={self.align!r} must be 'start' or 'end'.")
        if (self._lengths < 0).any():
            raise InputError(f"lengths must not be negative, but one is {self._lengths.min()}.")

    def __len__(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of windows in each series."""
        earliest, latest = self._origin_range
        return np.maximum((latest - earliest) // self.stride + 1, 0)

    def locate(self, indices: ArrayLike | None = None) -> Located:
        """Find windows by number (default: all). They are numbered by series, then by time."""
        numbers = np.arange(len(self)) if indices is None else np.atleast_1d(np.asarray(indices, np.int64))
        if numbers.size and not 0 <= numbers.min() <= numbers.max() < self._window_offsets[-1]:
            raise IndexError(f"Window numbers run from 0 to {len(self) - 1}.")
        series = np.searchsorted(self._window_offsets, numbers, side="right") - 1
        earliest, latest = (bound[series] for bound in self._origin_range)
        if self.align == "end":
            earliest = earliest + (latest - earliest) % self.stride
        step = earliest + (numbers - self._window_offsets[series]) * self.stride
        first = self._row_offsets[series]
        return Located(series, first + step, first, first + self._stop[series])

    def history(
        self, values: ArrayLike, indices: ArrayLike | None = None, fill: float = np.nan
    ) -> np.ndarray:
        """Gather the steps before each origin: `(rows, ...)` to `(windows, lookback, ...)`."""
        return gather(self._checked(values), self.locate(indices), -self.lookback, 0, fill)

    def future(self, values: ArrayLike, indices: ArrayLike | None = None, fill: float = np.nan) -> np.ndarray:
        """Gather the steps from each origin on: `(rows, ...)` to `(windows, horizon, ...)`."""
        return gather(self._checked(values), self.locate(indices), 0, self.horizon, fill)

    def split(self, held_out: ArrayLike, gap: int = 0) -> tuple[Windows, Windows]:
        """Split every series in time, into earlier and later windows.

        `held_out` is the share (below 1) or the number of last steps that go to the later side: one value, or
        one per series. No earlier window reads any of them, and every later window predicts only them.
        A later window's history does reach back over the split, as a real forecast's would; `gap=lookback`
        prevents that, for windows that must share no row.
        """
        size = np.asarray(held_out)
        if (size < 0).any() or ((size >= 1) & (size % 1 != 0)).any() or gap < 0:
            raise InputError(
                f"held_out={held_out!r} must be a share below 1 or a whole number of steps, and gap={gap!r} "
                "must not be negative."
            )
        span = np.maximum(self._stop - self.start, 0)
        steps = np.where(size < 1, np.rint(span * size), size).astype(np.int64)
        cut = self._stop - np.minimum(steps, span)
        return replace(self, stop=cut), replace(self, start=cut + gap)

    def _checked(self, values: ArrayLike) -> np.ndarray:
        array = np.asarray(values)
        if len(array) != self._row_offsets[-1]:
            raise InputError(
                f"The array has {len(array)} rows, but lengths add up to {self._row_offsets[-1]}."
            )
        return array

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.atleast_1d(np.asarray(self.lengths, np.int64))

    @cached_property
    def _stop(self) -> np.ndarray:
        return self._lengths if self.stop is None else np.minimum(self._lengths, self.stop)

    @cached_property
    def _origin_range(self) -> tuple[np.ndarray, np.ndarray]:
        history = self.lookback if self.min_history is None else self.min_history
        future = self.horizon if self.min_future is None else self.min_future
        return np.maximum(np.full_like(self._lengths, history), self.start), self._stop - future

    @cached_property
    def _row_offsets(self) -> np.ndarray:
        return offsets(self._lengths)

    @cached_property
    def _window_offsets(self) -> np.ndarray:
        return offsets(self.counts)


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Return where each series starts when all lie end to end, and then the total: `(series + 1,)`."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def gather(values: np.ndarray, at: Located, begin: int, end: int, fill: float = np.nan) -> np.ndarray:
    """Copy steps `begin` to `end`, counted from each origin, with `fill` where a window may not read."""
    width, left = end - begin, at.origin + begin
    whole = (left >= at.first) & (left + width <= at.stop)
    if whole.any():
        # Indexing a strided view copies each window as one block, several times faster than row by row.
        blocks = np.moveaxis(sliding_window_view(values, width, axis=0), -1, 1)
        result = blocks[np.where(whole, left, 0)]
    else:
        result = np.empty((len(left), width, *values.shape[1:]), values.dtype)
    if not whole.all():
        rows = left[~whole, None] + np.arange(width)
        outside = (rows < at.first[~whole, None]) | (rows >= at.stop[~whole, None])
        result = result.astype(np.result_type(values.dtype, fill), copy=False)
        padded = values.take(rows, axis=0, mode="clip").astype(result.dtype, copy=False)
        padded[outside] = fill
        result[~whole] = padded
    return result
