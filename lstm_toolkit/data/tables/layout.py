"""Infer from the first rows of a text file or sheet where its data starts, and what its columns are."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass

from lstm_toolkit.data.cells import MISSING_MARKERS, MONTH_PATTERN, MOSTLY, folded
from lstm_toolkit.data.tables.first_row import NUMBER_OR_DATE, FirstRow
from lstm_toolkit.data.tables.headers import MAX_TITLE_ROWS, Row, column_names, find_header, reach, text_of
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

_MAX_HEADER_ROWS, _MAX_COLUMNS_TYPED = 4, 100
# Columns of these names hold text, even if it resembles numbers.
_TEXT_NAMES = {"text", "sentence", "source", "src", "input", "question", "review", "comment", "message"}
# Both patterns are also valid in Arrow's RE2.
NUMERIC_CELL = re.compile(
    NUMBER_OR_DATE.pattern + rf"|(?i:(?:\d\d?\W*)?(?:{MONTH_PATTERN})[a-z]*\W*\d"
    r"|\d{4}\W?[qmw]\d|q\d\W\d\d|\d+[-/.年]\d+[-/.月]\d).{0,30}"
)
TOTAL_LABEL = re.compile(
    r"(?i:(?:\S+ )?(?:(?:sub-?)?total[es]?|totaal|sum|summ[ae]|suma|gesamt\S*|insgesamt|average|mean|celkem"
    r"|razem|итого|всего|合计|合計|总计|総計|합계)(?: \S+)?:?)"
)


@dataclass(frozen=True)
class HeaderOptions:
    """`header` is the setting. `training_header` yields to a row that has one of the `expected` names."""

    expected: Collection[str] = ()
    header: int | None = None
    training_header: int | None = None
    is_training_override: bool = False  # whether `training_header` was set, rather than inferred
    has_texts: bool = False


@dataclass(frozen=True)
class Layout:
    """The structure of a table.

    Attributes:
        names: The column names, one for each cell of a row.
        header: The row number of the names, from 1, or False.
        header_rows: The header as it is written. Concatenated files repeat it.
        data_start: The index of the first row of data.
        numeric_columns: The indices of the columns of numbers or dates, among the first 100.
        date_columns: Those of `numeric_columns` that hold dates.
        spill_width: Cells after the named columns, up to this count, are the rest of the last named cell.
        has_row_numbers: Whether the first column holds R's row numbers, which are not data.
    """

    names: list[str]
    header: int
    header_rows: list[Row]
    data_start: int
    numeric_columns: set[int]
    date_columns: set[int]
    spill_width: int = 0
    has_row_numbers: bool = False


def infer_layout(
    source: str,
    sample: list[Row],
    options: HeaderOptions,
    *,
    is_sheet: bool = False,
    is_plain: bool = False,
    allows_row_names: bool = False,
) -> Layout | None:
    """Return None if `sample`, the first rows of `source`, is empty. `is_plain` marks a `.txt` file."""
    start, has_header = _locate_header(source, sample, options, is_plain)
    if start == len(sample):
        return None
    header, body = sample[start], [row for row in sample[start + has_header :] if reach(row)]
    has_row_names = has_header and allows_row_names and _has_row_names(header, body)
    header = ("", *header) if has_row_names else header
    width = max(reach(row if is_sheet else row[: len(header)]) for row in [header, *body])
    spill_width = len(header) if has_header and not is_sheet and _has_spill(header, body) else 0
    width = reach(header) if spill_width else width
    numeric_columns, date_columns = _find_numeric_columns(header, body, 0 if options.has_texts else width)
    if not has_header:
        logger.info("%s has no header row, so its columns are called 'column 1' and so on.", source)
        return Layout(column_names([""] * width), False, [], start, numeric_columns, date_columns)
    if any(map(reach, sample[:start])):
        logger.info("The header of %s is row %d; the rows above it are left out.", source, start + 1)
    header_rows = [header]
    for row in sample[start + 1 : start + MAX_TITLE_ROWS]:
        is_index_name = reach(row) == 1 and len(header_rows) == 1  # which needs two rows of names above it
        if (
            options.header is True
            or is_index_name
            or not _continues_header(row, body, numeric_columns, date_columns)
        ):
            break
        header_rows.append(row)
        logger.info("Row %d of %s is part of the header.", start + len(header_rows), source)
    header_rows = [(*row[:width], *[None] * (width - len(row))) for row in header_rows]
    # Row names that are years or text carry information.
    has_row_numbers = has_row_names and all(row[0].isdecimal() for row in body)
    has_row_numbers = has_row_numbers and not re.fullmatch(r"(1[6-9]|20)\d\d(\d\d){0,2}", body[0][0])
    if has_row_numbers:
        logger.info("The first column of %s has no name and holds row numbers. It is left out.", source)
    names, data_start = (
        column_names(_merge_header_rows(header_rows, options.expected)),
        start + len(header_rows),
    )
    return Layout(
        names, start + 1, header_rows, data_start, numeric_columns, date_columns, spill_width, has_row_numbers
    )


def count_expected_names(row: Row, expected: Collection[str]) -> int:
    names = {folded(cell) for cell in map(text_of, row) if not NUMBER_OR_DATE.fullmatch(cell)}
    return len(names & set(map(folded, expected)))


def _locate_header(
    source: str, sample: list[Row], options: HeaderOptions, is_plain: bool
) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is the header."""
    start, kind = find_header(sample, options.expected)
    if start == len(sample):
        return start, False
    header = options.header
    if header is None and count_expected_names(sample[start], options.expected):
        return start, True
    if header is None and options.is_training_override:
        header = options.training_header
    first_index = next(index for index, row in enumerate(sample) if reach(row))
    if isinstance(header, bool):
        return start if header else first_index, header
    if header is not None:
        if header > len(sample) or not reach(sample[header - 1]):
            raise InputError(
                f"header={header} is not a filled row among the first {len(sample)} of {source}."
            )
        return header - 1, True
    # Without a model's names to compare, a lower-case word above a list may well be its header.
    may_be_name = not options.expected and text_of(sample[start][0]).islower()
    if is_plain and not may_be_name and _is_text_list(sample[start:]):
        return first_index, False
    if kind is FirstRow.LIKELY_HEADER:
        # A file of the input column alone was not saved like the training table, so it may have a header.
        if options.training_header is False and reach(sample[start]) > 1:
            return first_index, False
        logger.warning(
            "Taking row %d of %s, which starts with %r, as the header. If it is data, set header=false.",
            *(start + 1, source, column_names(sample[start][:1])[0]),
        )
    return start, kind is not FirstRow.DATA


def _is_text_list(rows: list[Row]) -> bool:
    """Tell whether a `.txt` file has one text per line, where any word other than `text` can come first."""
    if len(rows) == 1 and len(rows[0]) == 1:
        return True
    if any(len(row) > 1 for row in rows) or folded(rows[0][0]) == "text":
        return False
    return not all(NUMERIC_CELL.fullmatch(row[0]) or not is_present(row[0]) for row in rows[1:] if reach(row))


def _has_row_names(header: Row, body: list[Row]) -> bool:
    """R writes no name for its first column, whose values are unique."""
    is_wider = len(body) > 1 and all(len(row) == len(header) + 1 for row in body)
    return is_wider and any(row[-1] for row in body) and len({row[0] for row in body}) == len(body)


def _has_spill(header: Row, body: list[Row]) -> bool:
    """Tell whether the last named column is running text, and only rarely do unnamed columns follow it."""
    width = reach(header)
    if width == len(header) or sum(reach(row) > width for row in body) > (1 - MOSTLY) * len(body):
        return False
    return sum(len(row) >= width and row[width - 1].count(" ") > 1 for row in body) > len(body) / 2


def _find_numeric_columns(header: Row, rows: list[Row], width: int) -> tuple[set[int], set[int]]:
    """Return the indices of the columns of numbers or dates, and of those that hold dates."""
    numeric_columns, date_columns = set(), set()
    for index in range(min(width, _MAX_COLUMNS_TYPED)):
        if index < len(header) and folded(header[index]) in _TEXT_NAMES:
            continue
        cells = [text for row in rows if index < len(row) and is_present(text := text_of(row[index]))]
        values = list(filter(NUMERIC_CELL.fullmatch, cells))
        # Further header rows and footnotes are allowed for, also in a short table.
        other_count = len(cells) - len(values) - sum(bool(TOTAL_LABEL.fullmatch(cell)) for cell in cells)
        if len(values) > 1 and other_count <= max(
            min(len(values), _MAX_HEADER_ROWS), (1 - MOSTLY) * len(cells)
        ):
            numeric_columns.add(index)
            if re.search(r"\d[-/:]\d|\d\.\d+\.\d|[A-Za-z]{3}|[QMW]", values[len(values) // 2]):
                date_columns.add(index)
    return numeric_columns, date_columns


def is_present(text: str) -> bool:
    return text.lower() not in MISSING_MARKERS


def _continues_header(row: Row, body: list[Row], numeric_columns: set[int], date_columns: set[int]) -> bool:
    """Tell whether `row` has words, such as units or tickers, above the columns of numbers, and no data."""
    if numeric_columns and len(row) > 1 and set("".join(map(text_of, row))) == {"-"}:
        return True  # a horizontal rule, or the units of dimensionless columns
    cells = {index: text for index, text in enumerate(map(text_of, row)) if is_present(text)}
    text_columns = {index for index in cells if index < _MAX_COLUMNS_TYPED} - numeric_columns
    if 0 in date_columns and not text_columns and not re.search(r"\d", cells.get(0, "0")):
        return True  # A word in place of the date names a row of metadata, which may hold numbers.
    if any(map(NUMERIC_CELL.fullmatch, cells.values())) or not cells.keys() & numeric_columns:
        return False
    if not text_columns or (cells.keys() >= numeric_columns > date_columns and date_columns):
        return len(row) > 1
    # A first cell such as `Ticker` names the row. In a row of data it would have digits, or recur below.
    is_level_name = text_columns == {0} and not re.search(r"\d", cells[0])
    return is_level_name and len(cells) > 2 and sum(other[0] == row[0] for other in body) == 1


def _merge_header_rows(rows: list[Row], expected: Collection[str]) -> list[str]:
    """Return a row of distinct names, preferably `expected`, or else the rows joined: `Close AAPL`."""
    levels = [list(map(text_of, row)) for row in rows]
    # pandas writes the name of the index in a row of its own.
    index_name = levels.pop()[0] if len(levels) > 1 and reach(levels[-1]) == 1 else None
    distinct = [level for level in levels if all(level[1:]) and len(set(level[1:])) == len(level[1:])]
    joined_names = [" ".join(parts) for parts in zip(*levels, strict=True)]
    names = max(distinct, key=lambda level: count_expected_names(level, expected), default=joined_names)
    return [index_name or names[0] or levels[0][0], *names[1:]]
