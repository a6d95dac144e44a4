"""What the sequence estimators share: their input forms, prediction files and export."""

import copy
import logging
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data.columns import find_column
from lstm_toolkit.data.directories import SplitData, list_class_directory, read_class_directory
from lstm_toolkit.data.examples import as_groups, content_keys
from lstm_toolkit.data.partition import partitioned
from lstm_toolkit.data.ts_format import TsFile, is_ts, read_ts, read_ts_chunks
from lstm_toolkit.data.values import as_labels
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.messages import speaking
from lstm_toolkit.paths import expand_path
from lstm_toolkit.tasks.sequence import baseline, directories, learning
from lstm_toolkit.tasks.sequence.answers import get_input_dtype, subtract_offsets
from lstm_toolkit.tasks.sequence.arrays import as_sequences, check_axis_order, compute_offsets
from lstm_toolkit.tasks.sequence.frames import as_table
from lstm_toolkit.tasks.sequence.layout import find_layout
from lstm_toolkit.tasks.sequence.settings import TableSettings
from lstm_toolkit.tasks.sequence.splits import Sequences
from lstm_toolkit.tasks.sequence.tables import Cut, check_steps, cut_table, default_window, id_columns
from lstm_toolkit.tasks.supervised import Supervised

logger = logging.getLogger(__name__)

_ROWS_AT_ONCE, _VALUES_AT_ONCE = 100_000, 1_000_000
CHUNK_FILE_COUNT = 500


class SequenceInputs(TableSettings, Supervised):
    """Takes arrays, lists, tables, `.ts` files, and directories with a file for each sequence.

    Attributes:
        columns_: The table's layout and columns, if it was fitted on a table.
        n_features_in_: The features at each step; for `(n, time)` input the columns, as scikit-learn has it.
        feature_offsets_: What is subtracted from each feature before `model_` gets it as float32. It is None
            unless a feature varies by too little, relative to its level, for float32.
    """

    baseline_name = baseline.NAME
    answer_key: ClassVar[str]  # the setting that names the column of answers
    columns_: dict[str, Any]
    n_features_in_: int
    feature_offsets_: np.ndarray | None

    @abstractmethod
    def _as_answers(self, column: pd.Series) -> pd.Series:
        """Parse a table's answers, row by row."""

    @abstractmethod
    def _window_answers(self, cut: Cut, answers: pd.Series) -> pd.Series:
        """One answer for each window of a recording."""

    @abstractmethod
    def _targets(self, y: Any, rows: int) -> np.ndarray:
        """Check one answer for each sequence."""

    @abstractmethod
    def _table_of(self, rows: pd.DataFrame, outputs: np.ndarray) -> pd.DataFrame:
        """`rows`, with the predictions beside them."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags

    def read(self, path: Path) -> Any:
        if (path := expand_path(path)).is_dir():
            return read_class_directory(path, directories.SUFFIXES, partial(self._load_files, path))
        return read_ts(path) if is_ts(path) else self._create_reader().read_table(path)

    def _load_files(self, directory: Path, listing: pd.DataFrame) -> pd.DataFrame:
        return directories.load_sequence_files(directory, listing, self._create_reader(), self.answer_key)

    def _get_offsets(self, steps: np.ndarray) -> np.ndarray | None:
        """Return `feature_offsets_`. The first data of a fit sets them, from its sample `steps`."""
        if not hasattr(self, "feature_offsets_"):
            self.feature_offsets_ = (
                self._earlier.feature_offsets_ if self._earlier else compute_offsets(steps)
            )
        return self.feature_offsets_

    def _examples(self, X: Any, y: Any, groups: Any, labelled: bool) -> Sequences:
        return self._named_examples(X, y, groups, labelled)[0]

    def _named_examples(self, X: Any, y: Any, groups: Any, labelled: bool) -> tuple[Sequences, pd.DataFrame]:
        """The examples, and a table that names each. The first data of a fit settles the columns."""
        learning_now = labelled and not hasattr(self, "n_features_in_")
        X = self._load_input(Path(X) if isinstance(X, str) else X)
        if isinstance(X, SplitData):
            raise InputError("The directory has a training and a test split. Pass one of the two.")
        rows, spans, recordings, table = None, None, None, as_table(X)
        is_array = table is None and not isinstance(X, TsFile)
        if table is not None:
            cut, y, groups = self._cut(*table, y, groups, labelled, learning_now)
            X, rows, recordings = cut.sequences, cut.rows, cut.recordings
            spans = None if recordings is None else np.column_stack([cut.starts, cut.stops])
        elif self.window and learning_now:
            raise InputError("window= cuts a table with an answer on each row. These are whole sequences.")
        elif isinstance(X, TsFile):
            X, y, rows = X.sequences, X.labels if y is None else y, pd.DataFrame({"line": X.lines})
        get_offsets = self._get_offsets if table is None else None  # `_cut` has subtracted them.
        sequences = as_sequences(X, get_offsets, is_array and bool(self.channels_first))
        if is_array and learning_now and self.channels_first is None and not self._earlier:
            check_axis_order(sequences)
        if len(sequences) and self._has_model():
            self._check_features(sequences[0].shape[1])
        rows = pd.DataFrame({"sequence": np.arange(len(sequences))}) if rows is None else rows
        if not labelled:
            return Sequences(sequences, np.zeros(len(sequences), np.uint64)), rows
        if not len(sequences):
            raise InputError("There are no sequences.")
        if learning_now:
            self.n_features_in_ = np.shape(X)[1] if getattr(X, "ndim", 0) == 2 else sequences[0].shape[1]
        keys, groups = content_keys(x.tobytes() for x in sequences), as_groups(groups, len(sequences))
        if groups is not None and len(pd.unique(groups)) == 1:
            logger.info("All rows are of one group, so the scores say nothing of other groups.")
            groups = None
        examples = Sequences(sequences, keys, None, groups, None, spans, recordings)
        if table is not None and (self._known_columns() or {}).get("layout") in ("long", "recording"):
            examples.names = np.array([" · ".join(map(str, row)) for row in rows.to_numpy(object)], object)
        if spans is not None and y.hasnans:
            logger.info("%d windows have no %s, and are left out.", y.isna().sum(), self.answer_key)
            examples, y = examples.take(np.flatnonzero(y.notna())), y.dropna()
        if not len(examples):
            raise InputError(f"No window has a {self.answer_key}. Fill the column, or set a shorter window=.")
        examples.targets = self._targets(y, len(examples))
        return examples, rows

    def _check_features(self, given: int) -> None:
        if given != (expected := self.model_.input.shape[2]):
            raise InputError(
                f"These sequences have {given} features a step, and the model was trained on {expected}. "
                "Arrays are (sequences, time, features); a single sequence needs a list around it."
            )

    def _cut(
        self, frame: pd.DataFrame, roles: dict, y: Any, groups: Any, labelled: bool, learning_now: bool
    ) -> tuple[Cut, Any, Any]:
        """Cut a table, and give an answer and a group for each sequence. `y` and `groups` may be by row."""
        key, settings = self.answer_key, SimpleNamespace(**self.get_params())
        index = roles.pop("index")
        vars(settings).update({name: role for name, role in roles.items() if getattr(self, name) is None})
        by_row = labelled and y is not None and len(y) == len(frame)
        if columns := self._known_columns():
            check_steps(frame, columns)
        else:
            columns = find_layout(
                frame, settings, key, labelled and y is None, index, y if labelled else None
            )
        if directories.FILE_COLUMN in columns["id"] and directories.FILE_COLUMN not in frame:
            frame = frame.assign(**{directories.FILE_COLUMN: "1"})  # The table is one sequence.
        if learning_now:
            self.columns_ = columns
        if groups is None and labelled and columns["group"] in frame and not self._has_model():
            groups = frame[columns["group"]]
        by_group = None
        if groups is not None and len(groups) == len(frame):
            by_group = as_labels(pd.Series(np.asarray(groups), frame.index))
        answers = None
        if labelled and y is None:
            answers = self._as_answers(
                frame[find_column(frame, columns[key] or getattr(self, key) or key, key)]
            )
        elif by_row and columns["layout"] != "wide":
            answers = self._as_answers(pd.Series(np.ravel(y), frame.index))

        def window_for(order: np.ndarray, lengths: np.ndarray) -> tuple[int, int]:
            if "window" not in columns:
                labels = answers.iloc[order] if answers is not None and key == "label" else None
                columns["window"] = self.window or default_window(lengths, labels)
            stride = self.stride or max(1, columns["window"] // 2)
            logger.info("Cutting with window=%d and stride=%d.", columns["window"], stride)
            return columns["window"], stride

        cut = cut_table(frame, columns, settings, by_group, window_for, self._get_offsets)
        is_recording = cut.recordings is not None
        if answers is not None:
            y = self._window_answers(cut, answers) if is_recording else cut.each(answers, key)
        elif labelled and is_recording:
            raise InputError(
                f"The recording has {len(frame)} rows, and y has {len(y)}. Give one for each row."
            )
        elif labelled and columns["layout"] == "long":
            y = cut.aligned(y)
        return cut, y, groups if by_group is None else cut.last(by_group)

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Train. Rows of one of `groups` stay on one side of the validation split."""
        super().fit(X, y, groups)
        _ = self._predict_batch  # Traced now, because scikit-learn wants `predict` to change nothing.
        return self

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        return learning.run(self._predict_batch, inputs)

    def predict_table(self, X: Any) -> pd.DataFrame:
        """The predictions beside each sequence's id, or each window's start and end."""
        check_is_fitted(self)
        with speaking(self.verbose):
            examples, rows = self._named_examples(X, None, None, labelled=False)
            if not len(examples):
                raise InputError("There are no sequences.")
            return self._table_of(rows, self._outputs(examples.inputs))

    def predict_file(self, path: Path | None, future: Path | None = None) -> Iterator[pd.DataFrame]:
        if path is None or future is not None:
            raise InputError(
                "This model needs a table or a .ts file, given with --data, and takes no --future."
            )
        check_is_fitted(self)
        if (path := expand_path(path)).is_dir():
            listing = list_class_directory(path, directories.SUFFIXES)
            for start in range(0, len(listing), CHUNK_FILE_COUNT):
                yield self.predict_table(
                    self._load_files(path, listing.iloc[start : start + CHUNK_FILE_COUNT])
                )
            return
        if is_ts(path):
            yield from map(self.predict_table, read_ts_chunks(path, _VALUES_AT_ONCE))
            return
        rest = self._create_reader().read_chunks(path, _ROWS_AT_ONCE)
        chunks = chain([first := next(rest)], rest)
        # All pieces must be read alike, also by a model that has met no table before.
        settled = copy.copy(self)
        columns = self._known_columns() or find_layout(first, self, self.answer_key, False, [], None)
        settled.columns_ = columns
        settled._predict_batch = self._predict_batch  # A copy would trace it again.
        if columns["layout"] == "wide":
            yield from map(settled.predict_table, chunks)
            return
        if directories.FILE_COLUMN in columns["id"] and directories.FILE_COLUMN not in first:
            chunks = chain(chunk.assign(**{directories.FILE_COLUMN: path.name}) for chunk in chunks)
        with partitioned(
            chunks, lambda rows: id_columns(rows, columns), columns["time"], _ROWS_AT_ONCE
        ) as pieces:
            settled.dayfirst = pieces.dayfirst if self.dayfirst is None else self.dayfirst
            yield from map(settled.predict_table, pieces)

    def _serving_of(self, answer: Callable[[tf.Tensor], dict], checked: str) -> Serving:
        """The sample has a whole sequence, one with gaps and a padded one. `checked` names `_outputs`."""
        preparation = self.model_.get_layer("preparation")
        noise = np.random.default_rng(0).normal(size=(3, 50, len(preparation.scale)))
        sample = (preparation.centre + noise * preparation.scale).astype(np.float32)
        if self.feature_offsets_ is not None:
            sample = sample + self.feature_offsets_
        sample[1, ::7, 0] = sample[2, 20:] = np.nan
        return Serving(
            function=lambda sequences: answer(self.model_(subtract_offsets(self, sequences))),
            inputs={"sequences": tf.TensorSpec([None, None, sample.shape[2]], get_input_dtype(self))},
            sample={"sequences": sample},
            expected={checked: self._outputs(as_sequences(sample, self._get_offsets))},
        )
