"""Formats whose cells have types: JSON, JSON Lines, Parquet, and the data frames of other libraries."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TextIO

import narwhals
import pandas as pd
import pyarrow as pa
from narwhals import dependencies

from lstm_toolkit.data.tables.decoding import check_decompressed_size
from lstm_toolkit.data.tables.delimited import SAMPLE_ROWS
from lstm_toolkit.data.tables.first_row import FirstRow
from lstm_toolkit.data.tables.headers import column_names, find_header
from lstm_toolkit.data.tables.rows import batch_rows
from lstm_toolkit.data.values import is_dates
from lstm_toolkit.errors import InputError

_JSON_FIX = 'Write an array of objects, or one object a line, such as {"text": "Fine", "label": "good"}.'


def convert_to_pandas(data: Any) -> Any:
    """Convert a frame or series of any library that narwhals supports. Return other values as is."""
    if isinstance(data, pa.RecordBatch | pa.Array):
        data = pa.chunked_array([data]) if isinstance(data, pa.Array) else pa.table(data)
    if isinstance(data, pd.DataFrame | pd.Series) or dependencies.is_numpy_array(data):
        return data
    wrapped = narwhals.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    return wrapped.to_pandas() if isinstance(wrapped, narwhals.DataFrame | narwhals.Series) else data


def read_json_chunks(path: Path, stream: TextIO, size: int, is_document: bool) -> Iterator[pd.DataFrame]:
    """`is_document` marks a `.json` file, which is one JSON value unless each of its lines is an object."""
    array = _parse_json_document(path, stream) if is_document else None

    def iter_records() -> Iterator[tuple[int, dict[str, Any]]]:
        stream.seek(0)
        lines = ((number, line) for number, line in enumerate(stream, 1) if line.strip())
        values = ((number, _parse_json(path, number, line)) for number, line in lines)
        for number, record in values if array is None else enumerate(array, 1):
            if not isinstance(record, dict):
                raise InputError(f"{path}, row {number}: not a JSON object. {_JSON_FIX}")
            yield number, record

    # A pass of its own, because a key may first appear after chunks have been written out.
    keys = list(dict.fromkeys(chain.from_iterable(record for _, record in iter_records())))
    records, size = iter_records(), batch_rows(str(path), size, len(keys))
    while batch := dict(islice(records, size)):
        columns = ([record.get(key) for record in batch.values()] for key in keys)
        yield build_typed_frame(dict(zip(column_names(keys), columns, strict=True)), pd.Index(batch))


def _parse_json_document(path: Path, stream: TextIO) -> list[Any] | None:
    """Return the records of a file that is one JSON value, and None for JSON Lines."""
    lines = [line.strip() for line in islice(filter(str.strip, stream), 2)]
    if not lines or (len(lines) > 1 and lines[0].startswith("{") and lines[0].endswith("}")):
        return None
    stream.seek(0)
    return _extract_records(_parse_json(path, 1, stream.read()))


def _extract_records(document: Any) -> list[Any]:
    """Accept an array of objects or of rows, a wrapper of one, or an object of columns or of records."""
    if isinstance(document, list):
        return _convert_rows(document)
    if not isinstance(document, dict) or not document:
        return [document]
    arrays = {key: value for key, value in document.items() if isinstance(value, list)}
    tables = {key: array for key, array in arrays.items() if all(isinstance(item, dict) for item in array)}
    table = tables.get("data", max(tables.values(), key=len, default=[]))
    if "data" in tables or (len(tables) == 1 and len(table) >= len(document)):
        return table
    if arrays.keys() >= {"columns", "data"}:
        return _convert_rows(arrays["data"], arrays["columns"])
    if len(arrays) == len(document) > 1 and len(set(map(len, arrays.values()))) == 1 and not tables:
        return _convert_rows(list(map(list, zip(*arrays.values(), strict=True))), list(arrays))
    if not all(isinstance(value, dict) for value in document.values()):
        return [document]
    transposed: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, column in document.items():
        for label, value in column.items():
            transposed[label][name] = value
    has_columns = len(transposed) >= len(document) or all(map(str.isdecimal, transposed))
    records = transposed if has_columns else document
    if all(label.isdecimal() and len(label) < 10 for label in records):  # row numbers, unlike dates or ids
        return list(records.values())
    return [{"index": label} | record for label, record in records.items()]


def _convert_rows(rows: list[Any], names: list[Any] | None = None) -> list[Any]:
    """Convert arrays of equal length to records. Return other values as they are."""
    if not rows or not all(isinstance(row, list) and len(row) == len(names or rows[0]) for row in rows):
        return rows
    if not names:
        start, kind = find_header(rows[:SAMPLE_ROWS])
        has_header = start == 0 and kind is FirstRow.HEADER
        names, rows = (rows[0], rows[1:]) if has_header else ([""] * len(rows[0]), rows)
    keys = column_names(names)
    return [dict(zip(keys, row, strict=True)) for row in rows]


def _parse_json(path: Path, line_number: int, text: str) -> Any:
    try:
        value = json.loads(text)
        if "\\ud" in text.lower():  # A text cut short can end in half an emoji, which Arrow cannot hold.
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError) as error:
        line_number += min(getattr(error, "lineno", 1) - 1, text.rstrip().count("\n"))
        reason = getattr(error, "msg", error)
        raise InputError(f"{path}, row {line_number}: not JSON ({reason}). {_JSON_FIX}") from error
    return value


def read_parquet_chunks(path: Path, stream: IO[bytes], size: int) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(stream) as file:
            metadata = file.metadata
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            stored = sum(group.total_byte_size for group in groups)
            # Repeated values are stored in next to nothing, and take at least a byte each once read.
            check_decompressed_size(path, max(stored, metadata.num_rows * metadata.num_columns))
            first, index_names = 1, None
            for batch in file.iter_batches(batch_rows(str(path), size, metadata.num_columns)):
                # Without pandas' metadata a stored index, often the time axis, is an ordinary column.
                chunk = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                chunk.columns = column_names(batch.schema.names)
                chunk.index = pd.RangeIndex(first, first + len(chunk))
                first += len(chunk)
                index_names = _name_index_levels(chunk) if index_names is None else index_names
                yield chunk.rename(columns=index_names).drop(columns="__index_level_0__", errors="ignore")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}). Write it again.") from error


def _name_index_levels(chunk: pd.DataFrame) -> dict[str, str]:
    """Name the unnamed levels of a stored pandas index. A single level that is not dates is row labels."""
    levels = [name for name in chunk.columns if name.startswith("__index_level_")]
    names: dict[str, str] = {}
    for index, level in enumerate(levels):
        is_time = chunk[level].dtype.kind not in "iuf" and is_dates(chunk[level])
        if is_time and "time" not in {*chunk.columns, *names.values()}:
            names[level] = "time"
        elif is_time or levels != ["__index_level_0__"]:
            names[level] = f"index level {index}"
    return names


def build_typed_frame(columns: Mapping[str, Iterable[Any]], numbers: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({name: infer_column_type(cells, numbers) for name, cells in columns.items()})


def infer_column_type(cells: Iterable[Any], numbers: pd.Index) -> pd.Series:
    """Give a column one type. Whole numbers stay whole beside a gap, and numbers among texts become text."""
    cells = [None if isinstance(cell, str) and not cell else cell for cell in cells]
    column = pd.Series(cells, numbers, object)
    kinds = set(map(type, column.dropna()))
    has_long_id = any(type(cell) is int and abs(cell) >= 2**63 for cell in cells)
    if (str in kinds or has_long_id) and not kinds & {list, dict}:
        return column.astype("str")
    if kinds in ({int}, {bool}) and column.hasnans:
        return column.convert_dtypes()
    return column.astype("float64") if kinds in ({float}, {int, float}) else column.infer_objects()
