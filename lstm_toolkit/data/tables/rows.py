"""Gather the rows below a header into batches of one width, for text files and workbooks alike."""

import csv
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from lstm_toolkit.data.tables.headers import Row, reach, text_of
from lstm_toolkit.data.tables.layout import NUMERIC_CELL, TOTAL_LABEL, Layout, is_present
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

MAX_BATCH_CELLS, MAX_COLUMNS = 1_000_000, 300_000
_AMOUNT = re.compile(r"(?:[A-Z]{3})?\W*\d[\d\W]*(?:[eE][-+]?\d+|\S{1,3})?")  # with any currency or unit
_TEXT_ROW_TYPE = pa.list_(pa.large_string())


def batch_rows(source: str, max_count: int, width: int) -> int:
    """Return how many rows of a table to read at once."""
    if width > MAX_COLUMNS:
        raise InputError(
            f"{source} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Write a row for each step."
        )
    return min(max_count, 1 + MAX_BATCH_CELLS // max(width, 1))


def take_rows(source: str, rows: Iterator[Row], count: int, first: int = 1) -> list[Row]:
    """Return the next `count` rows, of which the first has the number `first`."""
    batch: list[Row] = []
    try:
        batch.extend(islice(rows, count))
    except csv.Error as error:
        raise InputError(
            f"{source}, row {first + len(batch)}: a quoted cell does not end where it should ({error}). "
            'Wrap the whole cell in quotation marks and double those inside it: "a ""good"" film".'
        ) from error
    return batch


def iter_batches(
    source: str, sample: list[Row], rest: Iterator[Row], layout: Layout, size: int
) -> Iterator[tuple[pd.Index, list[Row]]]:
    """Yield row numbers and the rows below the header, as they are. `sample` holds the first rows."""
    size, first = batch_rows(source, size, len(layout.names)), layout.data_start + 1
    rows = chain(sample[layout.data_start :], rest)
    while batch := take_rows(source, rows, size, first):
        yield pd.RangeIndex(first, first + len(batch)), batch
        first += len(batch)


def select_data_rows(
    source: str, numbers: pd.Index, batch: list[Row], layout: Layout, delimiter: str | None
) -> tuple[pd.Index, list[Row]]:
    """Return the rows that are data, fitted to the table's width. `delimiter` is None for a sheet."""
    data_rows, skipped = {}, defaultdict(list)
    for number, row in zip(numbers, batch, strict=True):
        if not reach(row) and not (len(layout.names) == 1 and row == ("",)):  # `""` is one empty cell.
            continue
        if reason := _classify_row(row, layout):
            skipped[reason].append(number)
        else:
            data_rows[number] = _fit_row(source, number, row, layout, delimiter)
    for reason, (number, *others) in skipped.items():
        more = f" So are {len(others)} more such rows." if others else ""
        logger.info("Row %d of %s %s and is left out.%s", number, source, reason, more)
    return pd.Index(list(data_rows), dtype="int64"), list(data_rows.values())


def flatten_text_rows(
    source: str, numbers: pd.Index, batch: list[Row], layout: Layout, delimiter: str
) -> tuple[pd.Index, pa.Array]:
    """Return what `select_data_rows` does, with the cells in one array in row-major order."""
    rows = pa.array(batch, _TEXT_ROW_TYPE)
    if not _is_regular(rows, batch, layout):
        numbers, batch = select_data_rows(source, numbers, batch, layout, delimiter)
        rows = pa.array(batch, _TEXT_ROW_TYPE)
    return numbers, rows.flatten()


def _is_regular(rows: pa.ListArray, batch: list[Row], layout: Layout) -> bool:
    """Tell from the first cells, faster than a loop over the rows, that every row is valid data."""
    if (rows.value_lengths().to_numpy() != len(layout.names)).any():
        return False
    first_cells = rows.flatten().take(rows.offsets[:-1])
    cells = first_cells if 0 in layout.numeric_columns else first_cells.unique()  # Series names repeat.
    if 0 in layout.numeric_columns:
        is_suspect = compute.invert(compute.match_substring_regex(cells, f"^(?:{NUMERIC_CELL.pattern})$"))
    else:
        total = TOTAL_LABEL.pattern if layout.date_columns else ""
        is_suspect = compute.match_substring_regex(cells, rf"^[\pZ\s]*(?:{total})?\s*$")
    names = pa.array([row[0] for row in layout.header_rows], pa.large_string())
    suspects = cells.filter(compute.or_(is_suspect, compute.is_in(cells, names)))
    return not len(suspects) or all(
        reach(row := batch[index]) and not _classify_row(row, layout)
        for index in compute.indices_nonzero(compute.is_in(first_cells, suspects)).to_pylist()
    )


def _classify_row(row: Row, layout: Layout) -> str | None:
    """Return why a filled row is not data, or None. In a table of one column, any cell can be data."""
    width = len(layout.names)
    if width == 1:
        return None
    if row[:width] in layout.header_rows:
        return "repeats the header"
    index, label = next((index, text) for index, cell in enumerate(row) if (text := text_of(cell)))
    if NUMERIC_CELL.fullmatch(label) or not is_present(label):
        return None
    values = {other: text for other, text in enumerate(map(text_of, row)) if text and other != index}
    is_category = index not in layout.numeric_columns and re.search("(?i)average|mean", label)
    if TOTAL_LABEL.fullmatch(label) and not is_category:
        # A series called Total has dates, and a text that starts with the word is in a column of text.
        dates = layout.date_columns
        lacks_time = dates - values.keys() if dates else index in layout.numeric_columns
        amounts = {other for other, text in values.items() if _AMOUNT.fullmatch(text)}
        if lacks_time and amounts and (amounts == values.keys() or index in dates):
            return "is a total"
    if values or index or 0 not in layout.numeric_columns:
        return None
    # Before a last column of text, one word may be an id, and a short row the rest of the previous text.
    is_note = width - 1 in layout.numeric_columns or (len(row) >= width and " " in label)
    return "is a note" if is_note else None


def _fit_row(source: str, number: int, row: Row, layout: Layout, delimiter: str | None) -> Row:
    """Only a sheet's short row is padded: in a text file nothing tells which of its cells is absent."""
    width = len(layout.names)
    if len(row) == width:
        return row
    if (cell_count := reach(row)) > width:
        if delimiter and layout.spill_width:
            return (*row[: width - 1], delimiter.join(row[width - 1 : cell_count]))
        raise InputError(
            f"{source}, row {number} has {cell_count} cells, but the table has {width} columns: cell "
            f"{cell_count}, {text_of(row[cell_count - 1])[:40]!r}, has no column name. Name that column, put "
            "quotation marks around a cell that holds the delimiter, or set delimiter= or header=."
        )
    if len(row) < width and delimiter:
        raise InputError(
            f"{source}, row {number} has only {len(row)} of {width} cells. Add delimiters for empty cells, "
            "put quotation marks around a cell that holds a line break, delete the row if it is a note, "
            "or set delimiter= or header=."
        )
    return (*row[:width], *[None] * (width - len(row)))
