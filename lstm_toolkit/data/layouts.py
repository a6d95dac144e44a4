"""Reshape a table to the long layout: index levels become columns, and a column per period becomes rows."""

import logging

import pandas as pd

from lstm_toolkit.data.cells import folded
from lstm_toolkit.data.dates import MONTH_NAME, is_dates
from lstm_toolkit.data.roles import has_time_name
from lstm_toolkit.data.time_parts import CLOCK_TIME
from lstm_toolkit.data.values import is_numeric
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

# Headers that name periods, by what they hold. The group is the value: `X1980` and `d_7` are 1980 and 7.
PERIOD_HEADERS = {
    "year": r"^(?:X|Y|YR|FY)? ?((?:1[5-9]|2[01])[0-9]{2})(?:\.0| \[YR[0-9]{4}\])?$",
    "step": r"^(?i:[dtvw]|day|week|month|period|step)[_ ]?([0-9]+)$",
    "month": f"^({MONTH_NAME})$",
    "clock": r"^([0-9]{1,2}:[0-9]{2}(?::00)?)$",
}
MIN_PERIOD_COLUMNS = 4


def has_column(frame: pd.DataFrame, name: str) -> bool:
    return name in frame.columns or folded(name) in map(folded, frame.columns)


def move_index_to_columns(frame: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Return `frame` with the index levels that hold times or series names as columns.

    An unnamed level of dates is called `time`, as is the last level if none has dates. Others are `series`.
    """
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise InputError(f"Expected a pandas DataFrame with a row per time, not {type(frame).__name__}.")
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    if frame.empty:
        raise InputError("The frame has no rows.")
    index, names = frame.index, list(frame.index.names)
    if None in names and not (index.nlevels == 1 and index.dtype.kind in "iuf"):
        has_dates = [is_dates(pd.Series(index.get_level_values(level))) for level in range(index.nlevels)]
        has_time_column = any(has_time_name(name) or is_dates(frame[name]) for name in frame.columns)
        if any(has_dates) and (isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) or not has_time_column):
            time_level = has_dates.index(True)
        elif index.nlevels > 1 and not has_time_column:
            time_level = index.nlevels - 1
        else:
            return frame
        if names[time_level] is None:
            names[time_level] = "time"
        series_names = (f"series {count}" if count > 1 else "series" for count in range(1, len(names) + 1))
        names = [next(series_names) if name is None else name for name in names]
    # "row" is the table reader's name for row numbers.
    if set(names) & {None, "row", *frame.columns}:
        return frame
    return frame.set_axis(index.set_names(names)).reset_index()


def find_period_columns(frame: pd.DataFrame, min_count: int = MIN_PERIOD_COLUMNS) -> tuple[str, pd.Series]:
    """Return the type of period that most headers name, and the period of each such column."""
    headers = pd.Series(frame.columns.astype("str").str.strip(), index=frame.columns)
    periods = {kind: headers.str.extract(pattern)[0].dropna() for kind, pattern in PERIOD_HEADERS.items()}
    with_digits = headers[headers.str.contains("[0-9]{2}") & ~headers.str.match(CLOCK_TIME)]
    periods["date"] = with_digits if len(with_digits) and is_dates(with_digits) else headers[:0]
    kind = max(periods, key=lambda kind: len(periods[kind]))
    if kind == "step" and headers.index[0] in periods[kind].index and not is_numeric(frame.iloc[:, 0]):
        periods[kind] = periods[kind].iloc[1:]  # R also numbers the column of series names: V1, V2...
    return kind, periods[kind] if len(periods[kind]) >= min_count else headers[:0]


def melt_periods(frame: pd.DataFrame, periods: pd.Series, period_name: str, value_name: str) -> pd.DataFrame:
    """Return a row for each cell of the columns in `periods`. The index keeps the row numbers of `frame`."""
    labels = [name for name in frame.columns if name not in periods.index]
    if not labels and len(frame) > 1:
        frame, labels = frame.assign(series=range(1, len(frame) + 1)), ["series"]
    long_frame = frame.melt(labels, list(periods.index), period_name, value_name, ignore_index=False)
    long_frame[period_name] = periods.array.repeat(len(frame))
    long_frame.attrs = frame.attrs
    return long_frame


def drop_empty_series(frame: pd.DataFrame, periods: pd.Series) -> pd.DataFrame:
    """Remove the rows that have no value in any period, such as footnotes. Each row is one series."""
    is_empty = frame[periods.index].isna().all(axis=1).to_numpy()
    if is_empty.all() or not is_empty.any():
        return frame
    row_numbers = ", ".join(map(str, frame.index[is_empty][:10]))
    logger.info("Leaving out %d rows that are empty in every period: %s.", is_empty.sum(), row_numbers)
    return frame[~is_empty]


def find_key_columns(frame: pd.DataFrame, labels: list[str]) -> list[str] | None:
    """Return the first of `labels` that together distinguish the rows of a table with a column per period."""
    keys: list[str] = []
    repeat_count = len(frame) - 1
    for name in labels:
        if (count := frame.duplicated([*keys, name]).sum()) < repeat_count:
            keys, repeat_count = [*keys, name], count
    return keys or None
