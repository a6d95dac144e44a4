"""Formats with `@attribute` declarations: Weka's `.arff` and the Monash archive's `.tsf`."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from lstm_toolkit.data.limits import check_shape, up_to
from lstm_toolkit.data.tables.decoding import check_decompressed_size
from lstm_toolkit.data.tables.headers import column_names
from lstm_toolkit.data.tables.rows import batch_rows
from lstm_toolkit.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\w*)", re.IGNORECASE)
_ARFF_CELL = re.compile(rf"(?:^|,)\s*+({_QUOTED}|[^,]*)")
_MONTH_COUNTS = {"yearly": 12, "quarterly": 3, "monthly": 1}
_SECOND_COUNTS = {"weekly": 604_800, "daily": 86_400, "hourly": 3600, "half_hourly": 1800, "minutely": 60}


def read_attribute_chunks(path: Path, stream: TextIO, size: int, is_tsf: bool) -> Iterator[pd.DataFrame]:
    """A `.tsf` series, or an `.arff` instance with a relational attribute, becomes one row per step."""
    lines = ((number, line.strip()) for number, line in enumerate(stream, 1))
    lines = ((number, text) for number, text in lines if text and text[0] != ("#" if is_tsf else "%"))
    attributes, frequency = _parse_declarations(path, lines)
    names, types = column_names([name for name, _ in attributes]), [type_name for _, type_name in attributes]
    is_long = is_tsf or "relational" in types

    def parse_line(number: int, text: str) -> Any:
        try:
            cells = text.split(":") if is_tsf else _split_arff_line(text)
            if len(cells) != len(names) + is_tsf:
                raise ValueError(f"it has {len(cells)} values, and {len(names) + is_tsf} are declared")
            if is_long:  # Each step repeats the cells other than the values.
                lengths = sorted(len(cell or "") for cell in cells)
                check_decompressed_size(path, text.count(",") * sum(lengths[:-1]))
            if is_tsf:
                return _expand_tsf_series(names, types, cells, frequency)
            return _expand_relation(names, types, cells, number) if is_long else cells
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path}, line {number}: {error}") from error

    items = ((number, parse_line(number, text)) for number, text in lines)
    size, row_count = batch_rows(str(path), size, len(names)), 0
    for batch in up_to(size, items, lambda item: len(item[1]) if is_long else 1):
        numbers, parts = zip(*batch, strict=True)
        table = pd.concat(parts) if is_long else pd.DataFrame(parts, list(numbers), names, "str")
        if is_long:
            table.index = pd.RangeIndex(row_count + 1, (row_count := row_count + len(table)) + 1)
        table.attrs["decimal"] = "."
        yield from (table.iloc[start : start + size] for start in range(0, len(table), size))


def _parse_declarations(path: Path, lines: Iterator[tuple[int, str]]) -> tuple[list[tuple[str, str]], str]:
    """Consume the lines up to `@data`. Return each top-level attribute's name and type, and the frequency."""
    attributes: list[tuple[str, str]] = []
    frequency, is_nested = "", False
    for _, text in lines:
        keyword = text.split()[0].lower()
        if keyword == "@data":
            return attributes, frequency
        if keyword == "@frequency":
            frequency = text.split()[-1].lower()
        elif keyword == "@end":
            is_nested = False
        elif not is_nested and (match := _ATTRIBUTE.match(text)):
            attributes.append((_unquote(match[1]), match[2].lower()))
            is_nested = match[2].lower() == "relational"
    raise InputError(f"{path} has no @data line. Check that it was saved or downloaded whole.")


def _unquote(cell: str) -> str:
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return re.sub(
        r"\\(.)", lambda match: {"n": "\n", "t": "\t", "r": "\r"}.get(match[1], match[1]), cell[1:-1]
    )


def _split_arff_line(text: str) -> list[Any]:
    if text.startswith("{"):
        raise ValueError("sparse instances are not supported. Save the file with every value written out")
    return [
        None if cell in ("?", "") else _unquote(cell) for cell in map(str.strip, _ARFF_CELL.findall(text))
    ]


def _parse_values(text: str) -> np.ndarray:
    return np.array(text.replace("?", "nan").split(","), float)


def _expand_relation(names: list[str], types: list[str], cells: list[Any], number: int) -> pd.DataFrame:
    """In the UEA archive, each line of the relational value is a channel, and each value a step."""
    columns = dict(zip(names, cells, strict=True))
    channels = list(map(_parse_values, (columns.pop(names[types.index("relational")]) or "?").split("\n")))
    check_shape(len(channels[0]), len(channels))
    values = {f"channel {index}": channel for index, channel in enumerate(channels, 1)}
    return pd.DataFrame({"sequence": number, "step": np.arange(len(channels[0]))} | values | columns)


def _expand_tsf_series(names: list[str], types: list[str], cells: list[str], frequency: str) -> pd.DataFrame:
    columns, values = dict(zip(names, cells[:-1], strict=True)), _parse_values(cells[-1])
    times = np.arange(len(values))
    if "date" in types and frequency:
        start = pd.Timestamp(datetime.strptime(columns.pop(names[types.index("date")]), "%Y-%m-%d %H-%M-%S"))
        times = _generate_times(start, frequency, times)
    return pd.DataFrame(columns | {"time": times, "value": values})


def _generate_times(start: pd.Timestamp, frequency: str, steps: np.ndarray) -> np.ndarray:
    if frequency in _MONTH_COUNTS:
        # The archive's start of a month, quarter or year can be any instant in it, so the first is taken.
        return (np.datetime64(start, "M") + steps * _MONTH_COUNTS[frequency]).astype("datetime64[us]")
    if frequency in _SECOND_COUNTS:
        step = pd.Timedelta(seconds=_SECOND_COUNTS[frequency])
    elif re.fullmatch(r"\d+_(second|minute|hour|day)s?", frequency):
        step = pd.Timedelta(frequency.replace("_", " "))
    else:
        raise ValueError(f"@frequency {frequency} is not one of {', '.join(_MONTH_COUNTS | _SECOND_COUNTS)}")
    return np.datetime64(start, "us") + steps * np.timedelta64(step.to_pytimedelta())
