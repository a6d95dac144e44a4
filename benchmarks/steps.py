"""One forward and backward pass of a layer, with gradients of its input and weights, in each framework."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf


def inputs(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def keras_step(layer: keras.Layer, x: np.ndarray, mask: np.ndarray | None = None) -> Callable[[], object]:
    """The layer inside a `tf.function`, as `fit` calls it."""
    layer.build(x.shape)
    tensors = (tf.constant(x, layer.compute_dtype), None if mask is None else tf.constant(mask))

    @tf.function(autograph=False)
    def step(x: tf.Tensor, mask: tf.Tensor | None) -> list:
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(layer(x, mask=mask, training=True))
        return tape.gradient(loss, [x, *layer.trainable_weights])

    return lambda: step(*tensors)


def torch_step(
    x: np.ndarray, units: int, sequences: bool, lengths: list[int] | None = None
) -> Callable[[], object]:
    """PyTorch's LSTM, given its input time first, as it prefers. With lengths, it is packed."""
    import torch

    layer = torch.nn.LSTM(x.shape[-1], units)
    given = torch.tensor(x.swapaxes(0, 1).copy(), requires_grad=True)

    def step() -> object:
        if lengths is None:
            outputs, (h, _) = layer(given)
        else:
            packed, (h, _) = layer(
                torch.nn.utils.rnn.pack_padded_sequence(given, lengths, enforce_sorted=False)
            )
            outputs = packed.data
        return torch.autograd.grad((outputs if sequences else h).sum(), [given, *layer.parameters()])

    return step
