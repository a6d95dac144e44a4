"""Tell whether a table's first row holds names or data, by comparing each cell with its column."""

import re
from collections import Counter
from collections.abc import Collection
from enum import Enum, auto

from lstm_toolkit.data.cells import MISSING_MARKERS, MOSTLY, folded

NUMBER_OR_DATE = re.compile(r" *[-+−(]?[$€£]?[.,]?\d[-+\d.,:/ TZeE]*[$€£%)]?")
USUAL_NAMES = {
    *["text", "sentence", "review", "comment", "message", "feedback", "content", "body", "title", "tweet"],
    *["description", "question", "answer", "input", "output", "source", "target", "src", "tgt", "word"],
    *["label", "class", "category", "sentiment", "id", "name", "path", "file", "date", "time", "value"],
}
_UNSPACED_LETTER = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


class FirstRow(Enum):
    HEADER = auto()
    LIKELY_HEADER = auto()  # The user is told, since a row is lost if it is not one.
    DATA = auto()


class _Cell(Enum):
    NAME = auto()
    STRANGER = auto()  # above a few values that repeat, and none of them
    NUMBER = auto()  # above other numbers, which a year or a wavelength in a header is too
    VALUE = auto()
    UNCLEAR = auto()


def judge(row: list[str], below: list[list[str]], expected: Collection[str] = ()) -> FirstRow:
    """One name makes a header. `expected` are names that the caller looks for."""
    if {folded(cell) for cell in row if not NUMBER_OR_DATE.fullmatch(cell)} & set(map(folded, expected)):
        return FirstRow.HEADER
    below = [other for other in below if other != row]  # Joined files repeat their header.
    columns = [[other[at] for other in below if at < len(other) and other[at]] for at in range(len(row))]
    found = {_judge_cell(cell, column) for cell, column in zip(row, columns, strict=True) if cell}
    if _Cell.NAME in found:
        return FirstRow.HEADER
    if _Cell.STRANGER in found or _counts_up(row):
        return FirstRow.LIKELY_HEADER
    if _Cell.VALUE in found or _Cell.UNCLEAR not in found:
        return FirstRow.DATA
    is_list = len(row) == 1 and _starts_a_list(row[0], columns[0], expected)
    return FirstRow.DATA if is_list else FirstRow.LIKELY_HEADER


def is_sentence(cell: str) -> bool:
    """Tell running text from the name of a column."""
    words = _word_count(cell)
    return words > 4 or cell.endswith(("!", "。", "！")) or (words > 1 and cell.endswith((".", "?")))


def _judge_cell(cell: str, column: list[str]) -> _Cell:
    if len(column) > len(set(column)) and cell in column:
        return _Cell.VALUE
    shape, shapes = _shape(cell), Counter(map(_shape, column))
    if shape == "number":
        return _Cell.NUMBER if shapes[shape] or not column else _Cell.NAME
    if cell.strip().lower() in MISSING_MARKERS:
        return _Cell.UNCLEAR
    if _is_usual_name(cell) or shapes["number"] > len(column) / 2:
        return _Cell.NAME
    if cell in column or (shape and shapes[shape]) or (is_sentence(cell) and shapes.keys() <= {None}):
        return _Cell.VALUE
    # The share of values met only once is about the chance that one more row brings a new value.
    new_values = sum(count == 1 for count in Counter(column).values())
    return _Cell.STRANGER if len(column) >= 10 and new_values < 0.02 * len(column) else _Cell.UNCLEAR


def _shape(cell: str) -> str | None:
    """What values of one column have in common, and its name has not."""
    if NUMBER_OR_DATE.fullmatch(cell):
        return "number"
    is_phrase = _word_count(cell) > 2 and not any(map(_is_usual_name, cell.split()))
    if is_phrase or is_sentence(cell) or re.search(r"""[.?!…？]["'”’»]?$|, |，|^["“«]""", cell):
        return "sentence"
    if suffix := re.search(r"\.[A-Za-z]\w{1,3}$", cell):
        return suffix[0].lower()
    return re.sub(r"\d+", "0", cell) if re.search(r"\d", cell) else None


def _is_usual_name(cell: str) -> bool:
    """Such as `text`, `Reviews` or `customer_comment`. `No comment` is not sure enough."""
    words = re.fullmatch(r"(?:[a-z]+_)*([a-z]+)", cell.strip().lower())
    return words is not None and bool({words[1], words[1].removesuffix("s")} & USUAL_NAMES)


def _counts_up(row: list[str]) -> bool:
    """Years, numbered steps, or the positions that pandas writes for unnamed columns."""
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
    if len(numbers) < 2 or len(numbers) < sum(_shape(cell) == "number" for cell in row):
        return False
    is_run = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return is_run and (len(numbers) > 2 or not 0 < numbers[0] < 1000)


def _starts_a_list(cell: str, column: list[str], expected: Collection[str]) -> bool:
    """For a bare word or phrase: whether texts like it are common below, or another name was expected."""

    def form(text: str) -> tuple:
        return _shape(text), _word_count(text) > 1, bool(_UNSPACED_LETTER.search(text))

    if _is_usual_name(cell.split()[-1]):
        return False
    is_common = sum(form(other) == form(cell) for other in column) > (1 - MOSTLY) * len(column)
    return is_common or (bool(expected) and _word_count(cell) > 1)


def _word_count(cell: str) -> int:
    return len(cell.split()) + len(_UNSPACED_LETTER.findall(cell)) // 3
