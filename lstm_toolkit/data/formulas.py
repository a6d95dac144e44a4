"""Escape CSV cells that a spreadsheet would evaluate, and reverse that when they are read."""

import re

import pandas as pd

FORMULA_START = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
NUMBER = re.compile(r" *[-+]?(?:[0-9]+(?:[.,][0-9]+)*\.?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?%? *")


def _needs_escape(text: str) -> bool:
    """Text that looks escaped already is escaped again, which makes the escape reversible."""
    text = text.lstrip("'")
    return bool(FORMULA_START.match(text)) and not NUMBER.fullmatch(text)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text`."""
    return "'" + text if _needs_escape(text) else text


def unescape_formula(text: str) -> str:
    """The inverse of `escape_formula`. Other leading apostrophes, as in `'tis`, are kept."""
    return text[1:] if text.startswith("'") and _needs_escape(text) else text


def unescape_formulas(column: pd.Series) -> pd.Series:
    """Apply `unescape_formula` to a column of strings, which may have missing values."""
    is_candidate = column.str.startswith("'", na=False).to_numpy(bool)
    if is_candidate.any():
        column = column.copy()
        column[is_candidate] = [unescape_formula(text) for text in column[is_candidate]]
    return column
