"""How an estimator loads its inputs: paths, and the data frames of any library, with one schema."""

import os
from pathlib import Path
from typing import Any, ClassVar

import keras
import pandas as pd

from lstm_toolkit.data.schema import TableSchema
from lstm_toolkit.data.tables import TABLE_SUFFIXES, TableReader, convert_to_pandas, get_content_suffix
from lstm_toolkit.runs.state import plain
from lstm_toolkit.tasks.settings import READER_SETTINGS

_MAX_PATH_LENGTH = 4096
_COLUMN_SETTINGS = (
    *("text", "label", "source", "target", "token", "tag", "sentence", "path"),
    *("id", "group", "time", "series", "features", "past", "future", "static"),
)


class ReaderMixin:
    """Only `_fit_schema` and `_restore_schema` change the estimator.

    Attributes:
        schema_: How the training table was read. Later tables are read with the same meaning.
    """

    accepts_raw_text: ClassVar[bool] = False  # whether a `str` input can be the data itself
    schema_: TableSchema
    _earlier: Any

    def read(self, path: Path) -> Any:
        """Read a user's file as `train` and `evaluate` take it."""
        return self._create_reader().read_table(path)

    def _known_columns(self) -> dict[str, Any] | None:
        """The `columns_` of this fit, or else those of the model that it continues."""
        return getattr(self, "columns_", getattr(self._earlier, "columns_", None))

    def _expected_columns(self) -> list[str]:
        """Names that the user gave or that training found. They tell a header from a first row of data."""
        settings = [getattr(self, key, None) for key in _COLUMN_SETTINGS]
        roles = [names for role, names in (self._known_columns() or {}).items() if role != "layout"]
        names = keras.tree.flatten([*settings, *roles])
        return [name for name in names if isinstance(name, str)]

    def _create_reader(self) -> TableReader:
        schema = getattr(self, "schema_", getattr(self._earlier, "schema_", None))
        settings: dict[str, Any] = {name: getattr(self, name, None) for name in READER_SETTINGS}
        has_texts = hasattr(self, "text") or hasattr(self, "source")  # the settings that name a text column
        return TableReader(self._expected_columns(), has_texts=has_texts, schema=schema, **settings)

    def _load_input(self, data: Any) -> Any:
        """Return a path or a data frame of any library as `read` would return it, and other inputs as is."""
        if type(data) is tuple and len(data) == 2 and not isinstance(data[1], str | os.PathLike):
            return tuple(map(self._load_input, data))  # `(X, y)`, and not two texts or clips
        if isinstance(data, list) and data and convert_to_pandas(data[0]) is not data[0]:
            return list(map(convert_to_pandas, data))
        data = self.read(Path(os.path.expanduser(data))) if self._is_path(data) else convert_to_pandas(data)
        return self._create_reader().apply_schema(data) if isinstance(data, pd.DataFrame) else data

    def _is_path(self, data: Any) -> bool:
        if not isinstance(data, str) or "\n" in data or "\0" in data or len(data) > _MAX_PATH_LENGTH:
            return isinstance(data, os.PathLike)
        path = os.path.expanduser(data)
        if self.accepts_raw_text:
            return os.path.isfile(path) and bool(Path(path).suffix)
        return os.path.exists(path) or get_content_suffix(Path(path)) in {*TABLE_SUFFIXES, ".txt"}

    def _fit_schema(self, data: Any) -> Any:
        """Set `schema_` from the training input, and return that input as `_load_input` does."""
        data, reader = self._load_input(data), self._create_reader()
        settings = {name: getattr(self, name, None) for name in (*READER_SETTINGS, "decimal")}
        overrides = plain({name: value for name, value in settings.items() if value is not None})
        table = data[0] if type(data) is tuple and data else data
        self.schema_ = reader.schema or reader.infer_schema(table, overrides)
        return self._load_input(data)

    def _get_schema_state(self) -> dict[str, Any]:
        return {"schema": self.schema_._asdict()} if hasattr(self, "schema_") else {}

    def _restore_schema(self, state: dict[str, Any]) -> None:
        if "schema" in state:
            self.schema_ = TableSchema(**state["schema"])
