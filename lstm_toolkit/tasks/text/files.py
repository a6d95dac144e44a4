"""The file layouts of a text classifier: a table, fastText lines, or a directory for each class.

The last two have no header. `renames` maps their columns `text` and `label` to the estimator's names.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from lstm_toolkit.data.directories import SplitData, list_class_directory, read_class_directory
from lstm_toolkit.data.tables import TableReader
from lstm_toolkit.data.text.documents import read_documents, select_text_suffixes
from lstm_toolkit.data.text.fasttext import is_fasttext_file, read_fasttext_chunks, read_fasttext_table

_CHUNK_FILE_COUNT = 1000


def read_labeled_texts(
    path: Path, reader: TableReader, renames: Mapping[str, str]
) -> pd.DataFrame | SplitData[pd.DataFrame]:
    if path.is_dir():
        return read_class_directory(
            path,
            select_text_suffixes(path),
            lambda listing: read_documents(path, reader, listing).rename(columns=renames),
        )
    if is_fasttext_file(path, reader):
        return read_fasttext_table(path, reader).rename(columns=renames)
    return reader.read_table(path)


def read_text_chunks(
    path: Path, reader: TableReader, renames: Mapping[str, str], row_count: int
) -> Iterator[pd.DataFrame]:
    """Yield the rows to predict for, a chunk at a time."""
    if path.is_dir():
        listing = list_class_directory(path, select_text_suffixes(path))[["path"]]
        for start in range(0, len(listing), _CHUNK_FILE_COUNT):
            chunk = read_documents(path, reader, listing[start : start + _CHUNK_FILE_COUNT])
            yield chunk.rename(columns=renames)
    elif is_fasttext_file(path, reader):
        for chunk in read_fasttext_chunks(path, reader, row_count):
            yield chunk.assign(label=chunk["label"].str.join(";")).rename(columns=renames)
    else:
        yield from reader.read_chunks(path, row_count)
