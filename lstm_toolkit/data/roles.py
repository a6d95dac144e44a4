"""Which column of a long frame plays which part: time, target, series name or covariate."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from lstm_toolkit.data.categories import canonical
from lstm_toolkit.data.cells import sample_texts
from lstm_toolkit.data.columns import choose_column, find_columns
from lstm_toolkit.data.time_formats import DATE_NAME, WEAK_DATE_NAME
from lstm_toolkit.data.time_parts import (
    CLOCK_PARTS,
    DATE_PARTS,
    assign_parts,
    classify_part,
    select_parts,
)
from lstm_toolkit.data.values import is_dates, is_numeric
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

Names = str | Sequence[str] | None
TIME_NAMES = {
    *["t", "ds", "time", "date", "step", "period", "time_period"],
    *["year", "month", "week", "day", "hour", "timestamp"],
}
# Words in the name of a column that subdivides a day, and of one that subdivides a year.
DAY_PART_WORD = re.compile("(?i)hour|time|period|interval|slot|start")
YEAR_PART_WORD = re.compile("(?i)quarter|month|week|day|period")
MAX_CATEGORIES = 100_000
# An inferred series column that gives at least this many series must give them this mean length.
MIN_CHECKED_SERIES, MIN_MEAN_SERIES_LENGTH = 20, 4


@dataclass(frozen=True)
class Roles:
    """Column names as spelled in training.

    Attributes:
        time: The name of the time column in results, and in input that has no `time_parts`.
        categories: The values of each categorical covariate.
        time_parts: If the time has several columns, the column of each part, such as `year` or `clock`.
        period_column: If the table has a column per period, the column that receives their headers.
    """

    time: str
    targets: list[str]
    series: list[str]
    past: list[str]
    future: list[str]
    static: list[str]
    categories: dict[str, list[str]]
    time_parts: dict[str, str] = field(default_factory=dict)
    period_column: str | None = None


def has_time_name(name: object) -> bool:
    return str(name).casefold() in TIME_NAMES or bool(DATE_NAME.search(str(name)))


def find_roles(
    frame: pd.DataFrame, time: Names, infer_series: bool, infer_clock: bool, **settings: Names
) -> Roles:
    """Resolve `target`, `series`, `past`, `future`, `static` and `categorical`, inferring where it can.

    With `infer_clock`, a column that holds the time of day joins an inferred date that would repeat.
    """
    named = {key: find_columns(frame, names, key) for key, names in settings.items()}
    assigned = {name for names in named.values() for name in names}
    unassigned = [name for name in frame.columns if name not in assigned]
    time_names = find_columns(frame, time, "time")
    infer_series &= settings["series"] is None

    def list_series_candidates(time_columns: list[str], excluded: list[str]) -> list[str]:
        names = [name for name in frame.columns if name in unassigned or name in named["static"]]
        names = [name for name in names if name not in time_columns + excluded]
        if not infer_series or (not named["target"] and len(names) == 1):
            return []
        return _list_series_columns(frame, time_columns, names)

    if time_names:
        parts = assign_parts(frame, time_names) if len(time_names) > 1 else {"date": time_names[0]}
    else:
        available = {part: name for name in reversed(unassigned) if (part := classify_part(frame[name]))}
        parts = _infer_date_columns(frame, unassigned, available)
        date_columns = list(parts.values())
        clock_parts = select_parts(available, CLOCK_PARTS) if infer_clock else {}
        clock_columns = [name for name in clock_parts.values() if name not in date_columns]
        if clock_columns and ("day" in parts or is_dates(frame[date_columns[0]])):
            keys = date_columns + named["series"]
            adds_times = frame.duplicated(keys + clock_columns).sum() < frame.duplicated(keys).sum()
            if adds_times and not list_series_candidates(date_columns, clock_columns):
                parts |= clock_parts
        if len(parts) > 1:
            logger.info("Using the columns %s for time.", ", ".join(map(repr, parts.values())))
    time_columns = list(parts.values())
    unassigned = [name for name in unassigned if name not in time_columns]
    if candidates := list_series_candidates(time_columns, []):
        named["series"] = [choose_column(frame, None, "series", candidates)]
        _check_inferred_series(frame, time_columns, named["series"][0])
    if not named["target"]:
        numeric = [name for name in unassigned if name not in named["series"] and is_numeric(frame[name])]
        named["target"] = [choose_column(frame, None, "target", numeric)]
    _check_distinct({"time": time_columns, **named})
    categories = {}
    for name in named["past"] + named["future"] + named["static"]:
        column = frame[name]
        is_label = name in named["categorical"] + named["series"] or column.dtype.name in ("category", "bool")
        if is_label or not is_numeric(column):
            categories[name] = sorted(canonical(column.drop_duplicates()).dropna().unique())
            if len(categories[name]) > MAX_CATEGORIES:
                raise InputError(f"Column {name!r} has over {MAX_CATEGORIES:,} categories. Leave it out.")
    time_name = parts.get("date", "time" if "date" in frame.columns else "date")
    columns = (named[key] for key in ("target", "series", "past", "future", "static"))
    targets, series, past, future, static = columns
    return Roles(
        time_name, targets, series, past, future, static, categories, parts if len(parts) > 1 else {}
    )


def _infer_date_columns(
    frame: pd.DataFrame, unassigned: list[str], available: dict[str, str]
) -> dict[str, str]:
    """Return the only column of dates, a year and its parts, or the only column with a time's name."""
    date_columns = [name for name in unassigned if is_dates(frame[name])]
    # A constant date, such as that of the export, is the time only if no other column is.
    has_clock = bool({"clock", "hour"} & set(available))
    candidates = [name for name in date_columns if len(frame[name].drop_duplicates()) > 1]
    candidates = candidates or (date_columns if has_clock or len(frame) == 1 else [])
    has_repeating_year = not candidates and "year" in available and not frame[available["year"]].is_unique
    if has_repeating_year and (parts := select_parts(available, DATE_PARTS)):
        return {"year": available["year"], **parts}
    named = [name for name in unassigned if has_time_name(name)]
    candidates = candidates or [name for name in named if is_numeric(frame[name])] or date_columns
    # The parser reports other text under such a name, with its cell and `time_format`.
    candidates = candidates or [name for name in unassigned if WEAK_DATE_NAME.fullmatch(str(name))] or named
    return {"date": choose_column(frame, None, "time", candidates)}


def _list_series_columns(frame: pd.DataFrame, time_columns: list[str], names: list[str]) -> list[str]:
    """Where most times repeat, return the columns that alone distinguish the rows of a time."""
    if not names or frame.duplicated(time_columns, keep=False).mean() <= 0.5:
        return []
    # Every value of a measurement may differ too, so a candidate's values must repeat.
    repeating = [name for name in names if frame[name].nunique() * 2 <= len(frame)]
    return [name for name in repeating if not frame.duplicated([name, *time_columns]).any()]


def _check_inferred_series(frame: pd.DataFrame, time_columns: list[str], name: str) -> None:
    """Reject an inferred series column that is more likely a part of the time."""
    time_column, series_count = frame[time_columns[-1]], frame[name].nunique()
    part, time_part = classify_part(frame[name]), classify_part(time_column)
    if time_part == "year":
        parts, word = ["quarter", "month", "week", "day"], YEAR_PART_WORD
    else:
        parts, word = ["clock", "hour"], DAY_PART_WORD
    is_numbered = (
        sample_texts(frame[name]).str.contains("[0-9]" if word.search(str(name)) else "[0-9]:[0-5]").all()
    )
    is_time_part = (part in parts or is_numbered) and (time_part in ("year", "day") or is_dates(time_column))
    mean_length = len(frame) / series_count
    if is_time_part or (series_count >= MIN_CHECKED_SERIES and mean_length < MIN_MEAN_SERIES_LENGTH):
        raise InputError(
            f"The times repeat, and column {name!r} would split them into {series_count:,} series of "
            f"{mean_length:.0f} steps. Set time={','.join(map(str, [*time_columns, name]))} if it is part of "
            f"the time, or series={name} if it names series."
        )


def _check_distinct(named: dict[str, list[str]]) -> None:
    # A target may also be a past covariate, which lets the other targets see it; a series name may be static.
    allowed = [{"target", "past"}, {"series", "static"}]
    covariates = named["past"] + named["future"] + named["static"]
    for name in (name for names in named.values() for name in names):
        keys = [key for key, names in named.items() if name in names and key != "categorical"]
        if len(keys) > 1 and set(keys) not in allowed:
            raise InputError(f"Column {name!r} is named in both {keys[0]}= and {keys[1]}=. Keep one of them.")
        if name in named["categorical"] and name not in covariates:
            raise InputError(f"categorical= names {name!r}, which is not in past=, future= or static=.")
