"""Cut a long table, a wide table or a recording into sequences."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.categories import canonical, with_one_spelling
from lstm_toolkit.data.columns import find_column
from lstm_toolkit.data.values import as_dates, as_numbers, is_numeric
from lstm_toolkit.data.windows import Windows, offsets
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.sequence import names
from lstm_toolkit.tasks.sequence.arrays import OffsetGetter, convert_to_float32

logger = logging.getLogger(__name__)

_FIX = "Name the columns that tell sequences apart with id=A,B, or keep the rows in order with time=false."
_CLOCK = r"\s*\d+:\d\d:\d\d(\.\d+)?\s*"


@dataclass
class Cut:
    """A table's sequences. Number `k` is made of the rows at positions `order[starts[k]:stops[k]]`."""

    sequences: Any
    rows: pd.DataFrame  # names each sequence, beside its prediction
    order: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    recordings: np.ndarray | None = None  # of windows

    def each(self, column: pd.Series, what: str) -> pd.Series:
        """One value for each sequence, from a value on one or more of its rows."""
        owner = np.repeat(np.arange(len(self.starts)), self.stops - self.starts)
        values = column.iloc[self.order].groupby(owner)
        if len(mixed := np.flatnonzero(values.nunique() > 1)):
            raise InputError(
                f"The {what} changes within {len(mixed)} sequences, first in the one that starts in row "
                f"{self.row_numbers(column)[mixed[0]]}. "
                "Check id=, or cut the table as a recording with window=."
            )
        return values.first().set_axis(self.row_numbers(column))

    def aligned(self, y: Any) -> Any:
        """A Series whose index is the sequences' ids goes by those. Anything else goes by position."""
        if isinstance(y, pd.Series) and y.index.is_unique and y.index.nlevels == self.rows.shape[1]:
            ids = self.rows.set_index(list(self.rows.columns)).index
            if ids.isin(y.index).all():
                return y.reindex(ids)
        return y

    def row_numbers(self, column: pd.Series) -> pd.Index:
        return column.index[self.order[self.starts]]

    def last(self, column: pd.Series) -> pd.Series:
        return column.iloc[self.order[self.stops - 1]]

    def commonest(self, column: pd.Series) -> pd.Series:
        """Each window's commonest value, which may be the missing one. A tie goes to the one met first."""
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        ordered, first_row = codes[self.order], np.unique(codes, return_index=True)[1]
        winners = ordered[self.starts]
        changes = np.concatenate([[0], np.cumsum(ordered[1:] != ordered[:-1])])
        for window in np.flatnonzero(changes[self.stops - 1] != changes[self.starts]):
            winners[window] = np.bincount(ordered[self.starts[window] : self.stops[window]]).argmax()
        return column.iloc[first_row[winners]].set_axis(self.row_numbers(column))


def cut_table(
    frame: pd.DataFrame,
    columns: dict[str, Any],
    settings: Any,
    groups: pd.Series | None,
    window_for: Callable[[np.ndarray, np.ndarray], tuple],
    get_offsets: OffsetGetter,
) -> Cut:
    """`window_for(order, lengths)` gives a recording's window and stride. No sequence spans two `groups`."""
    if columns["layout"] == "wide":
        return _cut_wide(frame, columns["features"], settings.decimal, get_offsets)
    is_long, ids = columns["layout"] == "long", id_columns(frame, columns)
    time = None if columns["time"] is None else find_column(frame, columns["time"], "time")
    if time is not None:  # Without times, nothing tells a stray spelling from another sequence's name.
        frame = frame.copy(deep=False)
        for name in ids:
            frame[name] = with_one_spelling(frame[name], frame[[time, *(n for n in ids if n != name)]])
    owner = _owners(frame, ids, groups)
    order = np.argsort(owner, kind="stable")
    if time is not None:
        order = _in_time_order(frame[time], owner, order, settings, ties_allowed=not is_long)
    (values,) = convert_to_float32([_numbers(frame, columns["features"], settings.decimal)], get_offsets)
    values, lengths = values[order], np.bincount(owner)
    if is_long:
        starts, stops, recordings = offsets(lengths)[:-1], offsets(lengths)[1:], None
    else:
        window, stride = window_for(order, lengths)
        # `start` lets a recording that is shorter than the window be one short window.
        at = Windows(
            lengths, window, stride=stride, min_history=1, start=np.minimum(lengths, window)
        ).locate()
        starts, stops, recordings = np.maximum(at.origin - window, at.first), at.origin, at.series
    rows = frame[ids].iloc[order[starts]].reset_index(drop=True)
    if not is_long:
        moments = frame.index.array if time is None else frame[time].array
        rows = rows.assign(window_start=moments[order[starts]], window_end=moments[order[stops - 1]])
    sequences = object_array([values[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)])
    return Cut(sequences, rows, order, starts, stops, recordings)


def id_columns(frame: pd.DataFrame, columns: dict[str, Any]) -> list:
    """The frame's own names for the columns that tell sequences or recordings apart."""
    ids, fewest = columns["id"], 1 if columns["layout"] == "long" else 0
    if names.words(columns["group"]) not in map(names.words, frame.columns) and len(ids) > fewest:
        ids = [name for name in ids if name != columns["group"]]  # New data need not say whose it is.
    return [find_column(frame, name, "id") for name in ids]


def _cut_wide(
    frame: pd.DataFrame, channels: list[list], decimal: str | None, get_offsets: OffsetGetter
) -> Cut:
    used = [find_column(frame, name, "features") for channel in channels for name in channel]
    rows = frame.drop(columns=used)
    values = _numbers(frame, used, decimal).reshape(len(frame), len(channels), -1).transpose(0, 2, 1)
    (values,) = convert_to_float32([values], get_offsets)
    positions = np.arange(len(frame))
    return Cut(values, rows, positions, positions, positions + 1)


def check_steps(frame: pd.DataFrame, columns: dict[str, Any]) -> None:
    """Refuse a wide table with more steps than training had columns for, rather than cut it short."""
    if columns["layout"] != "wide":
        return
    shapes = {names.pattern(name) for channel in columns["features"] for name in channel} - {None}
    seen = {tuple(names.words(name)) for name in columns["all"]}
    if extra := [
        n for n in frame.columns if names.pattern(n) in shapes and tuple(names.words(n)) not in seen
    ]:
        raise InputError(
            f"The table has columns of steps that training did not have, such as {extra[0]!r}. "
            "Remove them, or give the sequences as a .ts file or as arrays, which may have any length."
        )


def default_window(lengths: np.ndarray, labels: pd.Series | None) -> int:
    """Short enough to give many windows, and to fit four times into a label's usual stretch."""
    room = min(lengths.sum() / 100, np.median(lengths) / 4)
    if labels is not None:
        changes = np.flatnonzero(np.diff(pd.factorize(labels)[0])) + 1
        runs = np.diff([0, *changes, len(labels)])
        room = min(room, np.quantile(runs, 0.5, weights=runs, method="inverted_cdf") / 4)
    return int(2 ** np.clip(np.floor(np.log2(room)), 3, 7))


def _numbers(frame: pd.DataFrame, features: list, decimal: str | None) -> np.ndarray:
    values = np.empty((len(frame), len(features)))
    for index, name in enumerate(features):
        values[:, index] = as_numbers(frame[find_column(frame, name, "features")], decimal)
    return values


def _require_filled(column: pd.Series, key: str) -> pd.Series:
    if (empty := column.isna()).any():
        raise InputError(
            f"The {key} column {column.name!r} is empty in {empty.sum()} rows, "
            f"first in row {empty.idxmax()}. Fill or remove them."
        )
    return column


def _owners(frame: pd.DataFrame, ids: list, groups: pd.Series | None) -> np.ndarray:
    """Number each row's sequence, in the order of first appearance."""
    keys = [pd.factorize(_require_filled(canonical(frame[name]), "id"))[0] for name in ids]
    keys.append(np.zeros(len(frame), int) if groups is None else pd.factorize(groups)[0])
    return pd.Series(keys[0]).groupby(keys, sort=False).ngroup().to_numpy()


def _in_time_order(
    column: pd.Series, owner: np.ndarray, as_written: np.ndarray, settings: Any, ties_allowed: bool
) -> np.ndarray:
    """A logger's clock may tick slower than it writes. Such ties are safe only if no row has to move."""
    if is_numeric(column):
        times = as_numbers(column, settings.decimal)
    elif column.dtype.kind == "m":
        times = column
    elif column.dtype.kind != "M" and column.dropna().astype("str").str.fullmatch(_CLOCK).all():
        times = pd.to_timedelta(column.astype("str"))
        if (times.groupby(owner).diff() < pd.Timedelta(hours=-12)).any():
            raise InputError(
                f"{column.name!r} passes midnight. Add the date, or keep the order with time=false."
            )
    else:
        times = as_dates(column, settings.dayfirst)
    moments = pd.factorize(_require_filled(times, "time"), sort=True)[0]
    order = np.lexsort((moments, owner))
    ties = np.flatnonzero((np.diff(moments[order]) == 0) & (np.diff(owner[order]) == 0))
    # Sessions that each start their own clock are a few rising stretches, which sorting would interleave.
    restarts = np.flatnonzero((np.diff(moments[as_written]) < 0) & (np.diff(owner[as_written]) == 0))
    jumps = np.count_nonzero(np.diff(np.argsort(as_written)[order]) != 1)
    if ties_allowed and len(restarts) and jumps > 10 * len(restarts):
        raise InputError(
            f"{column.name!r} starts again in row {column.index[as_written[restarts[0] + 1]]}. {_FIX}"
        )
    if len(ties) and not (ties_allowed and np.array_equal(order, as_written)):
        first, second = column.index[order[ties[0] : ties[0] + 2]]
        raise InputError(f"Rows {first} and {second} have the same {column.name!r} in one sequence. {_FIX}")
    return order
