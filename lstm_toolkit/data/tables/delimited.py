"""Split CSV and TSV text into rows of cells."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from lstm_toolkit.data.cells import MOSTLY
from lstm_toolkit.data.tables.decoding import MAX_LINE_BYTES
from lstm_toolkit.data.tables.first_row import NUMBER_OR_DATE, FirstRow, is_sentence
from lstm_toolkit.data.tables.headers import MAX_TITLE_ROWS, Row, find_header, is_prose, reach

SEPARATORS = ["\t", ";", ",", "|"]
NO_SEPARATOR = "\uffff"  # A noncharacter, so that each line is one cell.
WHITESPACE, NO_DELIMITER = "whitespace", "none"  # values of the setting `delimiter`
SAMPLE_CHARACTERS = 2**20
SAMPLE_ROWS = 200
QUOTED_TSV_CELL = re.compile(r'(?<![^\t])"(?:[^"\t]|"")*+"(?![^\t\n])')
QUOTED_CELL = re.compile(r'(?<![^\n\t;,| ])"(?:[^"]|"")*+"(?![^\n\t;,| ])')
_TERMINATOR = re.compile(r"; *$", re.MULTILINE)


class SplitText(NamedTuple):
    rows: Iterator[Row]
    delimiter: str
    allows_row_names: bool  # whether an extra cell in each row cannot be an unquoted decimal comma


def split_rows(
    stream: TextIO, suffix: str, has_texts: bool, delimiter: str | None, training_delimiter: str | None
) -> SplitText:
    """Find the dialect of a file. Bad quoting raises `csv.Error` as the rows are read.

    With the `suffix` .txt, a list has one text a line as it stands. `has_texts` is as in `TableReader`.
    `delimiter` overrides inference. `training_delimiter` applies if it gives rows of equal width.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    sample = stream.read(SAMPLE_CHARACTERS) + stream.readline()
    comment_count = 0 if has_texts else _count_comment_lines(sample)
    sample = "\n" * comment_count + sample.split("\n", comment_count)[-1]
    lines = [line for line in sample.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip()]
    has_terminator = delimiter != ";" and _has_semicolon_terminator(lines)
    if has_terminator:
        sample = _TERMINATOR.sub("", sample)
    if delimiter is None and training_delimiter and _gives_equal_widths(sample, training_delimiter):
        delimiter = training_delimiter
    if delimiter is None and not has_texts and _is_whitespace_table(sample, suffix):
        delimiter = WHITESPACE
    dialect = _infer_dialect(stream, sample, suffix == ".txt", delimiter)
    stream.seek(0)
    source: Iterable[str] = chain(["\n"] * comment_count, islice(stream, comment_count, None))
    source = (_TERMINATOR.sub("", line) for line in source) if has_terminator else source
    # Strict, because a lenient parser lets one stray quotation mark swallow the rows that follow it.
    reader = csv.reader(_strip_lines(source) if delimiter == WHITESPACE else source, strict=True, **dialect)
    name = {" ": WHITESPACE, NO_SEPARATOR: NO_DELIMITER}.get(dialect["delimiter"], dialect["delimiter"])
    # The garbage collector stops tracking tuples of text, but would walk lists again and again.
    return SplitText(map(tuple, reader), name, name in (WHITESPACE, "\t") or sample.startswith('"'))


def _count_comment_lines(sample: str) -> int:
    """Count the leading `#` lines above rows of numbers, except the last, which may be the header."""
    lines = sample.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
    count = next((index for index, line in enumerate(lines) if not re.match(r"#+(\W|$)", line)), 0)
    rows = [re.split(r"[\t;,|]", line) for line in lines[count + 1 : count + 6] if line]
    has_numbers = rows and all(sum(bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in row) > 1 for row in rows)
    is_table = len({len(re.split(r"[\t;,|]", line)) for line in lines[: count + 2]}) == 1  # `# of calls,day`
    return count - 1 if count and has_numbers and not is_table else 0


def _infer_dialect(stream: TextIO, sample: str, is_plain: bool, delimiter: str | None) -> dict[str, Any]:
    """Return the keyword arguments of `csv.reader`."""
    if delimiter == WHITESPACE:
        return {"delimiter": " ", "skipinitialspace": True}
    separator = NO_SEPARATOR if delimiter == NO_DELIMITER else delimiter or _sniff_separator(sample)
    dialect: dict[str, Any] = {"delimiter": separator}
    if separator == "\t" and not _quotes_wrap_cells(stream, separator):
        dialect["quoting"] = csv.QUOTE_NONE
    rows = list(islice(csv.reader(io.StringIO(sample), **dialect), SAMPLE_ROWS))
    start, kind = find_header(rows)
    is_bare = is_plain and kind is not FirstRow.HEADER
    if not is_plain and _is_spaced_table(sample, separator, start):
        return dialect | {"skipinitialspace": True}
    if separator == NO_SEPARATOR or (
        delimiter is None
        and (
            (is_bare and separator != "\t" and _is_ragged_text(rows))
            or _is_one_column(rows, start, kind, separator)
        )
    ):
        is_unquoted = is_bare or not _quotes_wrap_cells(stream, NO_SEPARATOR)
        return {"delimiter": NO_SEPARATOR, "quoting": csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL}
    return dialect | {"skipinitialspace": separator != "\t" and start < len(rows) and is_prose(rows[start])}


def _strip_lines(lines: Iterable[str]) -> Iterator[str]:
    """Leading `#` comments become empty rows, except a header that is as wide as the numbers below."""
    stripped = (line.replace("\t", " ").strip() for line in lines)
    comments: list[str] = []
    for line in stripped:
        if line and not line.startswith("#"):
            width = len(line.split()) if re.search(r"(^| )-?\d", line) else -1
            # Names and units, except in a narrow table, whose title could have that width by chance.
            start = len(comments) - (2 if width > 4 else 1)
            for index, comment in enumerate(comments):
                yield comment if index >= start and len(comment.split()) == width else ""
            yield line
            break
        comments.append(line.lstrip("# "))
    yield from stripped


def _split_sample(sample: str, delimiter: str) -> list[list[str]]:
    """Return the first rows that are not empty."""
    if delimiter == WHITESPACE:
        reader = csv.reader(_strip_lines(io.StringIO(sample)), delimiter=" ", skipinitialspace=True)
    else:
        reader = csv.reader(io.StringIO(sample), delimiter=delimiter)
    return list(filter(reach, islice(reader, SAMPLE_ROWS)))


def _gives_equal_widths(sample: str, delimiter: str) -> bool:
    """Commas and spaces are excluded, because a list of texts can have equally many in each line."""
    if delimiter in (",", WHITESPACE, NO_DELIMITER):
        return False
    widths = {len(row) for row in _split_sample(sample, delimiter)}
    return len(widths) == 1 and widths != {1}


def _has_semicolon_terminator(lines: list[str]) -> bool:
    """Tell whether a single `;` ends each line: after a number, or after the header too."""
    terminated = [line for line in lines[1:] if _TERMINATOR.search(line) and line.count(";") == 1]
    if len(terminated) < max(2, MOSTLY * (len(lines) - 1)):
        return False
    ends_header = re.search(r"(^|[,\t]) ?[^\s,]*; *$", lines[0])  # and not a text, such as a line of code
    return bool(ends_header) or all(re.search(r"[,\t] *[-+.\deE]*\d,?;", line) for line in terminated)


def _is_whitespace_table(sample: str, suffix: str) -> bool:
    """Tell whether the rows have no other delimiter, and equally many words, of which most are numbers."""
    lines = [line for line in sample.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip()[:1] not in "#"]
    body = "\n".join(lines[min(len(lines) // 2, MAX_TITLE_ROWS) :])
    if len(lines) < 2 or re.search(r"[\t;,|]", QUOTED_CELL.sub("", body)):
        return False
    rows = _split_sample(body, WHITESPACE)
    if not rows or (width := len(rows[0])) < 2 or sum(len(row) == width for row in rows) < MOSTLY * len(rows):
        return False
    cells = [cell for row in rows[:10] for cell in row[:100]]
    number_fraction = sum(bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in cells) / len(cells)
    first, second = lines[0].split(), lines[1].split()
    if len(first) == 1 and any(map(NUMBER_OR_DATE.fullmatch, second)):
        return lines[0].startswith('"')  # Any other word names a column of values such as `1 234`.
    has_names = len(first) == width and not any(map(NUMBER_OR_DATE.fullmatch, first))
    if suffix == ".csv" and has_names and re.fullmatch(r"\w+ \w+", sample.partition("\n")[0]):
        return False  # one column, such as `Date Time`
    return number_fraction > 0.5 or (has_names and number_fraction >= 1 / width)


def _sniff_separator(sample: str) -> str:
    # The sniffer compares counts of characters between lines, so it is shown the separators and no text.
    lines = QUOTED_CELL.sub("x", sample).split("\n")[:SAMPLE_ROWS]
    lines = [re.sub(r"[^\t;,|]+", "x", line) for line in lines if line.strip()]
    sniffer = csv.Sniffer()
    sniffer.preferred = SEPARATORS
    # It fails until its window has moved past the title. Ragged rows leave single lines to go by.
    starts = range(min(len(lines), MAX_TITLE_ROWS + 1))
    windows = [lines[start : start + 10] for start in starts if start + 1 < len(lines)]
    for window in windows + [[lines[start]] for start in starts]:
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(window), "".join(SEPARATORS)).delimiter
    return NO_SEPARATOR


def _is_spaced_table(sample: str, separator: str, start: int) -> bool:
    """As under `english, french`: texts would not all have as many commas as the single words above them."""
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    names, *rows = [row for row in islice(reader, start, SAMPLE_ROWS) if reach(row)] or [[]]
    is_named = len(names) > 1 and all(map(str.isidentifier, names)) and f"{separator} ".join(names) in sample
    return separator != "\t" and is_named and len(rows) > 2 and all(len(row) == len(names) for row in rows)


def _is_one_column(rows: list[list[str]], start: int, kind: FirstRow, separator: str) -> bool:
    """Tell whether the separators are only punctuation, in a list of texts or of decimal numbers."""
    table = [row for row in rows[start:] if reach(row)]
    if not table or len(table[0]) == 1:
        return True
    first, above = table[0], [row for row in rows[:start] if reach(row)]
    is_even = sum(len(row) == len(first) for row in table) >= 0.8 * len(table)
    if separator == "\t" and is_even and len(table) > 1:
        return False
    if is_prose(first) and not (kind is FirstRow.HEADER and (is_even or not above)):
        return not is_even or bool(above) or any(is_sentence(",".join(row)) for row in table)
    # A single word on top is either the name of the only column or a short title.
    has_name_on_top = bool(above) and len(above[0]) == 1 and " " not in above[0][0].strip()
    return has_name_on_top and (not is_even or len(table) == 1 or any(map(is_sentence, first)))


def _is_ragged_text(rows: list[list[str]]) -> bool:
    return len({len(row) for row in rows if row}) > 1 and any(is_sentence(",".join(row)) for row in rows)


def _quotes_wrap_cells(stream: TextIO, separator: str) -> bool:
    """Tell from the whole file. Many programs write TSV and lists with no quoting at all."""
    stream.seek(0)
    if not any('"' in block for block in iter(lambda: stream.read(SAMPLE_CHARACTERS), "")):
        return False
    stream.seek(0)
    try:
        deque(csv.reader(stream, delimiter=separator, strict=True), maxlen=0)
    except csv.Error:
        return False
    stream.seek(0)
    if separator == NO_SEPARATOR or len({line.count(separator) for line in stream if line.strip()}) > 1:
        return True
    # Each line is a whole row as it stands, so two stray marks only seem to wrap the lines between them.
    stream.seek(0)
    return not any('"' in QUOTED_TSV_CELL.sub("", line) for line in stream if '"' in line)
