"""Go through a long table a piece at a time, never parting the rows of one series or sequence.

Their rows may lie anywhere in the file, so they are dealt out to the pieces by way of a temporary file.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
import pandas as pd

from lstm_toolkit.data.categories import canonical
from lstm_toolkit.data.cells import folded
from lstm_toolkit.data.columns import find_column
from lstm_toolkit.data.dates import shown_day_order
from lstm_toolkit.data.tables import joined

_BYTES_IN_MEMORY = 1 << 24


class _Shelves:
    """Numbered lists of frames. The file has no name, so only this process ever reads these pickles."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.places: dict[int, list[int]] = defaultdict(list)

    def put(self, shelf: int, item: object) -> None:
        self.places[shelf].append(self._file.tell())
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def items(self, shelf: int) -> Iterator:
        for place in self.places[shelf]:
            self._file.seek(place)
            yield pickle.load(self._file)


@dataclass
class Partition:
    """The pieces, in the order in which the file first names their series. Each has its rows in order."""

    _shelves: _Shelves
    dayfirst: bool | None  # whether the file's dates start with the day, which one piece may not show

    def __len__(self) -> int:
        return len(self._shelves.places)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (joined(self._shelves.items(shelf)) for shelf in sorted(self._shelves.places))


@contextmanager
def partitioned(
    chunks: Iterable[pd.DataFrame], id_columns: Callable[[pd.DataFrame], list], time: str | None, rows: int
) -> Iterator[Partition]:
    """Pieces of about `rows` rows, or of one series that has more."""
    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as dealt_file:
        with SpooledTemporaryFile(_BYTES_IN_MEMORY) as read_file:
            read, dealt = _Shelves(read_file), _Shelves(dealt_file)
            sizes: list[pd.DataFrame] = []
            dayfirst = None
            for chunk in chunks:
                owners = _owners(chunk, id_columns(chunk))
                read.put(0, (chunk, owners["folded"].to_numpy()))
                sizes.append(_summed([owners]))
                if sum(map(len, sizes)) > 2 * len(sizes[0]):
                    sizes = [_summed(sizes)]
                if dayfirst is None and time is not None:
                    dayfirst = shown_day_order(chunk[find_column(chunk, time, "time")])
            piece_of = _pieces(_summed(sizes), rows)
            for chunk, digests in read.items(0):
                for piece, part in chunk.groupby(piece_of.loc[digests].to_numpy()):
                    dealt.put(piece, part)
        yield Partition(dealt, dayfirst)


def _owners(chunk: pd.DataFrame, names: list) -> pd.DataFrame:
    """Digests of each row's id, as `written` and `folded`. A chance collision only makes a piece longer."""
    written = pd.DataFrame({"none": 0}, chunk.index)
    alike = written.copy()
    for at, name in enumerate(names):
        written[at] = canonical(chunk[name]).astype("category")
        alike[at] = written[at].map(folded, na_action="ignore")
    digests = (pd.util.hash_pandas_object(keys, index=False) for keys in (written, alike))
    return pd.DataFrame(dict(zip(("written", "folded"), digests, strict=True))).assign(rows=1)


def _summed(sizes: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(sizes).groupby(["written", "folded"], sort=False, as_index=False).sum()


def _pieces(sizes: pd.DataFrame, rows: int) -> pd.Series:
    """The piece of each folded id.

    Two spellings may be one series or two. So that the order holds either way, no piece ends between them.
    """
    rank, total = pd.Series(np.arange(len(sizes))), sizes["rows"].sum()
    may_begin = rank.groupby(sizes["folded"]).transform("max").cummax().shift(fill_value=-1) < rank
    before = (sizes["rows"].cumsum() - sizes["rows"]).where(may_begin, 0).cummax()
    return (before * -(-total // rows) // total).groupby(sizes["folded"]).first()
