"""Write CSV whose text stays text in a spreadsheet."""

from collections.abc import Hashable
from typing import Any, TextIO

import pandas as pd

from lstm_toolkit.data.formulas import escape_formula
from lstm_toolkit.data.terminal import printable


def beside_input(rows: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """The user's columns and then the answers. Where a name clashes, the user's gains `_given`."""

    def rename_column(name: Hashable) -> Hashable:
        if name in answers:
            while name in answers or name in rows:
                name = f"{name}_given"
        return name

    return pd.concat([rows.rename(columns=rename_column), answers], axis=1)


def write_csv(frame: pd.DataFrame, stream: TextIO, header: bool = True, delimiter: str = ",") -> None:
    """Write the frame without its index. Text that a spreadsheet would run gets an apostrophe in front.

    On a terminal, control codes are written as `printable` shows them.
    """
    on_terminal = stream.isatty()

    def harmless(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        cell = escape_formula(cell)
        # A lone carriage return is not quoted by every Python, and would start a new row.
        return printable(cell) if on_terminal else cell.replace("\r\n", "\n").replace("\r", "\n")

    safe = frame.set_axis(range(frame.shape[1]), axis="columns")
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            safe[position] = pd.Series(list(map(harmless, safe[position].tolist())), safe.index, object)
    names = [harmless(name) for name in frame.columns] if header else False
    safe.to_csv(stream, sep=delimiter, header=names, index=False, lineterminator="\n")
