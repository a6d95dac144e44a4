"""Parse a time column. Where several formats apply, select the one that gives a regular axis."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from lstm_toolkit.data.cells import cell_error
from lstm_toolkit.data.dates import (
    DATE_ORDERS,
    MONTH_NAME,
    YEAR_LAST,
    as_dates,
    extract_date_texts,
    is_dates,
    list_day_orders,
    localize_offsets,
    parse_dates,
)
from lstm_toolkit.data.frequency import infer_axis
from lstm_toolkit.data.time_axis import DAY, MONTH_END, SECOND
from lstm_toolkit.data.values import as_numbers, is_numeric
from lstm_toolkit.errors import InputError

DATE_NAME = re.compile(
    r"(?i)(?<![a-z])(?:date|datetime|datum|fecha|timestamp)(?![a-z])|^(?:ds|day|week|month)$"
)
# Names that suggest dates too, but only make a column the time if no other column has a time's name.
WEAK_DATE_NAME = re.compile(r"(?i)ts|epoch|unix_?(?:time)?|quarter|yyyy[a-z]+|year_?(?:month|week)")
UNIX_SCALES = {"unix_s": 1, "unix_ms": 10**3, "unix_us": 10**6, "unix_ns": 10**9}
NUMBER_FORMATS = ("excel", "decimal_year", *UNIX_SCALES)
FORMAT_NAMES = (*DATE_ORDERS, "ydm", "fiscal_year", *NUMBER_FORMATS, "steps", "rows")
# The values for which a format is inferred: the years 1980 to 2070, and 1990 to 2100 (from 1973 by name).
EXCEL_RANGE, UNIX_RANGE = (29_221, 62_094), (631_152_000, 4_102_444_800)
PATTERNS_BY_DIGIT_COUNT = {7: "%Y%j", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
FIELD_PAIRS = (("%G", "%V"), ("%m", "%y"), ("%y", "%m"), ("%b", "%y"), ("%y", "%b"))
YEAR_SPAN = r"^(?:FY ?)?([0-9]{4})(?:[-/–](?:[0-9]{2})?([0-9]{2}))?$"  # FY2019, 2019-20
POSIX_FIRST_YEAR, LAST_RECENT_YEAR = 1969, 2040
# A format is plausible if its axis has this density, and this fraction of the best format's density.
MIN_DENSITY, MIN_RELATIVE_DENSITY = 0.6, 0.8
SHORT_DATE = r"[0-9]{2}[-./][0-9]{1,2}[-./][0-9]{2}\b"
ADVICE = " Or set time_format= to a strptime pattern, or to rows to number the rows in order."


@dataclass(frozen=True)
class TimeFormat:
    """How a column writes its times. Typed and ISO 8601 dates are accepted in addition.

    Attributes:
        name: One of `FORMAT_NAMES`, a strptime pattern, or None if the times read so far needed no decision.
        first_year: Two-digit years lie in the hundred years from this one. None until it is inferred.
    """

    name: str | None = None
    first_year: int | None = None

    def __post_init__(self) -> None:
        if self.name is not None and self.name not in FORMAT_NAMES and "%" not in self.name:
            raise InputError(
                f"time_format={self.name} is not known. Use a strptime pattern such as %d.%m.%Y, or one of "
                f"{', '.join(FORMAT_NAMES)}."
            )


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A format, and the distinct values of a column as it parses them."""

    time_format: TimeFormat
    times: pd.Index
    is_default: bool = False  # the conventional format, which needs no regular axis


def parse_times(
    column: pd.Series, known: TimeFormat, dayfirst: bool | None, expects_dates: bool, has_clock: bool
) -> tuple[pd.Index, TimeFormat]:
    """Return integers or timestamps, and `known` completed by what was inferred.

    `has_clock` means that another column holds the time of day, so the dates cannot be months apart.
    """
    if is_datetime64_any_dtype(column) or isinstance(column.dtype, pd.PeriodDtype):
        times = pd.DatetimeIndex(as_dates(column))
        check_filled(column, times.isna())
        return times.as_unit("us"), known
    if known.name and "%" in known.name:
        texts, indices = extract_date_texts(column)
        check_filled(column, indices < 0)
        times = _parse_pattern(texts, known.name)
        if not times.hasnans:
            candidate = _assign_century(texts, times, known)
            return candidate.times.take(indices), candidate.time_format
        if times.notna().any() or not texts.str.match("[0-9]{4}-[0-9]{2}-[0-9]{2}").all():
            raise cell_error(texts[times.isna()], f"does not match time_format={known.name}.")
    if (known.name == "steps" or not is_dates(column)) and is_numeric(column):
        return _parse_numbers(column, known, expects_dates or known.name is not None)
    texts, indices = extract_date_texts(column)
    candidate = _select_text_format(texts, known, dayfirst, has_clock)
    check_filled(column, indices < 0)
    return candidate.times.take(indices), candidate.time_format


def localize_times(times: pd.DatetimeIndex, series: np.ndarray, zone: str | None) -> pd.DatetimeIndex:
    """Convert `times` to `zone`, or localize naive times. The result's zone has a name that runs store."""
    if zone is None and times.tz is None:
        return times
    if zone is None and type(times.tz).__module__.startswith("dateutil"):
        clock = times.tz_localize(None)
        zone = getattr(times.tz, "key", None) or str(
            localize_offsets(clock, clock - times.tz_convert(None)).tz
        )
    zone = (zone or str(times.tz)).removeprefix("dateutil/")
    try:
        pd.Timestamp(0, tz=zone)
    except KeyError, ValueError, TypeError:
        raise InputError(
            f"The time zone {zone} is not known. Name one, as in timezone=Europe/Berlin."
        ) from None
    if times.tz is not None:
        return times.tz_convert(zone)
    # When the clocks go back an hour occurs twice, first in summer time.
    is_first = ~pd.DataFrame({"series": series, "time": times}).duplicated().to_numpy()
    return times.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")


def check_filled(column: pd.Series, is_empty: np.ndarray) -> None:
    if is_empty.any():
        raise InputError(
            f"Column {column.name!r}, row {column.index[is_empty.argmax()]}: the time is empty. "
            "Fill it in, or remove the row."
        )


def _select_text_format(
    texts: pd.Series, known: TimeFormat, dayfirst: bool | None, has_clock: bool
) -> _Candidate:
    if known.name == "fiscal_year" or (known.name is None and _has_fiscal_years(texts)):
        years = texts.str.replace(YEAR_SPAN, r"\1", regex=True)
        return _Candidate(replace(known, name="fiscal_year"), parse_dates(years, "ymd", ADVICE))
    if known.name == "ydm":
        texts = texts.str.replace("^([0-9]{4})-([0-9]{2})-([0-9]{2})", r"\1-\3-\2", regex=True)
    elif known.name in DATE_ORDERS and (dayfirst is None or known.name == "ymd"):
        return _assign_century(texts, parse_dates(texts, known.name, ADVICE), known)

    def create_candidate(name: str | None, times: pd.DatetimeIndex) -> _Candidate:
        return _assign_century(texts, times, replace(known, name=known.name or name))

    is_unknown, candidates, error = known.name is None and len(texts) > 0, [], None
    try:
        orders: list[str | None] = [*list_day_orders(texts, dayfirst)]
        for order in orders or [None]:
            candidate = create_candidate(order, parse_dates(texts, order or "mdy", ADVICE))
            candidates.append(replace(candidate, is_default=len(orders) < 2))
    except InputError as parse_error:
        error = parse_error
    may_start_with_year = known == TimeFormat() and dayfirst is None and _match_all(texts, SHORT_DATE)
    if may_start_with_year and not (len(candidates) == 1 and _fills_consecutive_days(candidates[0].times)):
        with suppress(InputError):
            candidates.append(create_candidate("ymd", parse_dates(texts, "ymd")))
    if is_unknown and error:
        candidates += _propose_field_pairs(texts, known)
    if is_unknown:
        _check_has_year(texts)
    if has_clock and len(candidates) > 1:
        gaps = [np.diff(np.sort(candidate.times.asi8)).min(initial=10**18) for candidate in candidates]
        candidates = list(compress(candidates, np.less_equal(gaps, DAY))) or candidates
    selected = _select_candidate(texts, candidates, error)
    if is_unknown and selected.time_format.name in ("dmy", "mdy"):
        _check_not_half_converted(texts, selected)
    return selected


def _propose_field_pairs(texts: pd.Series, known: TimeFormat) -> Iterator[_Candidate]:
    """Yield formats for values such as `03/24`, `24-Mar` and `2024-13`.

    They must follow the row order and span several years and months, unlike a day and month without a year.
    """
    match = re.fullmatch(r"\w{1,9}([-./ '])\w{1,9}", texts.iloc[0])
    for pattern in map(match[1].join, FIELD_PAIRS) if match else []:
        if (times := _parse_pattern(texts, pattern)).hasnans:
            continue
        candidate = _assign_century(texts, times, replace(known, name=pattern))
        is_sorted = candidate.times.is_monotonic_increasing or candidate.times.is_monotonic_decreasing
        if is_sorted and times.month.nunique() > 1 and (times.year.nunique() > 1 or "%G" in pattern):
            yield candidate


def _parse_numbers(column: pd.Series, known: TimeFormat, expects_dates: bool) -> tuple[pd.Index, TimeFormat]:
    numbers = column if column.dtype.kind in "iu" else as_numbers(column)
    check_filled(column, numbers.isna().to_numpy())
    is_fractional = (numbers % 1 > 0).to_numpy(bool)
    names = [known.name] if known.name in NUMBER_FORMATS else []
    if not names and known.name != "steps":
        has_date_name = DATE_NAME.search(str(column.name)) or WEAK_DATE_NAME.fullmatch(str(column.name))
        names = list(_propose_number_formats(numbers, expects_dates or bool(has_date_name)))
    if names:
        indices, values = pd.factorize(numbers)
        parsed = {name: _convert_numbers(values, name) for name in names}
        if known.name in NUMBER_FORMATS and (is_invalid := parsed[known.name].isna()[indices]).any():
            raise cell_error(column[is_invalid], f"is out of range for time_format={known.name}.")
        candidates = [
            _Candidate(replace(known, name=name), times, is_default=name in NUMBER_FORMATS or len(names) == 1)
            for name, times in parsed.items()
            if not times.hasnans
        ]
        if candidates:
            selected = _select_candidate(column, candidates, None)
            return selected.times.take(indices), selected.time_format
    if is_fractional.any():
        raise cell_error(column[is_fractional], f"is neither a date nor a whole number of steps.{ADVICE}")
    if expects_dates and known.name != "steps":
        raise cell_error(column, "is no date, unlike the times in training or in time_format=.")
    return pd.Index(numbers.astype("int64")), replace(known, name="steps")


def _propose_number_formats(numbers: pd.Series, expects_dates: bool) -> Iterator[str]:
    """Yield the formats that the range of `numbers` suggests. A plain counter needs `expects_dates`."""
    low, high = numbers.min(), numbers.max()
    if expects_dates and EXCEL_RANGE[0] <= low <= high <= EXCEL_RANGE[1]:
        yield "excel"
    is_called_time = expects_dates or str(numbers.name).casefold() == "time"
    for name, scale in UNIX_SCALES.items():
        in_range = (10**8 if expects_dates else UNIX_RANGE[0]) * scale <= low <= high <= UNIX_RANGE[1] * scale
        if in_range and (is_called_time or high - low >= 2 * scale * numbers.nunique()):
            yield name
    if (numbers % 1 > 0).any():
        if 1000 <= low <= high < 2200 and (np.abs(numbers * 12 - np.round(numbers * 12)) < 0.1).all():
            yield "decimal_year"
        return
    digit_count = len(str(int(high)))
    scale = 10 ** max(digit_count - 4, 0)
    if digit_count == 4 and low // 100 < high // 100 and set(numbers.unique() % 100) == set(range(1, 13)):
        yield "%y%m"
    if digit_count < 5 or low < 0:
        return
    if expects_dates and digit_count in (7, 8) and (numbers % 10_000).between(1900, 2100).all():
        yield from ("%d%m%Y", "%m%d%Y")
    years, parts = np.divmod(numbers.astype("int64"), scale)
    has_years, crosses_years = 1800 <= low // scale <= high // scale < 2200, low // scale < high // scale
    if (
        has_years
        and digit_count in PATTERNS_BY_DIGIT_COUNT
        and (expects_dates or crosses_years or digit_count > 7)
    ):
        yield PATTERNS_BY_DIGIT_COUNT[digit_count]
    elif has_years and digit_count < 7 and parts.min() >= 1 and parts.max() <= 53:
        if crosses_years and parts.max() <= 4:
            yield "%Y%q"
        if digit_count == 6 and (expects_dates or crosses_years or parts.max() == 12):
            yield "%Y%m" if parts.max() <= 12 else "%G%V"
    if (
        digit_count == 6
        and expects_dates
        and (not has_years or parts.groupby(years).max().median() in (30, 31))
    ):
        yield "%y%m%d"


def _convert_numbers(values: pd.Index, name: str) -> pd.DatetimeIndex:
    """Return the time of each value, or NaT. Unix times are naive UTC."""
    if "%" in name:
        return _parse_pattern(pd.Series(values.astype("int64").astype("str")), name)
    numbers = values.to_numpy("float64")
    if name == "decimal_year":
        return pd.DatetimeIndex(
            np.round((numbers - 1970) * 12).astype("datetime64[M]").astype("datetime64[us]")
        )
    seconds = np.round((numbers - 25_569) * 86_400) if name == "excel" else numbers / UNIX_SCALES[name]
    seconds[np.abs(seconds) > 6e10] = np.nan
    return pd.DatetimeIndex(np.round(seconds * SECOND).astype("datetime64[us]"))


def _parse_pattern(texts: pd.Series, pattern: str) -> pd.DatetimeIndex:
    """Parse with a strptime pattern; NaT where that fails. Weeks start on Monday, and `%Y%q` is a quarter."""
    if pattern == "%Y%q":
        first_months = {"1": "01", "2": "04", "3": "07", "4": "10"}
        texts, pattern = texts.str[:4] + texts.str[4:].str.lstrip("0").map(first_months).astype("str"), "%Y%m"
    elif re.search("%[VUW]", pattern) and not re.search("%[uwaA]", pattern):
        texts, pattern = texts + " 1", pattern + " %u"
    elif re.fullmatch("(?:%[YymdHMS])+", pattern):  # A number has lost its leading zero.
        texts = texts.str.zfill(len(pattern) + 2 * pattern.count("Y"))
    try:
        times = pd.to_datetime(texts, format=pattern, errors="coerce", utc=bool(re.search("%[zZ]", pattern)))
    except (ValueError, re.error) as error:
        raise InputError(f"time_format={pattern} is not a valid strptime pattern: {error}") from error
    return pd.DatetimeIndex(times).as_unit("us")


def _assign_century(texts: pd.Series, times: pd.DatetimeIndex, time_format: TimeFormat) -> _Candidate:
    """Move two-digit years, which parse as 1969 to 2068, into one unbroken span that is not far ahead."""
    has_short_years = "%y" in (time_format.name or "") or _match_all(
        texts, r"(?:\W|[A-Za-z]|[0-9]{1,2}(?:\D|$))*$"
    )
    if not has_short_years or "%Y" in (time_format.name or ""):
        return _Candidate(time_format, times)
    first_year = time_format.first_year
    if first_year is None:
        years = np.unique(times.year)
        gaps = np.diff(years, prepend=years[-1] - 100)
        start = int(years[gaps.argmax()])
        is_posix = gaps.argmax() == 0 and start <= LAST_RECENT_YEAR
        first_year = POSIX_FIRST_YEAR if is_posix else 1900 + start % 100
    shifted = times.where(times.year < first_year + 100, times - pd.DateOffset(years=100))
    return _Candidate(replace(time_format, first_year=first_year), shifted)


def _select_candidate(cells: pd.Series, candidates: list[_Candidate], error: InputError | None) -> _Candidate:
    """Return the only candidate with a dense axis, or else the conventional one. `error` is that one's."""
    if len(candidates) == 1 and candidates[0].is_default:
        return candidates[0]
    scores = {candidate: _score_times(candidate.times) for candidate in candidates}
    threshold = max([MIN_DENSITY, *(MIN_RELATIVE_DENSITY * density for density, _ in scores.values())])
    plausible = [candidate for candidate in candidates if scores[candidate][0] >= threshold]
    # Between year-first and year-last formats, the better aligned axis wins: with year and day exchanged,
    # the days of 2024 are the 24th of each month, and January 1 of 2005 to 2024 is 20 days of 2001.
    is_year_first = {candidate: candidate.time_format.name == "ymd" for candidate in plausible}
    best_alignment = max([0, *(scores[candidate][1] for candidate in plausible)])
    aligned = {is_year_first[candidate] for candidate in plausible if scores[candidate][1] == best_alignment}
    if aligned or error:
        plausible = [candidate for candidate in plausible if is_year_first[candidate] in aligned]
    selected = plausible or [candidate for candidate in candidates if candidate.is_default]
    if selected and all(candidate.times.equals(selected[0].times) for candidate in selected):
        return selected[0]
    if error and not selected:
        raise error
    options = " or ".join(
        f"time_format={option.time_format.name or 'dmy'} ({option.times.min()} to {option.times.max()})"
        for option in selected or candidates
    )
    reason = "several give" if selected else "none gives"
    advice = " dayfirst=true is the same as dmy, and dayfirst=false as mdy." if "mdy" in options else ""
    raise cell_error(
        cells, f"has several possible formats, and {reason} a regular axis. Set {options}.{advice}"
    )


def _score_times(times: pd.Index) -> tuple[float, int]:
    """Return the density of the axis, and its alignment: 1 on month boundaries, -1 mid-month, else 0."""
    times = times.unique().sort_values()
    fit = infer_axis(times, np.zeros(len(times), int))
    if not fit.is_regular and not times.is_normalized:
        return _score_times(times.normalize())
    if not fit.axis.is_monthly:
        return fit.density, 0
    return fit.density, 1 if fit.axis.slots[0] in (0, MONTH_END) else -1


def _has_fiscal_years(texts: pd.Series) -> bool:
    """Return whether each text is a year such as `FY2019`, or a span into the next year such as `2019-20`."""
    if len(texts) < 2 or not _match_all(texts, YEAR_SPAN):
        return False
    first, second = texts.str.extract(YEAR_SPAN).astype("float64").to_numpy().T
    return bool((np.isnan(second) | ((first + 1) % 100 == second)).all())


def _fills_consecutive_days(times: pd.Index) -> bool:
    """Return whether there are several times on nearly every day of a month or more, which is decisive."""
    days = pd.unique(times.asi8 // DAY)
    return bool(len(times) / 2 >= len(days) >= max(0.9 * np.ptp(days), 28))


def _check_has_year(texts: pd.Series) -> None:
    """Reject values such as `Jan-01`, `Jan-02`, in which the second field may be a day or a year."""
    if _match_all(texts, rf"(?:{MONTH_NAME}|0?[1-9]|1[0-2])[-./ ](?:0?[1-9]|[12][0-9]|3[01])$"):
        increments = np.abs(np.diff(texts.str.extract("([0-9]+)$")[0].astype(int)))
        if increments.size and np.mean(increments == 1) > 0.5:
            raise cell_error(
                texts,
                "may lack its year, as the last number counts up from row to row. Add the year, set "
                "time_format=rows to number the rows in order, or give a pattern such as time_format=%b-%y.",
            )


def _check_not_half_converted(texts: pd.Series, candidate: _Candidate) -> None:
    """A spreadsheet in another locale converts only days 1 to 12, and swaps their day and month."""
    is_text, times = texts.str.match(YEAR_LAST).to_numpy(bool), candidate.times
    is_sorted = times.is_monotonic_increasing or times.is_monotonic_decreasing
    if not is_text.all() and not is_sorted and np.array_equal(is_text, times.day > 12):
        raise cell_error(
            texts[~is_text & (times.day != times.month)]
            if (times.day != times.month)[~is_text].any()
            else texts,
            f"may have its day and month swapped by a spreadsheet, which left {texts[is_text].iloc[0]!r} as "
            f"text. Set time_format=ydm to swap them back, or time_format={candidate.time_format.name} to "
            "read them as they are.",
        )


def _match_all(texts: pd.Series, pattern: str) -> bool:
    """The first text is tested alone, which avoids a pass over most columns."""
    return len(texts) > 0 and bool(texts[:1].str.match(pattern).all() and texts.str.match(pattern).all())
