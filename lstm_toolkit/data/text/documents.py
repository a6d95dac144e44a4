"""Directories with a text per file."""

from pathlib import Path

import pandas as pd

from lstm_toolkit.data.tables import TableReader
from lstm_toolkit.data.tables.decoding import COMPRESSION_SUFFIXES

_TEXT_SUFFIXES = tuple(
    suffix + compression
    for suffix in (".txt", ".text", ".md", ".rst")
    for compression in ("", *COMPRESSION_SUFFIXES)
)


def select_text_suffixes(directory: Path) -> tuple[str, ...]:
    """Return the suffixes of text files, or one that matches any name if more files have no suffix."""
    names = [
        path.name.lower()
        for path in directory.rglob("*")
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    ]
    text_count = sum(name.endswith(_TEXT_SUFFIXES) for name in names)
    # Mail and news archives name their files by number, without a suffix.
    unsuffixed_count = sum(not Path(name).suffix.strip(".0123456789") for name in names)
    return ("",) if unsuffixed_count > text_count else _TEXT_SUFFIXES


def read_documents(directory: Path, reader: TableReader, listing: pd.DataFrame) -> pd.DataFrame:
    """Return `listing`, whose `path` column is relative to `directory`, with each file's `text`."""
    return listing.assign(text=[reader.read_text(directory / path) for path in listing["path"]])
