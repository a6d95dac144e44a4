"""Find the header among the first rows of a table, and name the columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from lstm_toolkit.data.tables.first_row import NUMBER_OR_DATE, FirstRow, is_sentence, judge

Row = Sequence[Any]

MAX_TITLE_ROWS = 30
_COLUMNS_JUDGED = 100  # Enough to judge a row by, however wide the table.


def text_of(cell: Any) -> str:
    """Return a cell as text, without surrounding spaces."""
    return "" if cell is None else str(cell).strip()


def reach(row: Row) -> int:
    """Return the position, from 1, of the last cell that holds something; 0 for an empty row."""
    return next((position for position in range(len(row), 0, -1) if text_of(row[position - 1])), 0)


def find_header(rows: Sequence[Row], expected: Collection[str] = ()) -> tuple[int, FirstRow]:
    """Return where the table starts in `rows`, and what that row is."""
    positions = [position for position, row in enumerate(rows) if reach(row)]
    if not positions:
        return len(rows), FirstRow.DATA
    filled = [
        ["" if cell is None else str(cell).rstrip() for cell in rows[at][:_COLUMNS_JUDGED]]
        for at in positions
    ]
    reaches = Counter(map(reach, filled))
    width = max(reaches, key=lambda count: (reaches[count], count))
    # A wider table of metadata may come first, with an empty row after it.
    for first in range(2, min(len(filled) // 2, MAX_TITLE_ROWS + 1)):
        row, *below = filled[first:]
        starts_table = positions[first] - 1 not in positions and reach(filled[0]) > reach(row) == width > 1
        has_names = not any(map(_kind, row)) and "number" in map(_kind, below[0])
        if starts_table and has_names and judge(row, below) is FirstRow.HEADER:
            return positions[first], FirstRow.HEADER
    for first in range(min(len(filled), MAX_TITLE_ROWS + 1)):
        gap_below = positions[first] + 1 not in positions
        if not _is_title(filled[first], filled[first + 1 :], width, gap_below):
            kind = judge(filled[first], filled[first + 1 :], expected)
            if kind is not FirstRow.DATA or first == 0:
                return positions[first], kind
            break
    # With no header below them, nothing marks the first rows as a title, so they are kept.
    return positions[0], judge(filled[0], filled[1:], expected)


def column_names(header: Row) -> list[str]:
    """Return distinct names: a blank one becomes `column 3`, and a second `price` becomes `price (2)`."""
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for position, cell in enumerate(header, 1):
        name = written = " ".join(text_of(cell).split()) or f"column {position}"
        while name in names:
            copies[written] += 1
            name = f"{written} ({copies[written] + 1})"
        names[name] = None
    return list(names)


def is_prose(row: Sequence[str]) -> bool:
    """Tell whether every separator in the row has a space after it, as commas in running text do."""
    return reach(row) > 1 and all(cell.startswith(" ") for cell in row[1 : reach(row)])


def _is_title(row: list[str], below: list[list[str]], width: int, gap_below: bool) -> bool:
    if not below:
        return False
    names_below = not any(map(_kind, below[0])) and not _recurring(below[0], below)
    if width == 1:
        return gap_below and names_below and " " in row[0] and " " not in below[0][0]
    count = sum(map(bool, row))
    if count == 1:
        # A table written with its index has no name for the first column.
        return reach(row) < width or names_below
    is_remark = row[0].startswith("# ") or (is_prose(row) and not is_prose(below[0]))
    holds_a_value = "number" in map(_kind, row) or row[0].endswith(":")
    if count <= width / 2 and reach(below[0]) <= width / 2:
        return True
    if count <= width / 2:
        # A bare, narrow row may be the header above ragged rows. A spreadsheet pads its titles.
        return gap_below or (names_below and (is_remark or holds_a_value or len(row) > count))
    if (
        count < width == sum(map(bool, below[0]))
        and names_below
        and judge(below[0], below[1:]) is FirstRow.HEADER
    ):
        return True  # Merged cells name groups of columns.
    # A title that holds the separator can be as wide as a header.
    return names_below and (is_remark or (gap_below and holds_a_value))


def _kind(cell: str) -> str | None:
    if NUMBER_OR_DATE.fullmatch(cell):
        return "number"
    return "sentence" if is_sentence(cell) else None


def _recurring(row: list[str], below: list[list[str]]) -> set[int]:
    """Return the positions whose cell comes again in its column. Copies of the whole row do not count."""
    pairs = (enumerate(zip(row, other, strict=False)) for other in below if other != row)
    return {position for pair in pairs for position, (cell, again) in pair if cell and cell == again}
