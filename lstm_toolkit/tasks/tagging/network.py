"""Each word's embedding and an LSTM over its spelling, then an LSTM over the sentence."""

from typing import Any

import keras
from keras import ops

from lstm_toolkit.data.tokens import PADDING
from lstm_toolkit.layers import LSTM, Bidirectional
from lstm_toolkit.layers.cells import register
from lstm_toolkit.tasks.networks import recurrent_stack
from lstm_toolkit.tasks.tagging.encoding import SPELLING

_CHARACTER_SIZE = 32


@register
class ByWord(keras.layers.Layer):
    """From a row for each word of a batch back to `(batch, time, features)`."""

    def call(self, rows: Any, words: Any) -> Any:
        return ops.reshape(rows, (*ops.shape(words), rows.shape[-1]))

    def compute_output_shape(self, rows_shape: tuple, words_shape: tuple) -> tuple:
        return *words_shape, rows_shape[-1]


def build_network(chosen: Any, words: int, characters: int, classes: int) -> keras.Model:
    inputs = {
        "words": keras.Input((None,), dtype="int32", name="words"),
        "characters": keras.Input((None, SPELLING), dtype="int32", name="characters"),
    }
    spread, spelt = keras.initializers.RandomNormal, ops.reshape(inputs["characters"], (-1, SPELLING))
    letters = keras.layers.Embedding(characters, _CHARACTER_SIZE, spread(stddev=0.5), name="letters")(spelt)
    reader = Bidirectional(LSTM(-(-chosen.units // 2), use_cudnn=False), name="both_ways_0")
    spellings = ByWord()(reader(letters, mask=ops.not_equal(spelt, PADDING)), inputs["words"])
    embedded = keras.layers.Embedding(words, chosen.embedding_size, spread(stddev=0.05), name="embedding")
    x = keras.layers.Dropout(chosen.dropout)(ops.concatenate([embedded(inputs["words"]), spellings], -1))
    x = recurrent_stack(x, chosen, ops.not_equal(inputs["words"], PADDING))
    return keras.Model(
        inputs, keras.layers.Dense(classes, name="scores")(keras.layers.Dropout(chosen.dropout)(x))
    )
