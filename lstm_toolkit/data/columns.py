"""Find a column by the name that the user gave, or by being the only one that fits."""

import logging
from collections.abc import Iterable, Sequence

import pandas as pd

from lstm_toolkit.data.cells import folded
from lstm_toolkit.errors import InputError, suggestion

logger = logging.getLogger(__name__)

MAX_NAMES_LISTED = 30


def find_column(frame: pd.DataFrame, name: str, key: str) -> str:
    """Return the frame's own spelling of `name`, which the user gave for the setting `key`.

    Case and spacing are ignored, unless they are all that tells two columns apart.
    """
    if frame.columns.dtype == "str" and frame.columns.is_unique and name in frame.columns:
        return name  # A search would make a table of thousands of columns take quadratic time.
    matches = [column for column in frame.columns if column == name]
    matches = matches or [column for column in frame.columns if folded(column) == folded(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(
            f"{key}={name!r} fits several columns: {format_names(matches)}. Spell one exactly, or rename it."
        )
    raise InputError(
        f"There is no column {name!r}.{suggestion(str(name), map(str, frame.columns))} "
        f"The columns are {format_names(list(frame.columns))}. Name one with {key}=NAME."
    )


def find_columns(frame: pd.DataFrame, names: str | Sequence[str] | None, key: str) -> list[str]:
    """`find_column` for none, one or several names, which may be one text with commas."""
    if isinstance(names, str) and "," in names and names not in frame.columns:
        names = [name.strip() for name in names.split(",")]
    listed = [] if names is None else [names] if isinstance(names, str | int) else names
    return list(dict.fromkeys(find_column(frame, name, key) for name in listed))


def choose_column(frame: pd.DataFrame, name: str | None, key: str, candidates: list[str]) -> str:
    """Return the column that the user named, or else the only one of `candidates`."""
    if name is not None:
        return find_column(frame, name, key)
    if len(candidates) == 1:
        logger.info("Using the column %r for %s.", candidates[0], key)
        return candidates[0]
    if candidates:
        problem = f"Several columns could be the {key}: {format_names(candidates)}"
    else:
        problem = f"No column looks like the {key}. The columns are {format_names(list(frame.columns))}"
    raise InputError(f"{problem}. Name one with {key}=NAME.")


def called(word: str, names: Iterable[str]) -> list[str]:
    """Those of `names` that are `word` or its plural."""
    return [name for name in names if folded(name) in (word, f"{word}s")]


def format_names(names: Sequence[str]) -> str:
    listed = ", ".join(map(repr, names[:MAX_NAMES_LISTED]))
    return listed + (f" and {len(names) - MAX_NAMES_LISTED} more" if len(names) > MAX_NAMES_LISTED else "")
