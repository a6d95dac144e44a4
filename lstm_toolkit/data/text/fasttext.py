"""fastText's format: a text per line, with each of its labels as a token `__label__NAME`."""

import re
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import pandas as pd

from lstm_toolkit.data.lines import is_table, numbered_lines
from lstm_toolkit.data.tables import TableReader
from lstm_toolkit.errors import InputError

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
# A label that is a whole cell of a delimited file belongs to a table, and keeps its prefix.
_FIRST_LINE = re.compile(r"^ *__label__[^\s,;|]+ | __label__[^\s,;|]+ *$")


def is_fasttext_file(path: Path, reader: TableReader) -> bool:
    if is_table(path, reader):
        return False
    try:
        first_line = next((line for _, line in numbered_lines(path, reader) if line.strip()), "")
    except InputError:  # The table reader recognizes binary formats by their signature, or reports the error.
        return False
    return bool(_FIRST_LINE.search(first_line))


def read_fasttext_chunks(path: Path, reader: TableReader, row_count: int) -> Iterator[pd.DataFrame]:
    """Yield the columns `text` and `label`, which holds a list of labels, indexed by line number."""
    lines = ((number, line) for number, line in numbered_lines(path, reader) if line.strip())
    for chunk in batched(lines, row_count, strict=False):
        rows = [(_LABEL.sub("", line).strip(), _LABEL.findall(line)) for _, line in chunk]
        yield pd.DataFrame(rows, pd.Index([number for number, _ in chunk], name="row"), ["text", "label"])


def read_fasttext_table(path: Path, reader: TableReader) -> pd.DataFrame:
    """Read the whole file. `label` holds lists only if some line has several labels."""
    table = pd.concat(read_fasttext_chunks(path, reader, 50_000))
    return table if table["label"].str.len().max() > 1 else table.assign(label=table["label"].str[0])
