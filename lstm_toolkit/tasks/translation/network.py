"""The encoder and the decoder, and the search that `predict` and the SavedModel both run."""

from types import SimpleNamespace
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from lstm_toolkit.data.pieces import BOUNDARY
from lstm_toolkit.data.tokens import PADDING, UNKNOWN
from lstm_toolkit.layers import AttentionDecoder
from lstm_toolkit.tasks.networks import recurrent_layer, recurrent_stack


def build_network(chosen: Any, source_classes: int, target_classes: int) -> keras.Model:
    """From `source` and the `target` so far, each step's `scores`, and the `attention` if there is any."""
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in ("source", "target")}
    mask = ops.not_equal(inputs["source"], PADDING)
    spread = chosen.units**-0.5
    x = keras.layers.Embedding(
        source_classes, chosen.units, keras.initializers.RandomNormal(stddev=0.3), name="source_embedding"
    )(inputs["source"])
    # The two directions share the units, so that the memory is as wide as the decoder.
    each_way = SimpleNamespace(**vars(chosen) | {"units": -(-chosen.units // (1 + chosen.bidirectional))})
    x = recurrent_stack(keras.layers.Dropout(chosen.dropout)(x), each_way, mask)
    memory = keras.layers.Dropout(chosen.dropout, name="memory")(x)
    # One table reads the target's tokens and scores them (Press and Wolf, 2017).
    table = keras.layers.ReversibleEmbedding(
        target_classes,
        chosen.units,
        True,
        keras.initializers.RandomNormal(stddev=spread),
        name="target_embedding",
    )
    score = None if chosen.attention == "none" else chosen.attention
    decoder = AttentionDecoder(
        chosen.units,
        chosen.layers,
        score,
        chosen.dropout,
        recurrent_layer(chosen),
        bool(score),
        name="decoder",
    )
    embedded = keras.layers.Rescaling(0.3 / spread, name="target_scale")(table(inputs["target"]))
    outputs, *attention = keras.tree.flatten(decoder(embedded, memory, memory_mask=mask))
    return keras.Model(
        inputs, {"scores": table(outputs, reverse=True)} | ({"attention": attention[0]} if score else {})
    )


def scoring(network: keras.Model) -> keras.Model:
    return keras.Model(network.input, network.output["scores"])


def search(
    network: keras.Model, source: tf.Tensor, reach: list[float], beam_size: int, length_penalty: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's best target and its score. For `n` source tokens it is within `reach[0] * n + reach[1]`."""
    encoder = keras.Model(network.input["source"], network.get_layer("memory").output)
    table, mask = network.get_layer("target_embedding"), source != PADDING
    barred = tf.one_hot(UNKNOWN, table.input_dim, -1e30, 0.0)
    return network.get_layer("decoder").beam_search(
        encoder(source, training=False),
        lambda tokens: network.get_layer("target_scale")(table(tokens)),
        lambda outputs: table(outputs, reverse=True) + barred,
        tf.math.ceil(reach[0] * tf.math.count_nonzero(mask, 1, dtype=tf.float32) + reach[1]),
        mask,
        beam_size,
        length_penalty,
        BOUNDARY,
        BOUNDARY,
    )
