"""Tokens and a state in, the next token's scores and the next state out; and the same with the state kept."""

from itertools import pairwise
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from lstm_toolkit.export.recurrence import state_sizes
from lstm_toolkit.tasks.language.endings import Endings
from lstm_toolkit.tasks.networks import recurrent_layer

_ENDING_ROWS, _ENDING_SIZE, _ENDING_DROPOUT = 2**19, 16, 0.4


def build_network(chosen: Any, classes: int) -> keras.Model:
    """Negative tokens are padding, which leaves the state and the scores as they were."""
    stack = [
        recurrent_layer(
            chosen,
            return_sequences=True,
            return_state=True,
            dropout=chosen.dropout if depth > 1 else 0.0,
            recurrent_dropout=chosen.recurrent_dropout,
            name=f"recurrent_{depth}",
        )
        for depth in range(1, chosen.layers + 1)
    ]
    sizes = [size for layer in stack for size in state_sizes(layer)]
    edges = np.cumsum([0, *[chosen.ngrams] * (chosen.ngrams > 1), *sizes]).tolist()
    tokens, state = (
        keras.Input((None,), dtype="int32", name="tokens"),
        keras.Input((edges[-1],), name="state"),
    )
    before, after = (state[:, start:end] for start, end in pairwise(edges)), []
    mask, spread = ops.greater_equal(tokens, 0), keras.initializers.RandomNormal(stddev=0.5)
    x = keras.layers.Embedding(classes, chosen.embedding_size, spread, name="embedding")(
        ops.maximum(tokens, 0)
    )
    if chosen.tokens != "characters":  # A character's few features have none to spare.
        x = keras.layers.Dropout(chosen.dropout)(x)
    looked_up = []
    if chosen.ngrams > 1:
        rows, recent = Endings(chosen.ngrams, _ENDING_ROWS, name="endings")(tokens, next(before))
        found = keras.layers.Embedding(_ENDING_ROWS, _ENDING_SIZE, "zeros", name="ngrams")(rows)
        # The table would learn the text by heart in two epochs, so whole n-grams go missing in training.
        found = keras.layers.Dropout(_ENDING_DROPOUT, (None, None, None, 1))(found)
        looked_up.append(keras.layers.Reshape((-1, (chosen.ngrams - 1) * _ENDING_SIZE))(found))
        x = ops.concatenate([x, *looked_up], 2)
        after.append(recent)
    for layer in stack:
        x, *last = layer(x, initial_state=[next(before) for _ in state_sizes(layer)], mask=mask)
        after += last
    x = keras.layers.Dropout(chosen.dropout, (None, 1, None))(x)
    scores = keras.layers.Dense(classes, name="scores")(
        ops.concatenate([x, *looked_up], 2) if looked_up else x
    )
    return keras.Model(
        {"tokens": tokens, "state": state}, {"scores": scores, "state": ops.concatenate(after, 1)}
    )


def blank_state(network: keras.Model, rows: Any) -> tf.Tensor:
    return tf.zeros((rows, network.input["state"].shape[1]))


class _Carried(keras.layers.Layer):
    """Keeps each lane's state from batch to batch. No gradient passes through a variable's assignment."""

    def __init__(self, network: keras.Model, lanes: int) -> None:
        super().__init__()
        self.network = network
        self.state = self.add_weight((lanes, network.input["state"].shape[1]), "zeros", trainable=False)
        self.built = True

    def call(self, inputs: dict[str, Any], training: bool = False) -> Any:
        # By lane number, since a replica of a distributed job sees only some rows of a batch.
        state = tf.gather(self.state.value, inputs["lane"]) * inputs["goes_on"][:, None]
        outputs = self.network({"tokens": inputs["tokens"], "state": state}, training=training)
        self.state.value.scatter_update(tf.IndexedSlices(outputs["state"], inputs["lane"]))
        return outputs["scores"]

    def compute_output_shape(self, inputs_shape: Any) -> tuple:
        return self.network.output["scores"].shape


def carrying_state(network: keras.Model, lanes: int) -> keras.Model:
    """The model to train on `Chunks.batches`. It shares the network's weights."""
    inputs = {
        "tokens": keras.Input((None,), dtype="int32", name="tokens"),
        "lane": keras.Input((), dtype="int32", name="lane"),
        "goes_on": keras.Input((), name="goes_on"),
    }
    return keras.Model(inputs, _Carried(network, lanes)(inputs))
