"""Match series names and categories between frames, whether they came typed or as text."""

import logging

import numpy as np
import pandas as pd

from lstm_toolkit.data.cells import folded
from lstm_toolkit.data.values import as_labels

logger = logging.getLogger(__name__)

# As regular expressions that Python and RE2 read alike, so that an exported model applies the very same
# rules.
SPELLING_RULES = [
    ("\u00a0", " "),
    (r"^[ \t]+|[ \t]+$", ""),
    (r"^(-?[0-9]+)\.0$", r"\1"),
    (r"^(?:True|TRUE)$", "true"),
    (r"^(?:False|FALSE)$", "false"),
]


def canonical(column: pd.Series) -> pd.Series:
    """Spell values as text, so that 7, 7.0 and " 7" agree, as do True and "TRUE". Blanks stay missing."""
    codes, values = pd.factorize(column)
    texts = pd.Series(values.astype("str"))
    for pattern, replacement in SPELLING_RULES:
        texts = texts.str.replace(pattern, replacement, regex=True)
    texts = texts.mask(texts == "")
    return pd.Series(texts.array.take(codes, allow_fill=True), index=column.index, name=column.name)


def with_one_spelling(names: pd.Series, moments: pd.DataFrame | None) -> pd.Series:
    """Give names that differ only in case or spacing their commonest spelling.

    `moments` holds what tells one series' rows apart. Spellings that share a moment name different series.
    """
    merged = as_labels(names)
    if merged is names or merged.nunique() == canonical(names.drop_duplicates()).nunique():
        return names
    if moments is not None:
        moment = moments.groupby(list(moments), dropna=False, sort=False).ngroup().to_numpy()
        before, after = (
            pd.DataFrame({"name": each.array, "moment": moment}).duplicated().to_numpy()
            for each in (canonical(names), merged)
        )
        merged = merged.mask(merged.isin(merged[after & ~before]).to_numpy(), names.to_numpy())
    if (changed := (canonical(names) != canonical(merged)) & merged.notna()).any():
        at = changed.argmax()
        logger.info("In %r, spellings such as %r count as %r.", names.name, names.iloc[at], merged.iloc[at])
    return merged


def category_codes(column: pd.Series, categories: list[str]) -> np.ndarray:
    """Number the values from 1 in the order of `categories`, with NaN for empty cells and unknown values.

    A value without an exact match takes the only category that differs from it in case or spacing.
    """
    positions, values = pd.factorize(canonical(column))
    indices = pd.Index(categories, dtype="str").get_indexer(values)
    if (indices < 0).any():
        keys = pd.Series(map(folded, categories), dtype="str").drop_duplicates(keep=False)
        index_by_key = dict(zip(keys, keys.index, strict=True))
        indices[indices < 0] = [index_by_key.get(folded(value), -1) for value in values[indices < 0]]
    return np.append(np.where(indices < 0, np.nan, indices + 1), np.nan)[positions]
