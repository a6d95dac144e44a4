"""Choose and read the sheets of an xlsx workbook."""

import logging
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd

from lstm_toolkit.data.cells import folded
from lstm_toolkit.data.columns import format_names
from lstm_toolkit.data.schema import FILE_SCHEMA, TableSchema
from lstm_toolkit.data.tables.decoding import check_decompressed_size
from lstm_toolkit.data.tables.delimited import SAMPLE_ROWS
from lstm_toolkit.data.tables.headers import find_header, text_of
from lstm_toolkit.data.tables.layout import HeaderOptions, count_expected_names, infer_layout
from lstm_toolkit.data.tables.rows import iter_batches, select_data_rows, take_rows
from lstm_toolkit.data.tables.typed import build_typed_frame
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

type SheetNames = str | int | Sequence[str]


class _SheetSummary(NamedTuple):
    rank: tuple[int, bool]  # the count of expected names, and whether it has several columns
    row_count: int
    names: frozenset[str]


def select_names(
    path: Path, names: list[str], sheet: SheetNames | None, training_sheet: Sequence[str] | None
) -> list[str]:
    """Return the sheets or members that `sheet` names, or those of training if the file has them all."""
    if sheet is None:
        return list(training_sheet) if training_sheet and set(training_sheet) <= set(names) else []
    by_key = {folded(name): name for name in names}
    if not isinstance(sheet, str | int) and (whole := folded(", ".join(map(str, sheet)))) in by_key:
        return [by_key[whole]]  # The command line splits a name at its commas.
    keys = [folded(name) for name in ([sheet] if isinstance(sheet, str | int) else sheet)]
    if keys == ["all"] and "all" not in by_key:
        return names
    if not keys or not by_key.keys() >= set(keys):
        raise InputError(f"sheet={sheet!r} is not in {path}, which has {format_names(names)}.")
    return [by_key[key] for key in dict.fromkeys(keys)]


def create_choice_error(path: Path, names: list[str]) -> InputError:
    return InputError(
        f"{path} holds several tables: {format_names(names)}. Name one with sheet=NAME, or concatenate "
        "tables that have the same columns with sheet=NAME,NAME or sheet=all."
    )


def read_workbook_sheets(
    path: Path,
    stream: IO[bytes],
    size: int,
    options: HeaderOptions,
    sheet: SheetNames | None,
    training_sheet: Sequence[str] | None,
) -> Iterator[tuple[str, Iterator[pd.DataFrame]]]:
    """Yield the name and the chunks of each selected sheet."""
    import openpyxl  # Slow to import, and most files do not need it.

    try:
        check_decompressed_size(path, sum(part.file_size for part in zipfile.ZipFile(stream).infolist()))
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        for worksheet in book.worksheets:
            worksheet.reset_dimensions()  # Some programs state a size that leaves rows out.
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file.
        raise _create_damage_error(path, error) from error
    visible = [worksheet.title for worksheet in book.worksheets if worksheet.sheet_state == "visible"]
    available = visible if sheet == "all" else [worksheet.title for worksheet in book.worksheets]
    names = select_names(path, available, sheet, training_sheet)
    if not names:
        summaries = {
            name: _summarize_sheet(_iter_rows(path, book[name]), options.expected) for name in visible
        }
        names = _choose_sheet(path, {name: summary for name, summary in summaries.items() if summary})
    if sheet is None and names and (others := [name for name in visible if name not in names]):
        message = "Reading the sheet %s of %s, and not %s. Set sheet= to change that."
        logger.warning(message, format_names(names), path, format_names(others))
    for name in names:
        source = f"{path}, sheet {name!r}" if len(visible) > 1 else str(path)
        yield name, _read_sheet_chunks(source, _iter_rows(path, book[name]), size, options)


def _create_damage_error(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is not a readable .xlsx workbook or zip archive ({error}). Save it again.")


def _iter_rows(path: Path, worksheet: Any) -> Iterator[Sequence[Any]]:
    try:
        yield from worksheet.values
    except Exception as error:
        raise _create_damage_error(path, error) from error


def _summarize_sheet(rows: Iterator[Sequence[Any]], expected: Collection[str]) -> _SheetSummary | None:
    sample = list(islice(rows, SAMPLE_ROWS))
    start, _ = find_header(sample, expected)
    if start == len(sample):
        return None
    cell_counts = [sum(cell is not None for cell in row) for row in sample[start:]]
    rank = count_expected_names(sample[start], expected), sum(count > 1 for count in cell_counts) > 1
    names = frozenset(folded(text) for text in map(text_of, sample[start]) if text)
    # Counts above half the sample tie, so that title rows do not decide between two long sheets.
    return _SheetSummary(rank, min(sum(map(bool, cell_counts)), SAMPLE_ROWS // 2), names)


def _choose_sheet(path: Path, summaries: dict[str, _SheetSummary]) -> list[str]:
    """Take the first sheet of the best rank, unless one of equal rank is longer or has the same columns."""
    best_rank = max((summary.rank for summary in summaries.values()), default=(0, False))
    names = [name for name, summary in summaries.items() if summary.rank == best_rank]
    if best_rank == (0, False):  # Among single columns, a cover sheet is the shorter.
        names.sort(key=lambda name: -summaries[name].row_count)
    for name in names[1:]:
        first, other = summaries[names[0]], summaries[name]
        if other.names == first.names or other.row_count > first.row_count:
            raise create_choice_error(path, names)
    return names[:1]


def _read_sheet_chunks(
    source: str, rows: Iterator[Sequence[Any]], size: int, options: HeaderOptions
) -> Iterator[pd.DataFrame]:
    sample = take_rows(source, rows, SAMPLE_ROWS)
    if layout := infer_layout(source, sample, options, is_sheet=True):
        for numbers, batch in iter_batches(source, sample, rows, layout, size):
            numbers, batch = select_data_rows(source, numbers, batch, layout, None)
            columns = {name: [row[index] for row in batch] for index, name in enumerate(layout.names)}
            chunk = build_typed_frame(columns, numbers)
            chunk.attrs[FILE_SCHEMA] = TableSchema(header=layout.header)
            yield chunk
