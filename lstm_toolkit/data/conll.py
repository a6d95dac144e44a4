"""Files with a token a line and a blank line after each sentence: CoNLL-U, and plain columns.

The table reader does not serve here: such a file has comments and no header, and `"` is a token in it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from lstm_toolkit.data.lines import numbered_lines
from lstm_toolkit.data.tables import TableReader, get_content_suffix
from lstm_toolkit.errors import InputError

SENTENCE, DOCUMENT = "sentence", "document"
TOKEN_NAMES = ("token", "word", "form")
TAG_NAMES = ("tag", "label", "upos", "ner_tag", "ner", "pos_tag", "pos")  # in order of preference
_CONLL_U = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's ids of contractions and of empty nodes
_DOCUMENT_MARKERS = ("-DOCSTART-", "# newdoc")
_SAMPLE_LINES = 2000


class Layout:
    """What the start of a file says about its columns."""

    def __init__(self, path: Path, reader: TableReader) -> None:
        self.path, self.reader = path, reader
        filled = (line for _, line in numbered_lines(path, reader) if line.strip())
        sample = list(islice(filled, _SAMPLE_LINES))
        self.marks_documents = any(line.startswith(_DOCUMENT_MARKERS) for line in sample)
        plain = [line for line in sample if not line.startswith(("# ", "-DOCSTART-"))]
        if not plain:
            raise InputError(f"{path} has no tokens.")
        self.has_tabs = 2 * sum("\t" in line.strip() for line in plain) > len(plain)
        rows = [self.cells(line) for line in plain]
        self.width, usual = Counter(map(len, rows)).most_common(1)[0]
        self.is_regular = usual >= 0.9 * len(rows)
        self.rows = [row for row in rows if len(row) == self.width]
        self.header = self.rows[0] if _names_tokens(self.rows[0]) else None
        # Of two columns, the first is the token, though it be a number.
        self.is_numbered = self.width > 2 and all(re.fullmatch(r"\d+([-.]\d+)?", row[0]) for row in self.rows)
        is_conll_u = self.is_numbered and self.width == len(_CONLL_U)
        self.names = self.header or (
            _CONLL_U if is_conll_u else [f"column {k + 1}" for k in range(self.width)]
        )

    def cells(self, line: str) -> list[str]:
        """Only ASCII spaces part the cells, since any other may be a token."""
        cells = line.split("\t") if self.has_tabs else re.split("[ \t]+", line.strip(" \t"))
        cells = [cell.strip(" ") or cell for cell in cells]
        while not cells[-1].strip(" "):
            cells.pop()
        return cells

    def holds_sentences(self, known_tags: set[str]) -> bool:
        """Whether each line is a whole sentence instead, as a file to be tagged may have it."""
        if self.has_tabs or self.header or get_content_suffix(self.path).startswith(".conll"):
            return False
        is_tagged = 2 * sum(row[-1].casefold() in known_tags for row in self.rows) > len(self.rows)
        return not (self.is_regular and (self.width == 1 or is_tagged))

    def chunks(self, size: int) -> Iterator[pd.DataFrame]:
        """Whole sentences, about `size` tokens at a time."""
        rows: dict[int, list] = {}
        document, sentence, is_open = 0, 0, False
        for number, line in numbered_lines(self.path, self.reader):
            document += line.startswith(_DOCUMENT_MARKERS)
            if not line.strip(" \t") or line.startswith("-DOCSTART-"):
                is_open = False
                if len(rows) >= size:
                    yield self._frame(rows)
                    rows = {}
                continue
            cells = self.cells(line)
            if self._is_no_token(line, cells) or (cells == self.header and not is_open):
                continue
            if len(cells) != self.width:
                raise InputError(
                    f"{self.path}, line {number} has {len(cells)} columns, and others have {self.width}. "
                    "Write a token and its tag a line, and a blank line after each sentence."
                )
            sentence, is_open = sentence + (not is_open), True
            rows[number] = [document, sentence, *cells]
        if rows:
            yield self._frame(rows)

    def _is_no_token(self, line: str, cells: list[str]) -> bool:
        if self.is_numbered:
            return line.startswith("#") or bool(_NOT_A_WORD.fullmatch(cells[0]))
        # `#` and `#tag` can be tokens too.
        return line.startswith("# ") and "\t" not in line and (len(cells) != self.width or "=" in cells)

    def _frame(self, rows: dict[int, list]) -> pd.DataFrame:
        frame = pd.DataFrame(
            list(rows.values()), pd.Index(rows, name="row"), [DOCUMENT, SENTENCE, *self.names]
        )
        adds_documents = self.marks_documents and not any(map(is_document_column, self.names))
        adds_sentences = not any(map(names_sentences, self.names))
        return frame.iloc[:, [adds_documents, adds_sentences, *[True] * self.width]]


def is_document_column(name: object) -> bool:
    return bool(
        re.fullmatch(r"doc(ument)?[\W_]*(id|no|number|index|idx)?\W*", str(name).strip(), re.IGNORECASE)
    )


def names_sentences(name: object) -> bool:
    return bool(
        re.fullmatch(r"sent(ence)?[\W_]*(id|no|number|index|idx)?\W*", str(name).strip(), re.IGNORECASE)
    )


def _names_tokens(row: list[str]) -> bool:
    """A header names its tokens and its tags."""
    names = {cell.casefold().removesuffix("s") for cell in row} | {cell.casefold() for cell in row}
    return bool(names.intersection(TOKEN_NAMES) and names.intersection(TAG_NAMES))
