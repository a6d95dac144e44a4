"""Write the chunks of a table in the format that a file's extension names, one chunk in memory at a time."""

import gzip
import io
import json
import logging
import math
import mimetypes
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import date, datetime, time
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from lstm_toolkit.data.output import write_csv
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

type Chunks = Iterable[pd.DataFrame]

_COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
# Data formats that the standard library's table of media types lacks.
_UNSUPPORTED_EXTENSIONS = (
    ".arff", ".arrow", ".avro", ".conll", ".conllu", ".db", ".dta", ".duckdb", ".feather", ".hdf5", ".ipc",
    ".ipynb", ".joblib", ".keras", ".lz4", ".mat", ".npy", ".npz", ".numbers", ".onnx", ".orc", ".pb",
    ".pickle", ".pkl", ".rds", ".sav", ".sqlite", ".sqlite3", ".tflite", ".tgz", ".toml", ".ts", ".tsf",
    ".xlsb", ".xlsm", ".z", ".zstd",
)  # fmt: skip
MAX_XLSX_ROWS, MAX_XLSX_COLUMNS, MAX_XLSX_TEXT_LENGTH = 1_048_576, 16_384, 32_767
_MAX_XLSX_INTEGER = 10**15  # A spreadsheet keeps 15 digits.
# Characters that XML cannot hold, and text that would be read as the `_xHHHH_` escape of one.
_XLSX_ESCAPED = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_delimited(chunks: Chunks, stream: TextIO, delimiter: str = ",") -> None:
    for index, chunk in enumerate(chunks):
        write_csv(chunk, stream, index == 0, delimiter)


def _get_unique_names(chunk: pd.DataFrame) -> list[str]:
    """Return the column names as text. A repeated name gets `.1`, `.2`..., as in `pandas.read_csv`."""
    names: dict[str, None] = {}
    for column in map(str, chunk.columns):
        name, index = column, 0
        while name in names:
            name = f"{column}.{(index := index + 1)}"
        names[name] = None
    return list(names)


def _iter_rows(chunk: pd.DataFrame) -> Iterator[tuple]:
    """Yield rows of Python values, with None for a missing one."""
    columns = (
        [
            None if is_missing else value.item() if isinstance(value, np.number | np.bool_) else value
            for value, is_missing in zip(column.tolist(), column.isna().tolist(), strict=True)
        ]
        for _, column in chunk.items()
    )
    return zip(*columns, strict=True)


def _format_text(value: object) -> str:
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _to_json_value(value: object) -> object:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):  # JSON has no literal for these.
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, np.ndarray | np.generic):
        return _to_json_value(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_to_json_value, value))
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    return _format_text(value)


def _iter_json_records(chunks: Chunks) -> Iterator[str]:
    """`DataFrame.to_json` would round floats to at most 15 digits."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for chunk in chunks:
        names = _get_unique_names(chunk)
        for row in _iter_rows(chunk):
            yield encode(dict(zip(names, map(_to_json_value, row), strict=True)))


def _write_json_lines(chunks: Chunks, stream: TextIO) -> None:
    stream.writelines(f"{record}\n" for record in _iter_json_records(chunks))


def _write_json_array(chunks: Chunks, stream: TextIO) -> None:
    stream.write("[")
    for index, record in enumerate(_iter_json_records(chunks)):
        stream.write(f"{',' if index else ''}\n{record}")
    stream.write("\n]\n")


def _to_arrow_array(column: pd.Series) -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError:  # A Parquet column has one type, so mixed values become text.
        return pa.array(column.map(_format_text, na_action="ignore"), pa.large_string(), from_pandas=True)
    return array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array


def _unify_fields(fields: list[pa.Field]) -> pa.Field:
    try:
        return pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive")[0]
    except pa.ArrowException:
        return fields[0].with_type(pa.large_string())


def _write_parquet(chunks: Chunks, stream: BinaryIO) -> None:
    """A column's type can differ between chunks, so they are spooled to disk until the schema is known."""
    from pyarrow import parquet

    sizes: list[int] = []
    fields: dict[str, list[pa.Field]] = {}
    default_fields: dict[str, pa.Field] = {}
    with tempfile.TemporaryFile() as spool:
        for chunk in chunks:
            table = pa.table(
                [_to_arrow_array(column) for _, column in chunk.items()], _get_unique_names(chunk)
            )
            for field, column in zip(table.schema, table.columns, strict=True):
                default_fields[field.name] = field
                if column.null_count < len(column):  # The type of an all-null column is arbitrary.
                    fields.setdefault(field.name, []).append(field)
            buffer = pa.BufferOutputStream()
            with pa.ipc.new_stream(buffer, table.schema) as writer:
                writer.write_table(table)
            sizes.append(spool.write(buffer.getvalue()))
        schema = pa.schema(
            [_unify_fields(fields.get(name, [field])) for name, field in default_fields.items()]
        )
        spool.seek(0)
        with parquet.ParquetWriter(stream, schema) as writer:
            for size in sizes:
                table = pa.ipc.open_stream(spool.read(size)).read_all()
                writer.write_table(pa.table([_cast_column(table, field) for field in schema], schema=schema))


def _cast_column(table: pa.Table, field: pa.Field) -> pa.Array:
    if field.name not in table.column_names or table[field.name].null_count == len(table):
        return pa.nulls(len(table), field.type)
    return table[field.name].cast(field.type)


def _is_xlsx_date(value: object) -> bool:
    """A date cell has no time zone, starts in 1900, and is read back in whole milliseconds."""
    if not isinstance(value, date):
        return False
    timestamp = pd.Timestamp(value)
    is_exact = not (timestamp.microsecond % 1000 or timestamp.nanosecond)
    return is_exact and timestamp.tzinfo is None and timestamp >= datetime(1900, 3, 1)


def _write_xlsx(chunks: Chunks, stream: BinaryIO) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def create_cell(value: object) -> object:
        if value is None or isinstance(value, bool) or _is_xlsx_date(value):
            return value
        if (isinstance(value, int) and abs(value) < _MAX_XLSX_INTEGER) or (
            isinstance(value, float) and math.isfinite(value)
        ):
            text, data_type = repr(value), "n"  # openpyxl would round a float to 16 digits.
        else:
            text = _XLSX_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", _format_text(value))
            data_type = "s"  # openpyxl would store "=1" as a formula, and "#N/A" as an error.
            _check_xlsx_limit(len(text), MAX_XLSX_TEXT_LENGTH, "characters in a cell")
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = data_type
        return cell

    row_count = 1
    try:
        for index, chunk in enumerate(chunks):
            _check_xlsx_limit(chunk.shape[1], MAX_XLSX_COLUMNS, "columns")
            _check_xlsx_limit(row_count := row_count + len(chunk), MAX_XLSX_ROWS, "rows")
            if index == 0:
                sheet.append([create_cell(str(name)) for name in chunk.columns])
            for row in _iter_rows(chunk):
                sheet.append(list(map(create_cell, row)))
    except BaseException:
        sheet.close()
        raise
    workbook.save(stream)


def _check_xlsx_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"An .xlsx file holds at most {limit:,} {unit}. Use .csv or .parquet for --out.")


_TEXT_WRITERS: dict[str, Callable[[Chunks, TextIO], None]] = {
    **dict.fromkeys(["", ".csv", ".txt"], write_delimited),
    **dict.fromkeys([".tsv", ".tab"], partial(write_delimited, delimiter="\t")),
    **dict.fromkeys([".jsonl", ".ndjson"], _write_json_lines),
    ".json": _write_json_array,
}
_BINARY_WRITERS = {".parquet": _write_parquet, ".pq": _write_parquet, ".xlsx": _write_xlsx}


def _split_extensions(path: Path) -> tuple[str, str | None]:
    """Return the format's extension, and the name of the compression module or None."""
    compression = _COMPRESSION_MODULES.get(path.suffix.lower())
    return Path(path.stem if compression else path.name).suffix.lower(), compression


def check_table_extension(path: Path) -> None:
    """Raise `InputError` if the extension of `path` names a format that `write_table` does not write."""
    extension, compression = _split_extensions(path)
    if extension in _TEXT_WRITERS or (extension in _BINARY_WRITERS and not compression):
        return
    is_media_type = mimetypes.MimeTypes().guess_file_type(f"name{extension}", strict=False) != (None, None)
    if is_media_type or extension in (*_BINARY_WRITERS, *_COMPRESSION_MODULES, *_UNSUPPORTED_EXTENSIONS):
        raise InputError(
            f"Cannot write a table as {path.name}. Use .parquet or .xlsx; or .csv, .tsv, .jsonl or .json, "
            f"optionally followed by {', '.join(_COMPRESSION_MODULES)}."
        )


def write_table(chunks: Chunks, stream: BinaryIO, path: Path) -> None:
    """Write `chunks` to `stream`, in the format that the extension of `path` names."""
    check_table_extension(path)
    extension, compression = _split_extensions(path)
    if extension in _BINARY_WRITERS:
        _BINARY_WRITERS[extension](chunks, stream)
        return
    if extension not in _TEXT_WRITERS:
        logger.warning("The extension %s names no known format, so %s is written as CSV.", extension, path)
    with ExitStack() as stack:
        if compression == "gzip":  # `gzip.open` would store the name of the temporary file.
            stream = cast(BinaryIO, stack.enter_context(gzip.GzipFile(path.name, "wb", 6, stream, mtime=0)))
        elif compression:
            stream = stack.enter_context(import_module(compression).open(stream, "wb"))
        text_stream = stack.enter_context(io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline=""))
        _TEXT_WRITERS.get(extension, write_delimited)(chunks, text_stream)
