"""Texts and labels from lists, arrays or a table whose columns may have to be inferred."""

from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.columns import called, choose_column, find_column
from lstm_toolkit.data.entities import find_entity_column
from lstm_toolkit.data.examples import content_keys
from lstm_toolkit.data.text.normalization import normalize_texts
from lstm_toolkit.data.values import as_dates, as_numbers, is_dates, is_numeric
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.text.settings import TextClassifierSettings

MAX_TEXT_CHARACTERS = 10_000_000
_SAMPLE_ROWS = 5000


def as_texts(X: Any) -> np.ndarray:
    """One text a row. An empty cell is an empty text; the columns of a row are read as lines of one."""
    if isinstance(X, str | bytes) or not hasattr(X, "__iter__"):
        raise InputError(
            f"Expected a list of texts, and got one {type(X).__name__}. Put a single text in a list."
        )
    rows = X.to_numpy(object) if isinstance(X, pd.DataFrame) else X
    texts = object_array([_text(row) for row in rows])
    if (longest := max(map(len, texts), default=0)) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"A text has {longest:,} characters, and the limit is {MAX_TEXT_CHARACTERS:,}. Split it."
        )
    return texts


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | np.ndarray):
        return "\n".join(map(_text, value))
    return (
        value.decode(errors="replace") if isinstance(value, bytes) else "" if pd.isna(value) else str(value)
    )


def text_keys(texts: np.ndarray) -> np.ndarray:
    """Texts that differ only in case, spacing or Unicode form count as duplicates."""
    return content_keys(
        b" ".join(text.lower().encode(errors="replace").split()) for text in normalize_texts(texts)
    )


def find_columns(frame: pd.DataFrame, settings: TextClassifierSettings, with_label: bool) -> dict[str, Any]:
    """Return the `text` columns and the `label`: those that `settings` names, or the only ones that fit."""
    sample = frame.iloc[:: max(1, len(frame) // _SAMPLE_ROWS)]
    names = [settings.text] if isinstance(settings.text, str) else settings.text or []
    text = [find_column(frame, name, "text") for name in names]
    named = {key: getattr(settings, key) for key in ("label", "group", "time") if with_label}
    taken = text + [
        find_column(frame, name, key) for key, name in named.items() if not isinstance(name, bool | None)
    ]
    free = {name: sample[name].map(_text) for name in frame.columns if name not in taken}
    if not text:
        candidates = [name for name, cells in free.items() if _is_prose(cells) and not is_dates(sample[name])]
        if len(candidates) != 1 and len(free) - (with_label and settings.label is None) == 1:
            richest = max(free, key=lambda name: free[name].nunique() * free[name].str.len().mean())
            candidates = [] if is_numeric(sample[richest]) else [richest]  # Ids are no texts.
        text = [choose_column(frame, None, "text", called("text", free) or candidates)]
        del free[text[0]]
    if not with_label:
        return {"text": text}
    repeating = [name for name, cells in free.items() if 1 < cells.nunique() <= len(cells) / 2]
    candidates = called("label", free) or (list(free) if len(free) == 1 else repeating)
    return {"text": text, "label": choose_column(frame, settings.label, "label", candidates)}


def _is_prose(cells: pd.Series) -> bool:
    """Mostly distinct, and either several words long or in a script that needs no spaces."""
    cells = cells[cells != ""].astype(object)
    wordy = cells.map(lambda cell: " " in cell.strip() or not cell.isascii())
    return len(cells) > 0 and cells.nunique() > len(cells) / 3 and wordy.mean() > 0.5


def find_entity_ids(candidates: pd.DataFrame, targets: np.ndarray) -> np.ndarray | None:
    """Return each row's entity, such as its author, if a column names one. A missing value is its own."""
    if (name := find_entity_column(candidates, targets)) is None:
        return None
    ids = pd.factorize(candidates[name].map(_text).replace("", None))[0]
    return np.where(ids >= 0, ids, -1 - np.arange(len(ids)))


def as_times(column: pd.Series, dayfirst: bool | None) -> np.ndarray:
    times = as_numbers(column) if is_numeric(column) else as_dates(column, dayfirst)
    if times.isna().any():
        raise InputError(
            f"The column {column.name!r} is empty in row {times.isna().idxmax()}. "
            "A split by time needs every time."
        )
    return times.to_numpy()
