"""Spellings of class labels."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from lstm_toolkit.data.cells import folded


def as_labels(column: pd.Series) -> pd.Series:
    """Give labels that differ only in case or spacing their commonest spelling.

    A tie goes to the spelling seen first. A label of spaces alone is missing, like an empty cell.
    """
    if isinstance(column.dtype, pd.CategoricalDtype) and is_string_dtype(column.cat.categories.dtype):
        column = column.astype(column.cat.categories.dtype)
    if not is_string_dtype(column.dtype):
        return column
    is_text = column.notna() if column.dtype != object else column.map(type).isin([str, np.str_])
    written = column[is_text].value_counts(sort=False)
    counts: Counter[str] = Counter()
    for label, count in written.items():
        counts[label.strip()] += count
    commonest: dict[str, str | None] = {"": None}
    for label, _ in counts.most_common():
        commonest.setdefault(label_key(label), label)
    spellings = {label: commonest[label_key(label)] for label in written.index}
    if all(label == spelling for label, spelling in spellings.items()):
        return column
    labels = column.copy()
    labels[is_text] = column[is_text].map(spellings).to_numpy()
    return labels


def label_key(label: Any) -> Any:
    """Return the form under which spellings of one label are equal. Labels other than text are unchanged."""
    return folded(label) if isinstance(label, str) else label
