"""A directory with a file for each sequence, as one long table."""

from pathlib import Path

import numpy as np
import pandas as pd

from lstm_toolkit.data.tables import TableReader
from lstm_toolkit.errors import InputError
from lstm_toolkit.messages import progress

FILE_COLUMN = "sequence file"
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
SUFFIXES = (*_TEXT_SUFFIXES, *(f"{suffix}.gz" for suffix in _TEXT_SUFFIXES), ".parquet", ".xlsx", ".npy")


def load_sequence_files(
    directory: Path, listing: pd.DataFrame, reader: TableReader, target_column: str
) -> pd.DataFrame:
    """Concatenate the files of `listing`, with each one's path and its class directory as further columns."""
    tables: list[pd.DataFrame] = []
    with progress("Reading", len(listing), "files") as bar:
        for path in listing["path"]:
            tables.append(_load_sequence(directory / path, reader))
            if set(tables[-1].columns) != set(tables[0].columns):
                raise InputError(
                    f"{path} has the columns {tables[-1].columns.tolist()[:8]}, and {listing.index[0]} has "
                    f"{tables[0].columns.tolist()[:8]}. All files need the same columns, and a row per step."
                )
            bar.update()
    files = listing.iloc[np.repeat(np.arange(len(tables)), [len(table) for table in tables])]
    table = pd.concat(tables).assign(**{FILE_COLUMN: files["path"].to_numpy()})
    if listing["label"].notna().any():
        table[target_column] = files["label"].to_numpy()
    table.attrs = tables[0].attrs
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _load_sequence(path: Path, reader: TableReader) -> pd.DataFrame:
    if path.suffix.lower() != ".npy":
        return reader.read_table(path)
    try:
        table = pd.DataFrame(np.load(path, mmap_mode="r", allow_pickle=False).astype(float))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not an array of shape (time,) or (time, features): {error}") from error
    return table.rename(columns=lambda index: f"column {index + 1}")
