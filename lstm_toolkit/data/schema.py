"""The record of how a table was read, which `fit` stores and which decides ambiguous cases in later files."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypedDict

import pandas as pd

type MissingValues = str | float | Sequence[str | float]

# Keys of `DataFrame.attrs`: the schema of the table's own file, and that of the estimator that loaded it.
FILE_SCHEMA, TRAINING_SCHEMA = "schema", "training_schema"


class NumberFormat(TypedDict):
    decimal: str | None  # None for a column of integers without separators
    marks: str  # which of "." and "," occur, as the decimal mark or as the thousands separator
    unit: str


class TableSchema(NamedTuple):
    """A tuple, because pandas requires that `attrs` be serializable as JSON.

    Attributes:
        encoding: The Python codec of a text file.
        delimiter: A character, "whitespace", or "none" for one cell per line.
        header: The row number of the column names, from 1, or False if there are none.
        sheet: The sheets of a workbook, or the members of a zip archive, that were read.
        na_values: The setting of that name. None enables the check for sentinel values.
        decimal: The decimal mark that the values in the first rows of the file prove, if any.
        number_formats: By case-folded column name, for the numeric columns that were stored as text.
        overrides: The reader settings that were not None in training.
    """

    encoding: str | None = None
    delimiter: str | None = None
    header: int | None = None
    sheet: Sequence[str] | None = None
    na_values: MissingValues | None = None
    decimal: str | None = None
    number_formats: Mapping[str, NumberFormat] = {}
    overrides: Mapping[str, Any] = {}

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """pandas deep-copies `attrs` for each column access, which would be quadratic in the column count."""
        return self


def get_schema(data: pd.DataFrame | pd.Series, key: str) -> TableSchema | None:
    """Return the schema under `key` in `data.attrs`."""
    schema = data.attrs.get(key)
    return schema if isinstance(schema, TableSchema) else None
