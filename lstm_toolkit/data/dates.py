"""Parse dates and times written as text."""

import warnings
from contextlib import suppress
from datetime import timedelta, timezone
from itertools import accumulate

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_float_dtype, is_string_dtype
from pandas.tseries.api import guess_datetime_format

from lstm_toolkit.data.cells import MONTH_PATTERN, MOSTLY, cell_error, distinct_texts, sample_texts
from lstm_toolkit.errors import InputError

# How to rewrite the three numbers of a date with the year first, for each order of its fields.
DATE_ORDERS = {"dmy": r"\3-\2-\1", "mdy": r"\3-\1-\2", "ymd": r"\1-\2-\3"}
YEAR_LAST = r"^([0-9]{1,2})[-./]([0-9]{1,2})[-./]([0-9]{4}|[0-9]{2})\b"
WEEKDAY = r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
YEAR_FIRST = r"[0-9]{4}(?:[-/][0-9]|\.[0-9]{1,2}\.|[0-9]{4}(?:T|$)|$)"
MONTH_NAME = f"(?i:{MONTH_PATTERN})[A-Za-z]*"
# The general parser makes up what is absent and swaps day and month to fit, so it sees only these shapes.
UNAMBIGUOUS = "|".join(
    [
        rf"{MONTH_NAME}.*\b[0-9]{{4}}\b",  # March 5, 2024
        rf"\b[0-9]{{4}}\W{MONTH_NAME}",  # 2024 Mar
        rf"[0-9][- /]?{MONTH_NAME}[- /]?[0-9]{{4}}\b",  # 05Mar2024
        r"^[0-9]{4}[-./](?:0?[1-9]|1[0-2])[-./][0-9]",  # 2024/3/5 2:30 pm
        r"^[0-9]{1,2}[-/][0-9]{4}$",  # 03/2024
        r"^[0-9]{4}-?Q[1-4]$",  # 2024-Q1
    ]
)
CLOCK = r".*[0-9]:[0-9]{2}(?:[.,][0-9]+)?(?: ?[AaPp][Mm])?"
OFFSET = rf"^({CLOCK}) ?(?:Z|UTC|GMT|(?:UTC|GMT)?([-+](?:[01]?[0-9]|2[0-3])):?([0-5][0-9])?)$"
# Spellings that the general parser reads wrongly, slowly or not at all.
FORMATS = ["%b-%y", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p", "%Y年%m月%d日", "%Y年%m月", "%YM%m"]
# Rewritten, in this order, to spellings that pandas parses.
QUARTER_RULES = [
    (r"^(?:[Qq]([1-4])|([1-4])[Qq])[-/ ']?([0-9]{4}|[0-9]{2})$", r"\3Q\1\2"),
    (r"^([0-9]{4}|[0-9]{2})[-/ :]?[Qq]([1-4])$", r"\1Q\2"),
]
END_OF_DAY = "[ T]24:00(?::00)?$"
ISO_WEEK = r"^([0-9]{4})[- ]?[Ww]([0-9]{1,2})-?([1-7])?$"
# One zone for each widespread pattern of daylight saving.
ZONES = [
    *["Europe/London", "Europe/Berlin", "Europe/Athens", "America/Halifax", "America/New_York"],
    *["America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage"],
    *["Australia/Adelaide", "Australia/Sydney", "Pacific/Auckland"],
]


def as_dates(column: pd.Series, dayfirst: bool | None = None) -> pd.Series:
    """Return the column as timestamps, with NaT for empty cells and markers such as `NA`.

    `dayfirst` says how to read 01/02/2024 when no other row does. Times with UTC offsets keep their instant,
    and their local clock time too where one zone explains all the offsets; otherwise they come in UTC.
    """
    if dayfirst not in (None, True, False):
        raise InputError(f"dayfirst={dayfirst!r} is not allowed. Use dayfirst=true or dayfirst=false.")
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if is_datetime64_any_dtype(column):
        return column
    texts, positions = extract_date_texts(column)
    order, *other_orders = list_day_orders(texts, dayfirst) or ["mdy"]
    if other_orders:
        date_texts, first, second = _day_and_month(texts)
        raise cell_error(
            date_texts[first != second],
            "could be day/month or month/day, and no row tells which. Set dayfirst=true or dayfirst=false.",
        )
    times = parse_dates(texts, order)
    return pd.Series(times.array.take(positions, allow_fill=True), index=column.index, name=column.name)


def extract_date_texts(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Return `distinct_texts(column)`, without leading weekday names."""
    if is_float_dtype(column):  # pandas converts years or 20240131 to floats in a column with a gap.
        column = column.convert_dtypes()
    texts, positions = distinct_texts(column)
    return texts.str.replace(WEEKDAY, "", regex=True), positions


def parse_dates(texts: pd.Series, order: str, advice: str = "") -> pd.DatetimeIndex:
    """Parse `texts`, where `order` is a key of `DATE_ORDERS`. `advice` ends the error for other text."""
    clock_texts, offsets = _split_offsets(texts)
    clock = _parse(clock_texts, order)
    if clock.hasnans and (ends_day := clock_texts.str.contains(END_OF_DAY).to_numpy(bool)).any():
        clock = _parse(clock_texts.str.replace(END_OF_DAY, " 00:00", regex=True), order)
        clock += pd.to_timedelta(ends_day.astype(int), unit="D")
    if clock.hasnans:
        raise cell_error(
            texts[clock.isna()], f"is not a date. Write it as 2024-01-31 or 2024-01-31 14:30.{advice}"
        )
    if offsets.isna().all():
        return clock
    if offsets.hasnans:
        raise cell_error(
            texts[offsets.isna()], "has no UTC offset, though other rows do. Give one in all rows or none."
        )
    return localize_offsets(clock, offsets)


def is_dates(column: pd.Series) -> bool:
    """Tell from a sample whether the column holds dates. Plain numbers do not count, except as 20240131."""
    if is_datetime64_any_dtype(column) or isinstance(column.dtype, pd.PeriodDtype):
        return True
    texts = sample_texts(column).str.replace(WEEKDAY, "", regex=True)
    is_number = texts.str.fullmatch(r"[-+]?[0-9]*[.,]?[0-9]*") & ~texts.str.fullmatch("(?:19|20)[0-9]{6}")
    could_be = ~is_number & (texts.str.len() <= 50) & texts.str.contains("[0-9]{2}")
    if not could_be.mean() >= MOSTLY:
        return False
    clock_texts, _ = _split_offsets(texts[could_be])
    orders = DATE_ORDERS if clock_texts.str.match(YEAR_LAST).any() else ["ymd"]
    parsed_masks = accumulate((_parse(clock_texts, order).notna() for order in orders), np.logical_or)
    return any(is_date.sum() >= MOSTLY * len(texts) for is_date in parsed_masks)


def shown_day_order(column: pd.Series) -> bool | None:
    """Tell whether a column has the day before the month; None if no row shows that."""
    if not is_string_dtype(column.dtype):
        return None
    _, first, second = _day_and_month(extract_date_texts(column)[0])
    return True if (first > 12).any() else False if (second > 12).any() else None


def _day_and_month(texts: pd.Series) -> tuple[pd.Series, np.ndarray, np.ndarray]:
    """Return the texts whose year comes last, and the two numbers before it."""
    texts = texts[texts.str.match(YEAR_LAST)]
    first, second = (
        texts.str.replace(YEAR_LAST + "(?s:.*)", group, regex=True).astype("int64").to_numpy()
        for group in (r"\1", r"\2")
    )
    return texts, first, second


def list_day_orders(texts: pd.Series, dayfirst: bool | None) -> list[str]:
    """Return those of `dmy` and `mdy` that `texts` allow, or an empty list if the order has no effect."""
    texts, first, second = _day_and_month(texts)
    if (first == second).all():
        return []
    if dayfirst is None:
        if (first <= 12).all() and (second <= 12).all():
            return ["dmy", "mdy"]
        dayfirst = bool((first > 12).sum() > (second > 12).sum())
        reason = "other rows have"
    else:
        reason = f"dayfirst={str(dayfirst).lower()} puts"
    if (has_no_month := (second if dayfirst else first) > 12).any():
        raise cell_error(
            texts[has_no_month],
            f"is not a date, as {reason} the {'day' if dayfirst else 'month'} first. "
            "Write all the dates the same way.",
        )
    return ["dmy" if dayfirst else "mdy"]


def _split_offsets(texts: pd.Series) -> tuple[pd.Series, pd.TimedeltaIndex]:
    """Return the local clock times, and the UTC offset of each or NaT."""
    has_offset = texts.str.match(OFFSET).to_numpy(bool)
    minutes = np.full(len(texts), np.nan)
    if has_offset.any():
        codes, spellings = pd.factorize(texts[has_offset].str.replace(OFFSET, r"\2:\3", regex=True))
        parts = [spelling.split(":") for spelling in spellings]
        signed = [int(hours or 0) * 60 + int(hours[:1] + (rest or "0")) for hours, rest in parts]
        minutes[has_offset] = np.array(signed)[codes]
        texts = texts.str.replace(OFFSET, r"\1", regex=True)
    return texts, pd.to_timedelta(minutes, unit="min")


def _parse(texts: pd.Series, order: str) -> pd.DatetimeIndex:
    """Parse clock times, NaT where that fails. Fast formats go first; the general parser gets the rest."""
    texts = texts.reset_index(drop=True)
    if texts.str.match(YEAR_LAST).any():
        texts = texts.str.replace(YEAR_LAST, DATE_ORDERS[order], regex=True)
    for pattern, replacement in (
        QUARTER_RULES if texts.str.contains("q", case=False, regex=False).any() else []
    ):
        texts = texts.str.replace(pattern, replacement, regex=True)
    # Two-digit years run from 1969 to 2068, as in POSIX, whichever parser gets them.
    for century, year in [("19", "69|[7-9][0-9]"), ("20", "[0-9]{2}")]:
        texts = texts.str.replace(f"^({year})(-[0-9]+-|Q)", rf"{century}\1\2", regex=True)
        texts = texts.str.replace(
            rf"^([0-9]{{1,2}})\W?({MONTH_NAME})\W?({year})($| )", rf"\1-\2-{century}\3\4", regex=True
        )
    clock = np.full(len(texts), np.datetime64("NaT", "us"))

    def attempt(candidates: pd.Series, date_format: str) -> pd.Series:
        # `utc` only keeps a zone in an unusual spelling from raising an error.
        parsed = pd.to_datetime(candidates, format=date_format, errors="coerce", utc=True, cache=False)
        clock[candidates.index] = parsed.dt.tz_localize(None).to_numpy("datetime64[us]")
        return texts[np.isnat(clock)]

    with warnings.catch_warnings(action="ignore"):
        left = attempt(texts[texts.str.match(YEAR_FIRST)], "ISO8601")
        for date_format in FORMATS:
            if len(left):
                left = attempt(left[left.str.contains("[0-9]")], date_format)
        if len(weeks := left[left.str.match(ISO_WEEK)]):
            weeks = weeks.str.replace(ISO_WEEK, r"\1 \2 \3", regex=True)
            left = attempt(weeks.str.replace(" $", " 1", regex=True), "%G %V %u")
        left = left[left.str.contains(UNAMBIGUOUS)]
        if len(left) and "%b" in (guessed := guess_datetime_format(left.iloc[0]) or "").lower():
            attempt(left, guessed)
        attempt(left[np.isnat(clock[left.index])], "mixed")
    return pd.DatetimeIndex(clock)


def localize_offsets(clock: pd.DatetimeIndex, offsets: pd.TimedeltaIndex) -> pd.DatetimeIndex:
    """Find a zone that gives back the clock times, so that local midnights stay one day apart all year."""
    instants = (clock - offsets).as_unit("us").tz_localize("UTC")
    if offsets.nunique() == 1:
        return instants.tz_convert(timezone(timedelta(seconds=offsets[0].total_seconds())))
    for zone in ZONES:
        with suppress(NotImplementedError):  # Zones end with the year 9999, a common stand-in for "never".
            if (instants.tz_convert(zone).tz_localize(None) == clock).all():
                return instants.tz_convert(zone)
    return instants
