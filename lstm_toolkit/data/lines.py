"""Files that hold plain text, where a task also takes tables."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from lstm_toolkit.data.tables import TABLE_SUFFIXES, TableReader, get_content_suffix
from lstm_toolkit.errors import InputError


def is_table(path: Path, reader: TableReader) -> bool:
    """Whether the file's suffix or the setting `delimiter` says that it has columns."""
    return get_content_suffix(path) in TABLE_SUFFIXES or reader.delimiter not in (None, "none")


def numbered_lines(path: Path, reader: TableReader) -> Iterator[tuple[int, str]]:
    with reader.open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            yield number, line.removesuffix("\n")


def rows_or_lines(path: Path, size: int, column: str, reader: TableReader) -> Iterator[pd.DataFrame]:
    """A table's chunks. Any other file gives one `column` of those lines that are not blank."""
    if is_table(path, reader):
        yield from reader.read_chunks(path, size)
        return
    lines = ((number, line) for number, line in numbered_lines(path, reader) if line.strip())
    if not (chunk := dict(islice(lines, size))):
        raise InputError(f"{path} holds no text.")
    while chunk:
        yield pd.DataFrame({column: pd.Series(chunk, dtype="str")}).rename_axis("row")
        chunk = dict(islice(lines, size))
