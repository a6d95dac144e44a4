"""The `.ts` format of the UCR and UEA archives, as aeon and sktime write it.

Below a header of `@name value` lines, each line is one sequence: channels apart by colons, values by
commas, and the label last.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from lstm_toolkit.data.dates import as_dates
from lstm_toolkit.data.limits import check_shape, up_to
from lstm_toolkit.data.tables.decoding import existing_file, open_text
from lstm_toolkit.errors import InputError

_COLON_OUTSIDE_BRACKETS = re.compile(r":(?![^()]{0,60}\))")  # A time stamp may hold colons of its own.
_STAMPED_VALUE = re.compile(r"\(([^(),]*),([^(),]*)\)")


@dataclass
class TsFile:
    sequences: list[np.ndarray]  # each `(time, channels)`, with NaN where a value is missing
    labels: pd.Series | None  # text, by line number
    lines: list[int]


def is_ts(path: str | Path) -> bool:
    return Path(path).name.lower().endswith((".ts", ".ts.gz"))


def read_ts(path: str | Path) -> TsFile:
    (whole,) = read_ts_chunks(path, math.inf)
    return whole


def read_ts_chunks(path: str | Path, values: float) -> Iterator[TsFile]:
    """Read sequences until they hold `values` numbers, and so on. No chunk is empty."""
    for lines in up_to(values, _parsed_lines(existing_file(path)), lambda line: line[0].size):
        sequences, labels, numbers = map(list, zip(*lines, strict=True))
        column = pd.Series(labels, numbers, "str", "label")
        yield TsFile(sequences, column if column.notna().any() else None, numbers)


def _parsed_lines(path: Path) -> Iterator[tuple[np.ndarray, str | None, int]]:
    """Yield each sequence, its label and its line's number."""
    with open_text(path) as stream:
        lines = (
            (at, text) for at, line in enumerate(stream, 1) if (text := line.strip()) and text[0] not in "#%"
        )
        above = (
            text.lower().split() for _, text in takewhile(lambda line: line[1].lower() != "@data", lines)
        )
        header = {words[0]: words[1:] for words in above if words[0].startswith("@")}
        flags = {name for name, words in header.items() if words[:1] == ["true"]}
        labelled, declared = bool(flags & {"@classlabel", "@targetlabel"}), header.get("@classlabel", [])[1:]
        stamped, channels = "@timestamps" in flags, 0
        for number, text in lines:
            parts = _COLON_OUTSIDE_BRACKETS.split(text) if stamped else text.split(":")
            try:
                label = _label(parts, declared) if labelled else None
                if len(parts) != (channels := channels or len(parts)):
                    raise ValueError(f"it has {len(parts)} channels, and the first has {channels}")
                check_shape(
                    max(part.count("(") if stamped else part.count(",") + 1 for part in parts), channels
                )
                sequence = _stamped(parts) if stamped else _plain(parts)
            except ValueError as error:
                advice = "" if isinstance(error, InputError) else ". Correct or remove the line."
                raise InputError(f"{path}, line {number}: {error}{advice}") from error
            yield sequence, label, number
    if not channels:
        raise InputError(f"{path} has no sequences below an @data line. Is it a whole .ts file?")


def _label(parts: list[str], declared: list[str]) -> str | None:
    """Take the label off the end of a line's parts."""
    if len(parts) < 2:
        raise ValueError("the header promises a label after the last colon, and there is none")
    label = parts.pop().strip()
    if label in ("", "?"):
        return None
    if "," in label and label.lower() not in declared:
        raise ValueError("it ends in values where the header promises a label")
    return label


def _values(cells: list[str]) -> np.ndarray:
    return np.array([cell if cell.strip() not in ("?", "") else "nan" for cell in cells], float)


def _plain(parts: list[str]) -> np.ndarray:
    """Channels may differ in length; the shorter ones end in missing values."""
    channels = [_values(part.split(",")) for part in parts]
    sequence = np.full((max(map(len, channels)), len(channels)), np.nan)
    for column, channel in zip(sequence.T, channels, strict=True):
        column[: len(channel)] = channel
    return sequence


def _stamped(parts: list[str]) -> np.ndarray:
    """`(time,value)` pairs. There is a step for each time that any channel has."""
    if any(_STAMPED_VALUE.sub("", part).strip(", ") for part in parts):
        raise ValueError("with @timeStamps true, each value must be written as (time,value)")
    found = [(at, *pair) for at, part in enumerate(parts) for pair in _STAMPED_VALUE.findall(part)]
    channel, written, cells = zip(*found, strict=True) if found else ((), (), ())
    times = pd.Series(written, dtype="str").str.strip()
    times = times.astype(float) if times.str.fullmatch(r"[-+]?[0-9.]+").all() else as_dates(times)
    step, moments = pd.factorize(times, sort=True)
    if times.hasnans or pd.MultiIndex.from_arrays([step, channel]).has_duplicates:
        raise ValueError("a time is missing, or comes twice in one channel")
    check_shape(len(moments), len(parts))
    sequence = np.full((len(moments), len(parts)), np.nan)
    sequence[step, np.array(channel, int)] = _values(list(cells))
    return sequence
