"""Sentences and their tags, from lists, tables and files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data import conll
from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.cells import folded
from lstm_toolkit.data.columns import called, choose_column, find_column
from lstm_toolkit.data.lines import is_table, numbered_lines
from lstm_toolkit.data.tables import TableReader, get_content_suffix
from lstm_toolkit.data.tables.headers import MAX_TITLE_ROWS
from lstm_toolkit.data.values import is_numeric
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.classification.labels import merge_spellings, read_labels
from lstm_toolkit.tasks.tagging.encoding import MAX_TOKENS, tokenised
from lstm_toolkit.tasks.tagging.scoring import by_sentence, flat

MIN_DOCUMENT_COUNT = 20  # With fewer, one document is too large a part of the data to hold out.
_LISTS = (list, tuple, np.ndarray, pd.Series)


def token_chunks(path: Path, size: int, names: dict[str, Any], reader: TableReader) -> Iterator[pd.DataFrame]:
    """A file's rows, with no sentence cut in two. TSV without a header is a token-per-line file."""
    given = list(filter(None, names.values()))
    is_tsv = get_content_suffix(path) == ".tsv" and not reader.header
    if not is_table(path, reader) or (is_tsv and not _has_header(path, given, reader)):
        yield from conll.Layout(path, reader).chunks(size)
        return
    rest = None
    for chunk in replace(reader, expected=[*conll.TOKEN_NAMES, *given]).read_chunks(path, size):
        chunk = pd.concat([rest, chunk])
        last = _starts(chunk, find_columns(chunk, names, with_tags=False))[-1]
        if last:
            yield chunk[:last]
        rest = chunk[last:]
        _check_length(len(rest), "The last sentence read")
    yield pd.concat([rest])


def _has_header(path: Path, given: list[str], reader: TableReader) -> bool:
    """Whether a line near the top names two columns. One such word alone may be a token."""
    words = [*conll.TOKEN_NAMES, "text", *conll.TAG_NAMES, *map(folded, given)]
    for _, line in islice(numbered_lines(path, reader), MAX_TITLE_ROWS + 1):
        cells = re.split("[\t;,|]", line.replace('"', ""))
        named = {cell for word in words for cell in called(word, cells)}
        if named and len(named | set(filter(conll.names_sentences, cells))) > 1:
            return True
    return False


def find_columns(frame: pd.DataFrame, names: dict[str, Any], with_tags: bool) -> dict[str, Any]:
    """The `token`, `sentence` and `tag` columns. Without a header, tokens come first and tags last."""
    found = {"sentence": next(filter(conll.names_sentences, frame.columns), None)}
    if names.get("sentence") is not None:
        found["sentence"] = find_column(frame, names["sentence"], "sentence")
    for key, usual in {"token": (*conll.TOKEN_NAMES, "text"), "tag": conll.TAG_NAMES * with_tags}.items():
        free = [name for name in frame.columns if name not in found.values()]
        free = [name for name in free if not conll.is_document_column(name)] or free
        candidates = [name for word in usual for name in called(word, free)][:1]
        if not candidates and all(str(name).startswith("column ") for name in free):
            words = [name for name in free if len(free) <= 2 or not is_numeric(frame[name])]
            candidates = words[:1] if key == "token" else free[-1:]
        if key == "token" and not free:  # A lone column called `sentence` holds whole sentences.
            return {"token": found["sentence"], "sentence": None}
        if key == "token":
            free = [name for name in free if not any(called(word, [name]) for word in conll.TAG_NAMES)]
        if usual:
            found[key] = choose_column(frame, names.get(key), key, candidates or free)
    return found


def _starts(frame: pd.DataFrame, columns: dict[str, Any]) -> np.ndarray:
    """The places of the rows that begin a sentence."""
    tokens = frame[columns["token"]].dropna()
    is_text = len(tokens) and tokens.map(lambda cell: " " in str(cell).strip()).mean() > 0.5
    if len(tokens) and (isinstance(tokens.iloc[0], _LISTS) or is_text):
        return np.arange(len(frame))
    if columns["sentence"] is not None:  # It may be filled in on a sentence's first row only.
        names = frame[columns["sentence"]].ffill().bfill().astype("str").str.strip()
        return np.flatnonzero(np.diff(pd.factorize(names)[0], prepend=-2))
    if frame.index.name != "row":
        raise InputError(
            "The table has a token a row, and no column of sentences. Name it with sentence=NAME."
        )
    return np.flatnonzero(np.diff(frame.index, prepend=-2) > 1)  # A file's row numbers skip its empty rows.


def from_table(frame: pd.DataFrame, columns: dict[str, Any]) -> tuple[Any, Any]:
    """Return the sentences, and their tags or None. A row holds a token, or a whole sentence."""
    starts = _starts(frame, columns)
    tokens, tags = frame[columns["token"]], frame[columns["tag"]] if "tag" in columns else None

    def gathered(column: pd.Series) -> Any:
        if len(starts) < len(frame):
            return np.split(column.to_numpy(object), starts[1:])
        # Tagged sentences are cut at spaces alone, as their tags are.
        return column if tags is None else column.map(lambda x: x.split() if isinstance(x, str) else x)

    if tags is None:
        return gathered(tokens), None
    if len(starts) < len(frame):
        read_labels(tags, len(frame))  # for its error, which can name the file's rows
    return gathered(tokens), gathered(tags)


def find_document_ids(frame: pd.DataFrame, columns: dict[str, Any]) -> np.ndarray | None:
    """Return each sentence's document, if the table marks enough documents to split by them."""
    names = [
        name for name in frame.columns if conll.is_document_column(name) and name not in columns.values()
    ]
    if not names:
        return None
    ids = pd.factorize(frame[names[0]].ffill().astype("str"))[0][_starts(frame, columns)]
    return ids if len(np.unique(ids)) >= MIN_DOCUMENT_COUNT else None


def as_sentences(X: Any) -> np.ndarray:
    """Lists of tokens. A sentence given as one text is cut at spaces and punctuation."""
    if isinstance(X, str | bytes) or not hasattr(X, "__iter__"):
        raise InputError(f"Expected a list of sentences, and got one {type(X).__name__}. Put it in a list.")
    sentences = object_array(list(X))
    is_text = np.array([not isinstance(sentence, _LISTS) for sentence in sentences], bool)
    sentences[is_text] = tokenised([_text(sentence) for sentence in sentences[is_text]])
    sentences[~is_text] = object_array([list(map(_text, sentence)) for sentence in sentences[~is_text]])
    for number, sentence in enumerate(sentences, 1):
        _check_length(len(sentence), f"Sentence {number}")
    return sentences


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip(" ") or cell
    return "" if np.ndim(cell) == 0 and pd.isna(cell) else str(cell)


def _check_length(tokens: int, which: str) -> None:
    if tokens > MAX_TOKENS:
        raise InputError(
            f"{which} has {tokens:,} tokens, and the limit is {MAX_TOKENS:,}. A file needs a blank line "
            "after each sentence, or a column named by sentence=NAME."
        )


def merge_tag_spellings(
    tags: np.ndarray, case_sensitive: bool | None, classes: np.ndarray | None
) -> np.ndarray:
    """Give the tags of a file one spelling per class, by the rules for a classifier's labels."""
    merged = merge_spellings(pd.Series(flat(tags), dtype=object), case_sensitive, classes)
    return object_array([row.tolist() for row in by_sentence(merged.to_numpy(object), tags)])


def as_tags(y: Any, sentences: np.ndarray) -> np.ndarray:
    """Lists of tags, as they are spelled."""
    if y is None or isinstance(y, str) or len(y := list(y)) != len(sentences):
        raise InputError(f"A tagger needs a list of tags for each of the {len(sentences)} sentences.")
    for number, (tokens, tags) in enumerate(zip(sentences, y, strict=True), 1):
        count = len(tags) if isinstance(tags, _LISTS) else 0
        if count != len(tokens):
            raise InputError(f"Sentence {number} has {len(tokens)} tokens and a list of {count} tags.")
    if not any(map(any, sentences)):
        raise InputError("There are no tokens.")
    numbers = np.repeat(np.arange(1, len(y) + 1), [len(tokens) for tokens in sentences])
    column = pd.Series([tag for tags in y if isinstance(tags, _LISTS) for tag in tags], numbers, object)
    return object_array([part.tolist() for part in by_sentence(read_labels(column, len(column)), sentences)])
