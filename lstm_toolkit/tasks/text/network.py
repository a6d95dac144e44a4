"""The recurrent path of the text classifier: embeddings, LSTM, and each feature's maximum over the text."""

from typing import Any

import keras
import numpy as np
from keras import ops

from lstm_toolkit.data.batching import pad
from lstm_toolkit.data.text.vocabulary import sort_by_count
from lstm_toolkit.data.tokens import PADDING, UNKNOWN
from lstm_toolkit.tasks.networks import recurrent_stack
from lstm_toolkit.tasks.text.vectors import embedding_table, pretrained


def embedded_words(counts: dict[str, int], chosen: Any) -> tuple[list[str], np.ndarray | None]:
    """Return the words that get an embedding, and its first weights if those are pretrained."""
    common = list(counts)[: chosen.vocabulary_size]
    vectors = pretrained(chosen.vectors, common, chosen.vocabulary_size) if chosen.vectors else {}
    # A word seen once could only be memorised; as the unknown word, it teaches what to do with new ones.
    repeated = [word for word in common if counts[word] > 1]
    # Sorted by digest alone, so that the order does not show which of the source's words occur in a row.
    words = list(dict.fromkeys([*repeated, *sort_by_count(dict.fromkeys(vectors, 1))]))
    return words, embedding_table(words, vectors, chosen.embedding_size, chosen.seed) if vectors else None


def lstm_scores(words: Any, embedded: int, chosen: Any, score_layer: keras.Layer) -> Any:
    """Ids from `embedded` on are known to the n-gram path alone, and are unknown words here."""
    ids = ops.where(words < embedded, words, UNKNOWN)
    mask = ops.not_equal(words, PADDING)
    start = keras.initializers.RandomNormal(stddev=chosen.embedding_spread)
    x = keras.layers.Embedding(embedded, chosen.embedding_size, start, name="embedding")(ids)
    x = recurrent_stack(x, chosen, mask, input_dropout=chosen.dropout, maximum=True)
    return score_layer(keras.layers.Dropout(chosen.dropout)(x))


def with_words_dropped(rows: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A padded training batch that lacks some of its words, so that no answer hangs on one."""
    return pad([row[rng.random(len(row)) >= share] for row in rows])
