"""The linear path of the text classifier: which n-grams a text has, each with a weight for every class.

Word n-grams remember phrases that are too rare for the LSTM; character n-grams see through typos.
"""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import sparse

from lstm_toolkit.data.batching import in_row_order, prediction_batches
from lstm_toolkit.data.limits import up_to
from lstm_toolkit.layers.cells import register
from lstm_toolkit.tasks.classification.linear import fit_svm
from lstm_toolkit.tasks.text.encoding import Encoded

ORDERS = {"words": (1, 2), "characters": (2, 3, 4, 5)}
_MAX_WEIGHTS, _KEYS_AT_ONCE = 8_000_000, 1 << 20
_MULTIPLIER = 6364136223846793005  # odd, so that multiplying by it loses nothing in 64 bits
_NO_KEY = np.iinfo(np.int64).max


def ngram_hashes(inputs: dict[str, Any]) -> Iterator[tuple[str, int, tf.Tensor]]:
    """For each input and order, a 64-bit hash of the n-gram that starts at each place."""
    for kind, (name, orders) in enumerate(ORDERS.items()):
        if name in inputs:
            ids = tf.cast(inputs[name], tf.int64)
            keys = tf.fill(tf.shape(ids), tf.constant(kind + 1, tf.int64))
            for order in range(1, max(orders) + 1):
                last = tf.pad(ids, [[0, 0], [0, order - 1]])[:, order - 1 :]
                keys = (keys + last) * _MULTIPLIER + order
                if order in orders:
                    yield name, order, tf.where(last > 0, keys, _NO_KEY)


def ngram_keys(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
    """Each row's distinct n-grams as hashes, ascending, with `_NO_KEY` for padding and repeats."""
    keys = tf.concat([hashes for _, _, hashes in ngram_hashes(inputs)], axis=1)
    keys = tf.math.top_k(keys, tf.shape(keys)[1]).values[:, ::-1]
    return tf.where(keys == tf.pad(keys, [[0, 0], [1, 0]], constant_values=_NO_KEY)[:, :-1], _NO_KEY, keys)


@register
class NgramScores(keras.layers.Layer):
    """`presence @ kernel / sqrt(presence @ squares) + bias`: linear in weighted n-grams of unit length."""

    def __init__(self, ngrams: int, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ngrams, self.classes = ngrams, classes
        shapes = {"kernel": (ngrams, classes), "squares": (ngrams, 1), "bias": (classes,)}
        self.keys = self.add_weight((ngrams,), "zeros", "int64", trainable=False, name="keys")  # ascending
        self.kernel, self.squares, self.bias = (
            self.add_weight(shape, "zeros", trainable=False, name=name) for name, shape in shapes.items()
        )

    def call(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        keys = ngram_keys(inputs)
        places = tf.where(keys != _NO_KEY)
        keys = tf.gather_nd(keys, places)
        found = tf.minimum(tf.searchsorted(self.keys.value, keys), self.ngrams - 1)
        known = tf.gather(self.keys.value, found) == keys
        columns, rows, count = found[known], places[:, 0][known], tf.shape(inputs["words"])[0]
        total, length = (
            tf.sparse.segment_sum(weights.value, columns, rows, num_segments=count)
            for weights in (self.kernel, self.squares)
        )
        return total * tf.math.rsqrt(length + 1e-12) + self.bias

    def compute_output_shape(self, inputs_shape: dict) -> tuple:
        return inputs_shape["words"][0], self.classes

    def get_config(self) -> dict:
        return super().get_config() | {"ngrams": self.ngrams, "classes": self.classes}


def keys_by_text(encoded: Encoded) -> np.ndarray:
    specs = {name: tf.TensorSpec([None, None], tf.int32) for name in encoded.rows}
    keys_of = tf.function(ngram_keys, [specs], autograph=False)
    batches, found = prediction_batches(encoded.lengths), []
    for batch in batches:
        found.append(
            np.fromiter((row[row != _NO_KEY] for row in keys_of(encoded.batch(batch)).numpy()), object)
        )
    return in_row_order(found, batches)


def presence_matrix(
    encoded: Encoded, training: np.ndarray, classes: int
) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the keys of the training rows' commonest n-grams, and which of them each text has."""
    rows = keys_by_text(encoded)
    keys, counts = _counted(np.concatenate([*rows[training], [_NO_KEY]]))
    # N-grams of a single text teach nothing where there are plenty of others.
    room = min(_MAX_WEIGHTS // classes, max((counts > 1).sum(), 50_000))
    keys = np.sort(keys[np.argsort(-counts, kind="stable")[:room]])
    return keys, presence_of(rows, keys)


def _counted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with counts, but sorting in place: these keys are the largest array of a fit."""
    keys.sort()
    lasts = np.flatnonzero(np.append(keys[1:] != keys[:-1], True))
    return keys[lasts], np.diff(lasts, prepend=-1)


def presence_of(rows: np.ndarray, keys: np.ndarray) -> sparse.csr_array:
    known, blocks = pd.Index(keys), []
    for block in up_to(_KEYS_AT_ONCE, rows, len):
        columns = known.get_indexer(np.concatenate(block)).astype(np.int32)
        starts = np.r_[0, np.cumsum(columns >= 0)][np.cumsum([0, *map(len, block)])].astype(np.int32)
        columns = columns[columns >= 0]
        blocks.append(
            sparse.csr_array((np.ones(len(columns), bool), columns, starts), (len(block), len(keys)))
        )
    return sparse.vstack(blocks, dtype=np.float32)


def weighted(presence: sparse.csr_array, emphasis: np.ndarray) -> sparse.csr_array:
    """Each n-gram by its emphasis, in rows of unit length."""
    values = emphasis[presence.indices]
    values /= np.repeat(np.sqrt(presence @ emphasis**2 + 1e-12), np.diff(presence.indptr))
    return sparse.csr_array((values, presence.indices, presence.indptr), presence.shape)


def ngram_trainer(
    encoded: Encoded, targets: np.ndarray, training: np.ndarray, classes: int
) -> tuple[NgramScores, Callable]:
    """Return the layer, and a function that trains it on given rows and returns its scores for all rows."""
    keys, presence = presence_matrix(encoded, training, classes)
    layer = NgramScores(len(keys), classes, name="ngrams")

    def train_on(rows: np.ndarray) -> np.ndarray:
        emphasis = _emphasis(presence, rows, targets, classes)
        weights, bias = fit_svm(weighted(presence[rows], emphasis), targets[rows], classes)
        kernel, squares = weights * emphasis[:, None], emphasis[:, None] ** 2
        layer.set_weights([keys, kernel, squares, bias])
        return presence @ kernel / np.sqrt(presence @ squares + 1e-12) + bias

    return layer, train_on


def fit_ngrams(
    encoded: Encoded, targets: np.ndarray, training: np.ndarray, classes: int
) -> tuple[NgramScores, np.ndarray]:
    """Return the layer trained on all rows, and each row's scores from when it had seen only `training`."""
    layer, train_on = ngram_trainer(encoded, targets, training, classes)
    scores = train_on(training)
    train_on(np.arange(len(targets)))
    return layer, scores


def _emphasis(presence: sparse.csr_array, rows: np.ndarray, targets: np.ndarray, classes: int) -> np.ndarray:
    """Rarity in `rows`, or between two classes the naive Bayes log ratio (Wang and Manning, 2012)."""

    def holders(among: np.ndarray) -> np.ndarray:
        return 1 + np.bincount(among, minlength=len(targets)).astype(np.float32) @ presence

    if classes == 2 and targets.ndim == 1:
        one, other = (holders(rows[targets[rows] == k]) for k in (0, 1))
        return np.abs(np.log(one / one.sum() / (other / other.sum())))
    return 1 + np.log((1 + len(rows)) / holders(rows))
