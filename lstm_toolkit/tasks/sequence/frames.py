"""The ways in which pandas users hold sequences, as one flat table."""

from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.sequence.directories import FILE_COLUMN

_POSITION = "sequence number"


def as_table(X: Any) -> tuple[pd.DataFrame, dict[str, Any]] | None:
    """Return the table and what its form says: the `index` columns, and perhaps `id`, `time` and `layout`.

    A list has a frame for each sequence. An index of two or more levels is the id and then the time, as in
    sktime. Anything but frames gives None.
    """
    if isinstance(X, list | tuple) and len(X) and all(isinstance(item, pd.DataFrame) for item in X):
        for number, item in enumerate(X):
            if item.empty or set(item.columns) != set(X[0].columns):
                raise InputError(f"Frame {number} is empty, or has other columns than the first.")
        owners = np.repeat(np.arange(len(X)), list(map(len, X)))
        return pd.concat(X, ignore_index=True).assign(**{_POSITION: owners}), {"index": [], "id": _POSITION}
    if not isinstance(X, pd.DataFrame):
        return None
    if X.empty or X.columns.has_duplicates:
        raise InputError("The table is empty, or two of its columns have one name.")
    if FILE_COLUMN in X.columns:
        return X, {"index": [], "id": FILE_COLUMN}
    levels, roles = list(X.index.names), {}
    if len(levels) > 1:
        levels = [f"level {at} id" if name is None else name for at, name in enumerate(levels)]
        roles = {"id": levels[:-1], "time": levels[-1]}
    elif isinstance(X.index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
        levels = [levels[0] or "time"]
    elif levels[0] in (None, "row"):  # "row" is the reader's name for row numbers.
        levels = []
    if not levels or set(levels) & set(X.columns):
        return X, {"index": []}
    return X.rename_axis(levels).reset_index(), roles | {"index": levels}
