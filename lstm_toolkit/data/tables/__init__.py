"""Read files, and the data frames of other libraries, as pandas tables."""

from lstm_toolkit.data.tables.decoding import existing_file, get_content_suffix, open_text
from lstm_toolkit.data.tables.reader import (
    BATCH_ROWS,
    TABLE_SUFFIXES,
    TableReader,
    joined,
    read_chunks,
    read_table,
    read_text,
)
from lstm_toolkit.data.tables.typed import convert_to_pandas

__all__ = [
    "BATCH_ROWS",
    "TABLE_SUFFIXES",
    "TableReader",
    "convert_to_pandas",
    "existing_file",
    "get_content_suffix",
    "joined",
    "open_text",
    "read_chunks",
    "read_table",
    "read_text",
]
