"""A time in several columns: a date and a time of day, or year, month, day and so on."""

import re

import numpy as np
import pandas as pd

from lstm_toolkit.data.cells import MONTH_PATTERN, MOSTLY, cell_error, distinct_texts, folded, sample_texts
from lstm_toolkit.data.dates import MONTH_NAME, is_dates
from lstm_toolkit.data.time_axis import HOUR, MINUTE, SECOND
from lstm_toolkit.data.time_formats import check_filled
from lstm_toolkit.errors import InputError

PART_NAMES = {
    "year": "year|yr|yyyy|jahr|année|año|ano",
    "quarter": "quarter|qtr|q|quartal|trimestre",
    "month": "month|mnth|mon|mo|monat|mois|mes|mês",
    "week": "week|wk|isoweek|weekofyear|kw|semaine|semana",
    "day": "day|dy|dd|dayofmonth|dayofyear|doy|tag|jour|día|dia",
    "hour": "hour|hr|hh|he|hourending|hourofday|time|stunde|heure|hora",
    "minute": "minute|min|mi",
    "second": "second|sec|ss",
}
ROWS_ADVICE = "Write calendar dates, or set time_format=rows to number the rows in order."
PART_PREFIXES = {"Q": "quarter", "M": "month", "W": "week"}
# The parts that can follow a year to make a date, and those that can follow a date.
DATE_PARTS = (("month", "day"), ("day",), ("week",), ("month",), ("quarter",), ())
CLOCK_PARTS = (("clock",), ("hour", "minute", "second"), ("hour", "minute"), ("hour",), ())
CLOCK_TIME = (
    r"^(?:0 days )?([01]?[0-9]|2[0-4])[:.]([0-5][0-9])(?:[:.]([0-5][0-9](?:\.[0-9]+)?))? ?([AaPp][Mm])?"
    r"(?: ?- ?[0-9]{1,2}:[0-9]{2})?$"
)
PART_VALUE = r"^[A-Za-z]* ?([0-9]{1,4})(?:\.0)?$"  # 7, M07, Q3, Week 7


def classify_part(column: pd.Series) -> str | None:
    """Return the part of a time that `column` holds, judged by its values and its name."""
    name = re.sub(r"[\W_]", "", folded(column.name))
    part = next(
        (part for part, names in PART_NAMES.items() if re.fullmatch(f"(?:{names})(?:no|num)?", name)), None
    )
    if part is None and column.dtype.kind in "biufM":
        return None
    texts = sample_texts(column)
    if texts.empty:
        return None
    if texts.str.match(CLOCK_TIME).all() and (part or texts.str.contains(":").all()):
        return "clock"
    if texts.str.fullmatch(MONTH_NAME).all() and (part or len(texts) == 12):
        return "month"
    for prefix, prefixed_part in PART_PREFIXES.items() if "period" in name else []:
        if texts.str.fullmatch(f"{prefix}[0-9]{{1,2}}").all():
            return prefixed_part
    return part if texts.str.match("[12][0-9]{3}(?:\\.0)?$" if part == "year" else PART_VALUE).all() else None


def select_parts(available: dict[str, str], options: tuple[tuple[str, ...], ...]) -> dict[str, str]:
    """Return the columns of the first of `options` whose parts are all `available`."""
    return next(
        {part: available[part] for part in parts} for parts in options if set(parts) <= set(available)
    )


def assign_parts(frame: pd.DataFrame, names: list[str]) -> dict[str, str]:
    """Map parts to the columns that `time=` names. Unrecognized columns count from the largest unit down."""
    parts = ["date" if is_dates(frame[name]) else classify_part(frame[name]) for name in names]
    starts_with_date = "date" in parts or not {"year", "month", "quarter", "week", "day"} & set(parts[1:])
    starts_with_date &= parts[0] != "year" and ("date" in parts or parts[1] in ("clock", "hour"))
    by_position = ["date"] if starts_with_date else ["year", "month", "day"]
    if not starts_with_date and parts[1:] == [None]:  # The largest value shows how it subdivides the year.
        maximum = _parse_part(frame[names[1]]).max()
        by_position[1] = ["quarter", "month", "week", "day"][np.searchsorted([4, 13, 53], maximum)]
    unused = (part for part in [*by_position, "hour", "minute", "second"] if part not in parts)
    columns = {part or next(unused, ""): name for part, name in zip(parts, names, strict=True)}
    valid = [{"date"}, *({"year", *parts} for parts in DATE_PARTS)]
    if len(columns) < len(names) or not any(
        set(columns) == date | set(clock) for date in valid for clock in CLOCK_PARTS
    ):
        raise InputError(
            f"time={','.join(map(str, names))} does not make a time. Name a date and a time of day, or year, "
            "month, day, hour and minute, in that order."
        )
    return columns


def combine_date_parts(columns: dict[str, pd.Series]) -> pd.DatetimeIndex:
    """Return the first day of the period that a year and the parts below it name."""
    numbers = {part: _parse_part(column) for part, column in columns.items() if part in PART_NAMES}
    fields = {"year": numbers["year"], "month": numbers.get("month", 1), "day": numbers.get("day", 1)}
    day_offsets = np.zeros(len(numbers["year"]), "int64")
    if "quarter" in numbers:
        fields["month"] = 3 * numbers["quarter"] - 2
    elif "week" in numbers:
        fields["day"] = 4  # always in ISO week 1
    elif "month" not in numbers:
        fields["day"], day_offsets = 1, day_offsets + fields["day"] - 1
    dates = pd.DatetimeIndex(pd.to_datetime(fields, errors="coerce")).as_unit("us")
    if dates.hasnans:
        values = pd.concat([column[dates.isna()][:1].astype("str") for column in columns.values()])
        raise InputError(
            f"Row {values.index[0]}: {', '.join(values)} is not a date as {', '.join(columns)}. "
            "Correct it, or name the columns with time=."
        )
    if "week" in numbers:
        day_offsets = 7 * (numbers["week"] - 1) - dates.day_of_week.to_numpy()
    dates += pd.to_timedelta(day_offsets, unit="D")
    # A week belongs to the year of its Thursday.
    if "week" in numbers and (is_outside := (dates + pd.Timedelta(days=3)).year != numbers["year"]).any():
        raise cell_error(columns["week"][is_outside], f"is not an ISO week of its year. {ROWS_ADVICE}")
    if set(numbers) == {"year", "month"}:
        _check_calendar_years(columns["year"], numbers["year"], numbers["month"])
    return dates


def _check_calendar_years(column: pd.Series, years: np.ndarray, months: np.ndarray) -> None:
    """Reject consecutive months whose year changes in another month than January. Sorting would mix them."""
    is_next_month = np.diff(months) % 12 == 1
    is_fiscal = np.append(False, is_next_month & (np.diff(years) == 1) & (months[1:] > 1))
    if is_fiscal.any() and is_next_month.mean() >= MOSTLY:
        raise cell_error(
            column[is_fiscal], f"starts in month {months[is_fiscal][0]}, as a fiscal year does. {ROWS_ADVICE}"
        )


def combine_clock_parts(columns: dict[str, pd.Series]) -> np.ndarray:
    """Return the time of day as `timedelta64`. Hour 24 is the next midnight, and 930 is 09:30."""
    if "clock" in columns:
        texts, indices = distinct_texts(columns["clock"])
        check_filled(columns["clock"], indices < 0)
        fields = texts.str.extract(CLOCK_TIME)
        if fields[0].hasnans:
            raise cell_error(texts[fields[0].isna()], "is not a time of day. Write it as 14:30 or 14:30:15.")
        hours, minutes, seconds = fields[[0, 1, 2]].astype("float64").fillna(0).to_numpy().T
        hours = np.where(fields[3].isna(), hours, hours % 12 + 12 * (fields[3].str.lower() == "pm"))
        return np.round(hours * HOUR + minutes * MINUTE + seconds * SECOND).astype("m8[us]")[indices]
    hours, minutes, seconds = (
        _parse_part(columns[part]) if part in columns else 0 for part in ("hour", "minute", "second")
    )
    if np.max(hours) >= 100 and "minute" not in columns:
        hours, minutes = np.divmod(hours, 100)
    if np.any(is_invalid := (hours > 24) | (np.maximum(minutes, seconds) > 59)):
        raise cell_error(columns["hour"][is_invalid], "is not a time of day. Write it as 14:30.")
    return np.asarray(hours * HOUR + minutes * MINUTE + seconds * SECOND).astype("m8[us]")


def _parse_part(column: pd.Series) -> np.ndarray:
    texts, indices = distinct_texts(column)
    check_filled(column, indices < 0)
    months = (
        texts.str[:3].str.lower().map({name: index for index, name in enumerate(MONTH_PATTERN.split("|"), 1)})
    )
    numbers = texts.str.extract(PART_VALUE)[0].astype("float64").to_numpy()
    numbers = np.where(np.isnan(numbers), months, numbers)
    if np.isnan(numbers).any():
        raise cell_error(texts[np.isnan(numbers)], "is neither a whole number nor an English month name.")
    return numbers.astype("int64")[indices]
