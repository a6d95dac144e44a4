"""Unicode NFC: by `unicodedata` for Python strings, and by table lookups for graphs, which have no such op.

Both functions take `enabled=False` for runs of format 1, whose tokenizers do not normalize.
"""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import tensorflow as tf

from lstm_toolkit.data.batching import object_array

_CODE_POINT_COUNT = 0x110000
_NORMALIZABLE_CODE_POINTS = range(0x30000)  # Higher planes have no decompositions or combining classes.
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
_MAX_DECOMPOSITION_LENGTH = 4
# Text below U+0300, the first combining mark, is always in NFC.
_TRIVIALLY_NORMALIZED = r"[\x{0}-\x{2ff}]*"


def normalize_texts(texts: Iterable[str], enabled: bool = True) -> np.ndarray:
    """Return an object array of `texts` in NFC."""
    return object_array([unicodedata.normalize("NFC", text) if enabled else text for text in texts])


def detect_unicode_form(texts: Sequence[str] | np.ndarray) -> Literal["NFC", "NFD"]:
    """Return "NFD" if `texts` are decomposed throughout and differ from their NFC, and otherwise "NFC"."""
    is_composed = all(unicodedata.is_normalized("NFC", text) for text in texts)
    return (
        "NFD" if not is_composed and all(unicodedata.is_normalized("NFD", text) for text in texts) else "NFC"
    )


def normalize_tensor(texts: tf.Tensor, enabled: bool = True) -> tf.Tensor:
    """Return the 1-D string tensor `texts` in NFC, by the algorithm of Unicode Standard Annex 15."""
    if not enabled:
        return texts

    def normalize() -> tf.Tensor:
        decoded = tf.strings.unicode_decode(texts, "UTF-8")
        code_points, row_ids = _decompose(tf.cast(decoded.values, tf.int64), decoded.value_rowids())
        code_points, row_ids = tf.while_loop(
            lambda *_: True,
            _compose_pairs,
            (_reorder_marks(code_points, row_ids), row_ids),
            (tf.TensorShape([None]), tf.TensorShape([None])),
            maximum_iterations=_MAX_DECOMPOSITION_LENGTH - 1,
        )
        rows = tf.RaggedTensor.from_value_rowids(
            tf.cast(code_points, tf.int32), row_ids, decoded.nrows(), validate=False
        )
        return tf.strings.unicode_encode(rows, "UTF-8")

    is_normalized = tf.reduce_all(tf.strings.regex_full_match(texts, _TRIVIALLY_NORMALIZED))
    return tf.cond(is_normalized, lambda: texts, normalize)


class _SortedTable(NamedTuple):
    """A lookup table of constants. Unlike a hash table, it is no resource that an export must track."""

    keys: np.ndarray
    values: np.ndarray  # with a last row of zeros for absent keys

    @classmethod
    def from_dict(cls, entries: Mapping[int, int | list[int]]) -> _SortedTable:
        keys = sorted(entries)
        values = np.array([entries[key] for key in keys], np.int64)
        return cls(np.array(keys, np.int64), np.concatenate([values, np.zeros_like(values[:1])]))

    def lookup(self, queries: tf.Tensor) -> tf.Tensor:
        keys = tf.constant(self.keys)
        indices = tf.minimum(tf.searchsorted(keys, queries), len(self.keys) - 1)
        return tf.gather(self.values, tf.where(tf.gather(keys, indices) == queries, indices, len(self.keys)))


class _UnicodeTables(NamedTuple):
    decompositions: _SortedTable  # code point -> its NFD, padded with zeros
    combining_classes: _SortedTable
    compositions: _SortedTable  # first * _CODE_POINT_COUNT + second -> composite


@cache
def _build_tables() -> _UnicodeTables:
    decompositions, combining_classes, compositions = {}, {}, {}
    for code_point in _NORMALIZABLE_CODE_POINTS:
        character = chr(code_point)
        if combining_class := unicodedata.combining(character):
            combining_classes[code_point] = combining_class
        if (decomposed := unicodedata.normalize("NFD", character)) == character:
            continue
        if code_point not in _HANGUL_SYLLABLES:  # They contain no marks, so they would recompose unchanged.
            decompositions[code_point] = [*map(ord, decomposed.ljust(_MAX_DECOMPOSITION_LENGTH, "\0"))]
        if unicodedata.is_normalized("NFC", character):
            first = unicodedata.normalize("NFC", decomposed[:-1])
            compositions[ord(first) * _CODE_POINT_COUNT + ord(decomposed[-1])] = code_point
    build = _SortedTable.from_dict
    return _UnicodeTables(build(decompositions), build(combining_classes), build(compositions))


def _decompose(code_points: tf.Tensor, row_ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    parts = _build_tables().decompositions.lookup(code_points)
    is_first = np.arange(_MAX_DECOMPOSITION_LENGTH) == 0
    indices = tf.where((parts > 0) | is_first)
    parts = tf.gather_nd(parts, indices)
    return tf.where(parts > 0, parts, tf.gather(code_points, indices[:, 0])), tf.gather(
        row_ids, indices[:, 0]
    )


def _find_sequence_starts(combining_classes: tf.Tensor, row_ids: tf.Tensor) -> tf.Tensor:
    """Mark each starter (combining class 0), and the first code point of each row."""
    return (combining_classes == 0) | (row_ids != _shift_right(row_ids, -1))


def _shift_right(values: tf.Tensor, fill_value: int | bool) -> tf.Tensor:
    return tf.pad(values, [[1, 0]], constant_values=fill_value)[:-1]


def _reorder_marks(code_points: tf.Tensor, row_ids: tf.Tensor) -> tf.Tensor:
    """Sort the marks after each starter by combining class. `top_k` is stable."""
    classes = _build_tables().combining_classes.lookup(code_points)
    sequence_ids = tf.cumsum(tf.cast(_find_sequence_starts(classes, row_ids), tf.int64))
    return tf.gather(code_points, tf.math.top_k(-(sequence_ids * 256 + classes), tf.size(classes)).indices)


def _compose_pairs(code_points: tf.Tensor, row_ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Merge each starter with the first unblocked code point that composes with it."""
    tables = _build_tables()
    classes = tables.combining_classes.lookup(code_points)
    is_start = _find_sequence_starts(classes, row_ids)
    # The index of the last start before each code point. Index 0 has none, and is excluded by its row.
    start_indices = tf.gather(tf.where(is_start)[:, 0], tf.cumsum(tf.cast(is_start, tf.int32)) - 1)
    start_indices = _shift_right(start_indices, 0)
    previous_classes = _shift_right(classes, 0)
    is_unblocked = (row_ids == _shift_right(row_ids, -1)) & (
        (previous_classes == 0) | (previous_classes < classes)
    )
    pair_keys = tf.gather(code_points, start_indices) * _CODE_POINT_COUNT + code_points
    composites = tables.compositions.lookup(pair_keys)
    is_candidate = is_unblocked & (composites > 0)
    # A starter that merges into its predecessor takes its own successor in the next iteration.
    candidates = tf.where(is_candidate & ~tf.gather(is_candidate, start_indices))[:, 0]
    candidate_starts = tf.gather(start_indices, candidates)
    is_first = candidate_starts != _shift_right(candidate_starts, -1)
    merged, starts = candidates[is_first], candidate_starts[is_first]
    code_points = tf.tensor_scatter_nd_update(code_points, starts[:, None], tf.gather(composites, merged))
    code_points = tf.tensor_scatter_nd_update(code_points, merged[:, None], -tf.ones_like(merged))
    return code_points[code_points >= 0], row_ids[code_points >= 0]
