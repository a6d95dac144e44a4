"""Reading on and writing on, in TensorFlow's operations. `generate` and the SavedModel run this same code."""

from typing import Any

import keras
import tensorflow as tf

from lstm_toolkit.data.pieces import BOUNDARY, Pieces
from lstm_toolkit.data.tokens import UNKNOWN
from lstm_toolkit.export.graph import run_model
from lstm_toolkit.export.recurrence import call_with, loop
from lstm_toolkit.tasks.language.network import blank_state
from lstm_toolkit.tasks.token_losses import IGNORED

GENERATE_INPUTS = {
    "prompt": tf.TensorSpec([None], tf.string),
    "length": tf.TensorSpec([], tf.int32),
    "temperature": tf.TensorSpec([], tf.float32),
    "top_k": tf.TensorSpec([], tf.int32),  # 0 for no limit
    "seed": tf.TensorSpec([], tf.int32),
}


class Writer:
    def __init__(self, network: keras.Model, pieces: Pieces, may_end: bool) -> None:
        self.network, self.pieces = network, pieces
        self.barred = [UNKNOWN] if may_end else [UNKNOWN, BOUNDARY]

    def _read(self, tokens: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        outputs = run_model(self.network, {"tokens": tokens, "state": state}, call_with(loop))
        return outputs["scores"][:, -1], outputs["state"]

    def _start(self, rows: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return self._read(tf.fill((rows, 1), BOUNDARY), blank_state(self.network, rows))

    def _padded(self, texts: tf.Tensor) -> tf.Tensor:
        """With one more column of padding, so that empty texts still have a step."""
        return tf.pad(self.pieces.ids(texts).to_tensor(IGNORED), [[0, 0], [0, 1]], constant_values=IGNORED)

    def advance(self, text: tf.Tensor, state: tf.Tensor) -> dict[str, tf.Tensor]:
        """A stream's state starts as zeros, so it is kept as its distance from the state after a boundary."""
        start = self._start(1)[1]
        scores, state = self._read(self._padded(text), state + start)
        return {"probabilities": tf.nn.softmax(scores), "next_state": state - start}

    def generate(self, prompt: Any, length: Any, temperature: Any, top_k: Any, seed: Any) -> dict[str, Any]:
        rows, classes = tf.shape(prompt)[0], len(self.pieces.names)
        penalty = tf.scatter_nd([[token] for token in self.barred], [-1e30] * len(self.barred), [classes])

        def drawn(scores: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
            scores += penalty
            least = tf.math.top_k(scores, tf.clip_by_value(top_k, 1, classes)).values[:, -1:]
            # The largest of scores plus Gumbel noise is a draw from their softmax, with no division by 0.
            uniform = tf.random.stateless_uniform(tf.shape(scores), [seed, step], minval=1e-30)
            noisy = scores - temperature * tf.math.log(-tf.math.log(uniform))
            return tf.argmax(tf.where((top_k > 0) & (scores < least), -1e30, noisy), 1, tf.int32)

        def write(step: Any, ended: Any, written: Any, scores: Any, state: Any) -> tuple:
            token = tf.where(ended, BOUNDARY, drawn(scores, step))
            after = self._read(token[:, None], state)
            return step + 1, token == BOUNDARY, written.write(step + 1, token), *after

        # A boundary comes first, so that there is something to stack even at a length of 0.
        written = tf.TensorArray(tf.int32, 1, dynamic_size=True, element_shape=[None])
        start = (0, tf.zeros(rows[None], tf.bool), written.write(0, tf.fill(rows[None], BOUNDARY)))
        written = tf.while_loop(
            lambda step, ended, *_: (step < length) & ~tf.reduce_all(ended),
            write,
            (*start, *self._read(self._padded(prompt), self._start(rows)[1])),
        )[2]
        return {"text": prompt + self.pieces.joined(tf.transpose(written.stack()))}
