import operator

import keras
import numpy as np
import tensorflow as tf


def randomise(layer, rng, scale=0.4):
    """Constant weights would hide swapped gates."""
    for weight in layer.trainable_weights:
        weight.assign(rng.normal(size=weight.shape) * scale)
    return layer


def normal(rng, *shape):
    return tf.constant(rng.normal(size=shape), tf.float32)


def outputs_and_gradients(layer, x, state=None, graph=False, call=operator.call, **arguments):
    """Everything that the layer returns, then the gradients of a fixed random mix of it."""

    def run(x, state):
        with tf.GradientTape() as tape:
            tape.watch([x, *(state or [])])
            results = keras.tree.flatten(
                call(layer, x, **({"initial_state": state} if state else {}), **arguments)
            )
            mix = np.random.default_rng(1)
            loss = sum(tf.reduce_sum(tf.cast(r, "float32") * normal(mix, *r.shape)) for r in results)
        return results + tape.gradient(loss, [x, *(state or []), *layer.trainable_weights])

    return [np.float32(value) for value in (tf.function(run, autograph=False) if graph else run)(x, state)]


def assert_all_close(actual, expected, tolerance=1e-4):
    for one, other in zip(keras.tree.flatten(actual), keras.tree.flatten(expected), strict=True):
        np.testing.assert_allclose(np.float32(one), np.float32(other), atol=tolerance, rtol=tolerance)
