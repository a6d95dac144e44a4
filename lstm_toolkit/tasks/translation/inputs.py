"""Sources and targets from lists, or from a table whose columns may have to be inferred."""

import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.columns import called, choose_column, find_column
from lstm_toolkit.data.lines import is_table, numbered_lines
from lstm_toolkit.data.tables import TableReader
from lstm_toolkit.data.text.normalization import normalize_texts
from lstm_toolkit.data.values import is_numeric
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.text.inputs import as_texts

MAX_CHARACTERS = 1000
_SAMPLE_ROW_COUNT = 1000
_MIN_TEMPLATE_ROW_COUNT, _MIN_TEMPLATE_ROW_FRACTION = 5, 0.9


def is_tab_separated_text(path: Path, reader: TableReader) -> bool:
    """Whether a text file has a tab on every line, as a file of pairs does."""
    if is_table(path, reader):
        return False
    lines = (line for _, line in islice(numbered_lines(path, reader), _SAMPLE_ROW_COUNT))
    return all("\t" in line.strip() for line in lines if line.strip())


def _is_template(column: pd.Series) -> bool:
    """Whether most of the words recur in nearly every row, as in a license note and in no natural text."""
    sample = column.iloc[:: max(1, len(column) // _SAMPLE_ROW_COUNT)].dropna()
    counts = Counter(word for cell in sample for word in set(re.findall(r"[^\W\d]+", str(cell))))
    template_count = sum(
        count for count in counts.values() if count >= _MIN_TEMPLATE_ROW_FRACTION * len(sample)
    )
    return len(sample) >= _MIN_TEMPLATE_ROW_COUNT and 2 * template_count > counts.total()


def find_columns(frame: pd.DataFrame, names: dict[str, str | None], keys: list[str]) -> dict[str, str]:
    """The column for each of `keys`: as named, or called so. Of just two others, the source comes first."""
    found = {key: find_column(frame, name, key) for key in keys if (name := names[key]) is not None}
    for key in [key for key in keys if key not in found]:
        free = [name for name in frame.columns if name not in found.values()]
        if len(free) > len(keys) - len(found):  # Ids may go, where there are columns to spare.
            free = [name for name in free if not is_numeric(frame[name])]
        while len(free) > len(keys) - len(found) and not called(key, free) and _is_template(frame[free[-1]]):
            free.pop()
        others = [name for other in keys if other != key for name in called(other, free)]
        in_order = (
            [name for name in free if name not in others][:1] if len(free) == len(keys) - len(found) else free
        )
        found[key] = choose_column(frame, None, key, called(key, free) or in_order)
    if len(set(found.values())) < len(found):
        raise InputError(f"source and target are both the column {found['source']!r}. Name two columns.")
    return found


def as_sentences(values: Any, side: str, may_be_empty: bool) -> np.ndarray:
    texts = object_array([text.strip() for text in as_texts(values)])
    rows = values.index if isinstance(values, pd.Series) else np.arange(1, len(texts) + 1)
    lengths = np.array([len(text) for text in normalize_texts(texts)], int)
    if (lengths > MAX_CHARACTERS).any():
        raise InputError(
            f"The {side} of row {rows[lengths.argmax()]} has {lengths.max():,} characters, and the limit is "
            f"{MAX_CHARACTERS:,}. Split it into sentences."
        )
    if not may_be_empty and len(empty := rows[lengths == 0]):
        shown = ", ".join(map(str, empty[:5])) + (", ..." if len(empty) > 5 else "")
        raise InputError(f"{len(empty)} rows have no {side}: rows {shown}. Fill in or remove them.")
    return texts


def kind_of_tokens(texts: np.ndarray) -> str:
    """Single words, codes and scripts without spaces are spelt out."""
    return "subwords" if np.mean([" " in text for text in texts]) > 0.5 else "characters"
