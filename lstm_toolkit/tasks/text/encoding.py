"""Texts as the integer inputs of the model: word ids, and for short texts their characters too."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np
import tensorflow as tf

from lstm_toolkit.data import tokens
from lstm_toolkit.data.batching import object_array, pad
from lstm_toolkit.data.text.normalization import normalize_tensor, normalize_texts
from lstm_toolkit.data.text.vocabulary import lookup_token_ids, sort_by_count
from lstm_toolkit.layers.compiled import thread_count

MAX_CHARACTERS = 1000
_MAX_WORDS = 500_000
_TEXTS = [tf.TensorSpec([None], tf.string)]


def _map_chunks(function: Callable, chunks: Iterable) -> Iterator:
    """TensorFlow's string operations use one core each, but release the GIL."""
    threads = thread_count()
    for some in batched(chunks, 4 * threads, strict=False):
        if len(some) == 1:
            yield function(some[0])
        else:
            with ThreadPool(threads) as pool:
                yield from pool.map(function, some)


@tf.function(input_signature=_TEXTS, autograph=False)
def _counted(texts: tf.Tensor) -> tuple:
    words, _, counts = tf.unique_with_counts(tokens.split(texts).values)
    return words, counts


def count_words(texts: Sequence[str] | np.ndarray) -> dict[str, int]:
    """Each token's count, commonest first."""
    counts: Counter[str] = Counter()
    for words, numbers in _map_chunks(_counted, tokens.in_chunks(normalize_texts(texts))):
        counts.update(dict(zip(map(bytes.decode, words.numpy()), numbers.numpy().tolist(), strict=True)))
    return {word: counts[word] for word in sort_by_count(counts)[:_MAX_WORDS]}


class Encoded:
    """The model's inputs for many texts: by input name, an array of each text's ids."""

    def __init__(self, rows: dict[str, np.ndarray]) -> None:
        self.rows = rows
        self.lengths = np.array([len(row) for row in rows["words"]])

    def batch(self, numbers: np.ndarray) -> dict[str, np.ndarray]:
        return {name: pad(rows[numbers]) for name, rows in self.rows.items()}


class Encoder:
    def __init__(
        self, words: Sequence[str], max_tokens: int, characters: bool, normalizes_unicode: bool = True
    ) -> None:
        self.normalizes_unicode = normalizes_unicode
        self.table, self.max_tokens, self.characters = tokens.lookup_table(words), max_tokens, characters
        self._flat = tf.function(self._flatten, _TEXTS, autograph=False).get_concrete_function()

    def words(self, text: str) -> list[str]:
        """One text's tokens, as the model reads them."""
        chunk = next(tokens.in_chunks(normalize_texts([text], self.normalizes_unicode)))
        words = tokens.trimmed(tokens.split(chunk), self.max_tokens)
        return [word.decode() for word in words.values.numpy()]

    def ragged(self, texts: tf.Tensor) -> dict[str, tf.RaggedTensor]:
        """The caller has normalized `texts`."""
        words = tokens.trimmed(tokens.split(texts), self.max_tokens)
        inputs = {"words": words.with_values(lookup_token_ids(self.table, words.values))}
        if self.characters:
            spaced = " " + tf.strings.reduce_join(words, axis=1, separator=" ") + " "
            inputs["characters"] = tokens.trimmed(tf.strings.unicode_decode(spaced, "UTF-8"), MAX_CHARACTERS)
        return inputs

    def padded(self, texts: tf.Tensor) -> dict[str, tf.Tensor]:
        """With one more column of padding, so that a batch of empty texts still has a step."""
        inputs = self.ragged(normalize_tensor(texts, self.normalizes_unicode))
        return {name: tf.pad(rows.to_tensor(), [[0, 0], [0, 1]]) for name, rows in inputs.items()}

    def _flatten(self, texts: tf.Tensor) -> dict[str, Any]:
        return {name: (rows.values, rows.row_splits) for name, rows in self.ragged(texts).items()}

    def encode(self, texts: Sequence[str] | np.ndarray) -> Encoded:
        rows: dict[str, list[np.ndarray]] = {}
        for chunk in _map_chunks(
            self._flat, tokens.in_chunks(normalize_texts(texts, self.normalizes_unicode))
        ):
            for name, (values, splits) in chunk.items():
                rows.setdefault(name, []).extend(np.split(values.numpy(), splits.numpy()[1:-1]))
        return Encoded({name: object_array(parts) for name, parts in rows.items()})
