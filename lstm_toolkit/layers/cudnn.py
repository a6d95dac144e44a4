"""The plain cell on a GPU, through Keras's cuDNN routine where that gives the same result."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from keras.src.backend.tensorflow import rnn as keras_rnn


def run(layer: Any, x: Any, state: list, mask: Any, portable: Callable[[], tuple]) -> tuple:
    """Return `(last output, outputs, [h, c])`, from `portable()` for a mask that cuDNN cannot take."""
    cell = layer.cell

    def fused() -> tuple:
        weights = [tf.cast(weight, x.dtype) for weight in (cell.kernel, cell.recurrent_kernel, cell.bias)]
        return keras_rnn.lstm(
            x, *state, mask, *weights, cell.activation, cell.recurrent_activation,
            return_sequences=layer.return_sequences, go_backwards=layer.go_backwards,
        )  # fmt: skip

    if mask is None:
        return fused()
    # cuDNN gives zeros at masked steps, and as the last output that of the last real step.
    if layer.zero_output_for_mask != layer.return_sequences:
        return portable()
    right_padded = tf.reduce_all(mask[:, :-1] | ~mask[:, 1:])
    return tf.cond(right_padded & tf.reduce_all(mask[:, 0]), fused, portable)
