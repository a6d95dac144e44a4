"""Missing values that are written as ordinary values: `na_values`, and sentinels such as -999."""

import re

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype, is_string_dtype

from lstm_toolkit.data.cells import cell_error
from lstm_toolkit.data.schema import MissingValues

_NINES = re.compile(r"-9+(\.9+)?|9{3,}(\.9+)?")
# -100 is excluded, because it is the lower bound of a change in percent.
_ROUND_NEGATIVE = re.compile(r"-[2-9]00|-[1-9]0{3,}|-3276[78]")
_MIN_DISTINCT_COUNT = 10


def mask_missing_values(frame: pd.DataFrame, na_values: MissingValues | None) -> pd.DataFrame:
    """Return `frame` with the cells that equal one of `na_values` missing. -200 also matches `-200,0`."""
    markers = [] if na_values is None else np.atleast_1d(np.array(na_values, object)).tolist()
    if not markers:
        return frame
    texts = _normalize_markers(pd.Series(markers, dtype=object))
    numbers = pd.to_numeric(texts, errors="coerce").dropna().to_numpy("float64")
    frame = frame.copy(deep=False)
    for index, (_, column) in enumerate(frame.items()):
        if is_numeric_dtype(column) and not is_bool_dtype(column):
            is_missing = column.isin(numbers.astype("float32") if column.dtype == "float32" else numbers)
        elif is_string_dtype(column.dtype) or column.dtype == "category":
            codes, values = pd.factorize(column.astype("str"))
            is_missing = np.append(_normalize_markers(pd.Series(values)).isin(texts), False)[codes]
        else:
            continue
        if is_missing.any():
            # A nullable dtype keeps integer labels and ids from becoming floats.
            nullable = column.convert_dtypes() if column.dtype.kind in "iu" else column
            frame.isetitem(index, nullable.mask(is_missing))
    return frame


def _normalize_markers(values: pd.Series) -> pd.Series:
    """Strip and case-fold, and write numbers with a decimal point and without trailing zeros."""
    texts = values.astype("str").str.strip().str.lower().str.replace("−", "-")
    texts = texts.str.replace(r"^(-?[0-9]+),([0-9]{1,2}|[0-9]{4,})$", r"\1.\2", regex=True)
    return texts.str.replace(r"^(-?[0-9]+)(?:\.0*|(\.[0-9]*[1-9])0*)$", r"\1\2", regex=True)


def check_sentinels(numbers: np.ndarray, column: pd.Series) -> None:
    """Raise `InputError` if the minimum or maximum is a conventional sentinel, far from other values.

    Zeros never match. A capped value is not isolated, because other values come close to the cap.
    """
    for reduce in (np.fmin.reduce, np.fmax.reduce):
        extreme = reduce(numbers, initial=np.nan)
        text = f"{extreme:.7g}"
        if _NINES.fullmatch(text):
            min_count = 1 if extreme <= -999 else 2
        elif _ROUND_NEGATIVE.fullmatch(text):
            min_count = 3
        else:
            continue
        is_extreme = numbers == extreme
        others = numbers[~is_extreme & ~np.isnan(numbers)]
        if is_extreme.sum() >= min_count and _is_isolated(extreme, others):
            raise cell_error(
                column[is_extreme],
                f"looks like a marker of missing values: it is in {is_extreme.sum():,} of {len(numbers):,} "
                f"rows, and the other values are from {others.min():g} to {others.max():g}. "
                f"Set na_values={text} if it is one, or 'na_values=[]' if it is a measurement.",
            )


def _is_isolated(extreme: float, others: np.ndarray) -> bool:
    distinct = pd.unique(others)
    if len(distinct) < _MIN_DISTINCT_COUNT:
        return False
    # Its digits are no evidence where most values end alike, as prices end in 99 and transfers in 00.
    ending = f"{abs(extreme):.7g}"[-2:]
    if np.mean([f"{value:.7g}".endswith(ending) for value in distinct[:1000]]) > 0.5:
        return False
    low, high = others.min(), others.max()
    if extreme > high:
        return extreme > 0 and extreme - high > high - low
    # In signed data the next values have the same sign, and the gap must exceed the spread of the tail.
    return extreme < 0 and (low >= 0 or low - extreme > 2 * (np.median(others) - low))
