"""The last few tokens at each step, as rows of a table. Looking a phrase up costs less than learning it."""

from typing import Any

import keras
import tensorflow as tf

from lstm_toolkit.layers.cells import register

_MULTIPLIER, _PRIME = 1_000_003, 2**31 - 1


@register
class Endings(keras.layers.Layer):
    """Hashes the last 2, 3, ... `longest` tokens of each step into `rows` numbers.

    Takes `tokens` (batch, time), padded at the end with negative numbers, and the `longest` tokens `before`
    them, as floats. Gives (batch, time, longest - 1), and the next `before`. Padding repeats the last step.
    """

    def __init__(self, longest: int, rows: int, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})  # Half precision would round the tokens.
        self.longest, self.rows = longest, rows

    def call(self, tokens: Any, before: Any) -> tuple[Any, Any]:
        known = tf.concat([tf.cast(before, tf.int64), tf.cast(tokens, tf.int64)], 1)
        read = tf.cumsum(tf.cast(tokens >= 0, tf.int32), 1)
        windows = tf.gather(known, read[..., None] + tf.range(self.longest), batch_dims=1)
        hashes = [tf.ones((), tf.int64)]
        for token in reversed(tf.unstack(windows, self.longest, axis=2)):
            hashes.append((hashes[-1] + token) * _MULTIPLIER % _PRIME)
        numbers = tf.stack(hashes[2:], 2) % self.rows
        return tf.cast(numbers, tf.int32), tf.cast(windows[:, -1], tf.float32)

    def compute_output_spec(self, tokens: Any, before: Any) -> tuple[Any, Any]:
        return keras.KerasTensor((*tokens.shape, self.longest - 1), "int32"), keras.KerasTensor(before.shape)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"longest": self.longest, "rows": self.rows}
