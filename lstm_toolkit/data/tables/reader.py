"""The one reader of tables. It dispatches on the format, and applies the settings and the training schema."""

import io
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from lstm_toolkit.data.cells import folded
from lstm_toolkit.data.formulas import escape_formula, unescape_formula, unescape_formulas
from lstm_toolkit.data.schema import FILE_SCHEMA, TRAINING_SCHEMA, MissingValues, TableSchema, get_schema
from lstm_toolkit.data.tables import decoding
from lstm_toolkit.data.tables.attribute_files import read_attribute_chunks
from lstm_toolkit.data.tables.decoding import existing_file
from lstm_toolkit.data.tables.delimited import NO_DELIMITER, SAMPLE_ROWS, WHITESPACE, split_rows
from lstm_toolkit.data.tables.layout import HeaderOptions, infer_layout
from lstm_toolkit.data.tables.rows import flatten_text_rows, iter_batches, take_rows
from lstm_toolkit.data.tables.typed import infer_column_type, read_json_chunks, read_parquet_chunks
from lstm_toolkit.data.tables.workbook import (
    SheetNames,
    create_choice_error,
    read_workbook_sheets,
    select_names,
)
from lstm_toolkit.data.values.missing import mask_missing_values
from lstm_toolkit.data.values.numbers import infer_decimal_marks, infer_number_format
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

BATCH_ROWS = 50_000
TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".xls", ".tsf", ".arff"}
_DELIMITER_ALIASES = {"tab": "\t", "\\t": "\t", " ": WHITESPACE, "space": WHITESPACE}
_DOCUMENTATION = re.compile(r"(^|/)_?(readme|license|licence|about|citation)[^/]*$|\.(md|pdf|names)$", re.I)

# The name and the chunks of each sheet or member.
type _Parts = Iterator[tuple[str | None, Iterator[pd.DataFrame]]]


@dataclass(frozen=True)
class TableReader:
    """Reads files. The settings are those of `ReaderSettings`, and None means inferred.

    Attributes:
        expected: Column names that the caller will look for. They identify the header and the sheet.
        has_texts: Whether the caller reads texts. Whitespace is then no delimiter, and no row is taken for a
            total, a note or a second header row, because a text can resemble any of them.
        schema: The schema of the training file. It decides where a file is ambiguous. A setting that has
            its value from training is applied in the same way, so that it cannot garble another kind of file.
    """

    expected: Collection[str] = ()
    encoding: str | None = None
    delimiter: str | None = None
    header: int | None = None
    sheet: SheetNames | None = None
    na_values: MissingValues | None = None
    has_texts: bool = False
    schema: TableSchema | None = None

    def read_table(self, path: str | Path) -> pd.DataFrame:
        return joined(self.read_chunks(path, BATCH_ROWS))

    def read_chunks(self, path: str | Path, row_count: int) -> Iterator[pd.DataFrame]:
        path = existing_file(path)
        if row_count < 1:
            raise InputError(f"rows={row_count} is not allowed. A chunk holds at least one row.")
        first, row_number = None, 0
        for name, chunks in self._read_parts(path, row_count):
            row_offset = row_number
            for chunk in filter(len, chunks):
                first = chunk.iloc[:0] if first is None else first
                if not chunk.columns.equals(first.columns):
                    if set(chunk.columns) != set(first.columns):
                        raise InputError(f"{name!r} in {path} has other columns. Leave it out of sheet=.")
                    chunk = chunk[first.columns]
                chunk.index = (chunk.index + row_offset).rename("row")
                chunk.attrs, row_number = first.attrs, chunk.index[-1]
                yield self.apply_schema(chunk)
        if first is None:
            raise InputError(f"{path} has no rows of data. Check that it was saved or exported whole.")

    def open_text(
        self, path: str | Path, member: str | None = None
    ) -> AbstractContextManager[io.TextIOWrapper]:
        encodings = self._get_override("encoding"), self._training.encoding
        return decoding.open_text(existing_file(path), *encodings, member)

    def read_text(self, path: str | Path) -> str:
        with self.open_text(path) as stream:
            return stream.read()

    def apply_schema(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a shallow copy without `na_values`, whose `attrs` give `as_numbers` the training schema."""
        frame = mask_missing_values(frame, self.na_values).copy(deep=False)
        frame.attrs.pop(TRAINING_SCHEMA, None)
        if self.schema:
            frame.attrs[TRAINING_SCHEMA] = self.schema._replace(na_values=self.na_values)
        return frame

    def infer_schema(self, data: object, overrides: dict[str, Any]) -> TableSchema:
        """Return the schema of training data. `overrides` are the settings that are not None."""
        schema = TableSchema(encoding=self.encoding)
        if isinstance(data, pd.DataFrame):
            decimal = overrides.get("decimal")
            formats = {folded(name): infer_number_format(column, decimal) for name, column in data.items()}
            formats_by_name = {
                name: number_format for name, number_format in formats.items() if number_format
            }
            schema = (get_schema(data, FILE_SCHEMA) or schema)._replace(number_formats=formats_by_name)
        return schema._replace(na_values=overrides.get("na_values"), overrides=overrides)

    @property
    def _training(self) -> TableSchema:
        return self.schema or TableSchema()

    @property
    def _training_sheets(self) -> Sequence[str] | None:
        """An inferred sheet is inferred again, because a name such as `Sheet1` means nothing."""
        return self._training.sheet if "sheet" in self._training.overrides else None

    def _get_override(self, name: str) -> Any:
        value, training_value = getattr(self, name), self._training.overrides.get(name)
        value = list(value) if isinstance(value, tuple) else value
        return None if value == training_value and type(value) is type(training_value) else value

    def _read_parts(self, path: Path, size: int) -> _Parts:
        members = decoding.list_members(path)
        sheet = self._get_override("sheet")
        if len(members) < 2:
            yield from self._read_member(path, next(iter(members), None), size, sheet)
            return
        tables = [name for name in members if not _DOCUMENTATION.search(name)] or members
        training_names = tables if self.sheet == "all" else self._training_sheets
        names = select_names(path, tables if sheet == "all" else members, sheet, training_names)
        if not names and len(names := tables) > 1:
            raise create_choice_error(path, tables)
        logger.info("Reading %s of the %d files in %s.", ", ".join(names), len(members), path)
        for name in names:
            for _, chunks in self._read_member(path, name, size, None):
                yield name, _record_sheets(chunks, names)

    def _read_member(self, path: Path, member: str | None, size: int, sheet: SheetNames | None) -> _Parts:
        is_inherited = "header" in self._training.overrides
        training_header = self._training.overrides["header"] if is_inherited else self._training.header
        header = self._get_override("header")
        options = HeaderOptions(self.expected, header, training_header, is_inherited, self.has_texts)
        with decoding.open_bytes(path, member) as stream:
            signature = stream.read(4)
            stream.seek(0)
            if signature == b"\xd0\xcf\x11\xe0":
                raise InputError(f"{path} is an old or password-protected workbook. Save it as .xlsx or CSV.")
            if signature in (b"PAR1", decoding.ZIP_SIGNATURE) and not isinstance(stream, io.BufferedReader):
                decoding.check_size_limits(path, stream, is_text=False)
                stream = io.BytesIO(stream.read())  # Each backward seek would decompress it again.
            if signature == b"PAR1":
                yield None, read_parquet_chunks(path, stream, size)
            elif signature == decoding.ZIP_SIGNATURE:
                sheet = "all" if self.sheet == "all" else sheet
                sheets = dict(read_workbook_sheets(path, stream, size, options, sheet, self._training_sheets))
                yield from ((name, _record_sheets(chunks, list(sheets))) for name, chunks in sheets.items())
            else:
                yield None, self._read_text_chunks(path, member, size, options)

    def _read_text_chunks(
        self, path: Path, member: str | None, size: int, options: HeaderOptions
    ) -> Iterator[pd.DataFrame]:
        suffix = decoding.get_content_suffix(path, member)
        with self.open_text(path, member) as stream:
            if suffix in (".json", ".jsonl", ".ndjson"):
                chunks = read_json_chunks(path, stream, size, is_document=suffix == ".json")
            elif suffix in (".arff", ".tsf"):
                chunks = read_attribute_chunks(path, stream, size, is_tsf=suffix == ".tsf")
            else:
                chunks = self._read_delimited_chunks(str(path), stream, size, options, suffix)
            for chunk in chunks:
                schema = get_schema(chunk, FILE_SCHEMA) or TableSchema()
                chunk.attrs[FILE_SCHEMA] = schema._replace(encoding=stream.encoding.removesuffix("-sig"))
                yield chunk

    def _read_delimited_chunks(
        self, source: str, stream: io.TextIOWrapper, size: int, options: HeaderOptions, suffix: str
    ) -> Iterator[pd.DataFrame]:
        # Every file is valid with delimiter=none, so no later file can show that it does not apply.
        override = self.delimiter if self.delimiter == NO_DELIMITER else self._get_override("delimiter")
        override = _DELIMITER_ALIASES.get(override, override)
        is_plain, training_delimiter = suffix == ".txt", self._training.delimiter
        rows, delimiter, allows_row_names = split_rows(
            stream, suffix, self.has_texts, override, training_delimiter
        )
        sample = take_rows(source, rows, SAMPLE_ROWS)
        layout = infer_layout(source, sample, options, is_plain=is_plain, allows_row_names=allows_row_names)
        if layout is None:
            return
        sample_cells = list(chain.from_iterable(sample[layout.data_start :]))
        proven_mark, default_mark = infer_decimal_marks(sample_cells, delimiter)
        schema = TableSchema(delimiter=delimiter, header=layout.header, decimal=proven_mark)
        # `write_csv` escapes every formula, so a file that has an unescaped one is not its output.
        is_escaped = not is_plain and all(
            cell[:1] == "'" or escape_formula(cell) == cell for cell in sample_cells
        )
        names = list(map(unescape_formula, layout.names)) if is_escaped else layout.names
        for row_numbers, batch in iter_batches(source, sample, rows, layout, size):
            row_numbers, cells = flatten_text_rows(source, row_numbers, batch, layout, delimiter)
            if is_escaped:
                cells = pa.array(unescape_formulas(pd.Series(cells, dtype="str")))
            if (is_empty := compute.equal(cells, "")).true_count:
                cells = compute.if_else(is_empty, None, cells)
            columns = {
                name: pd.array(cells.take(np.arange(index, len(cells), len(names))), dtype="str")
                for index, name in enumerate(names)
                if index or not layout.has_row_numbers
            }
            chunk = pd.DataFrame(columns, index=row_numbers)
            chunk.attrs = {"decimal": default_mark, FILE_SCHEMA: schema}
            yield chunk


def _record_sheets(chunks: Iterator[pd.DataFrame], names: list[str]) -> Iterator[pd.DataFrame]:
    for chunk in chunks:
        chunk.attrs[FILE_SCHEMA] = (get_schema(chunk, FILE_SCHEMA) or TableSchema())._replace(sheet=names)
        yield chunk


def read_table(path: str | Path, expected: Collection[str] = (), **settings: Any) -> pd.DataFrame:
    """Read a whole table. `settings` are `encoding`, `delimiter`, `header`, `sheet` and `na_values`.

    Cells of CSV and TSV files stay text, and only an empty cell is missing; other formats keep their types.
    The index holds each row's number in the file. `attrs` describes the file for `as_numbers`. `expected` are
    names of columns that the caller will look for, which help to find the header and the sheet.
    """
    return TableReader(expected=expected, **settings).read_table(path)


def read_chunks(
    path: str | Path, rows: int, expected: Collection[str] = (), **settings: Any
) -> Iterator[pd.DataFrame]:
    """Read a table as `read_table` does, at most `rows` rows at a time. No chunk is empty."""
    return TableReader(expected=expected, **settings).read_chunks(path, rows)


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """Read a text file, compressed or not, with every line end as a line feed."""
    return TableReader(encoding=encoding).read_text(path)


def joined(chunks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Chunks of a typed format may each have settled on another type."""
    table = pd.concat(chunks)
    for name in table.columns[table.dtypes == "object"]:
        table[name] = infer_column_type(table[name], table.index)
    return table
