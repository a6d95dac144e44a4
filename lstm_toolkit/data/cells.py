"""What the readers of cells share: missing markers, spellings, distinct values and error wording."""

import unicodedata

import numpy as np
import pandas as pd

from lstm_toolkit.errors import InputError

MISSING_MARKERS = [
    *["", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n"],
    *["-", "--", "–", "—", "?", ":", ".", "..", "...", "…"],
    *["#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!"],
]
MONTH_PATTERN = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
SAMPLE_RUNS, RUN_CELLS = 20, 50
MOSTLY = 0.9
_INVISIBLE = dict.fromkeys([0x0, 0x200B, 0xFEFF])  # left by fixed-width exports, web pages and joined files


def folded(name: object) -> str:
    """Return the form under which names are equal whatever their case, spacing or way of storing accents."""
    return unicodedata.normalize("NFC", " ".join(str(name).translate(_INVISIBLE).split()).casefold())


def distinct_texts(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Return the column's distinct values as trimmed text, and each row's position among them (-1: missing).

    Each value is indexed by the first row that holds it, so that a message can name that row.
    """
    codes, values = pd.factorize(column if column.dtype != object else column.astype("str"))
    # Codes are handed out in order, so a value is new wherever their running maximum grows.
    first_rows = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(values)))
    texts = pd.Series(values.astype("str"), index=column.index[first_rows], name=column.name).str.strip()
    is_present = ~texts.str.lower().isin(MISSING_MARKERS).to_numpy()
    positions = np.append(np.where(is_present, np.cumsum(is_present) - 1, -1), -1)
    return texts[is_present], positions[codes]


def sample_texts(column: pd.Series) -> pd.Series:
    """Return the distinct values in an even sample of the column's filled cells."""
    filled = column.dropna() if column.hasnans else column
    if len(filled) > SAMPLE_RUNS * RUN_CELLS:
        # Runs of cells, because picking single ones makes Arrow copy the whole column.
        starts = np.linspace(0, len(filled) - RUN_CELLS, SAMPLE_RUNS, dtype=int)
        filled = pd.concat([filled.iloc[start : start + RUN_CELLS] for start in starts])
    return distinct_texts(filled)[0]


def cell_error(cells: pd.Series, problem: str) -> InputError:
    """Return the error for the first of `cells`, which names its column, row and value."""
    value = str(cells.iloc[0])
    shown = value if len(value) <= 60 else value[:57] + "..."
    column = "Row" if cells.name is None else f"Column {cells.name!r}, row"
    return InputError(f"{column} {cells.index[0]}: {shown!r} {problem}")
