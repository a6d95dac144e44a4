"""A language model as a stream: text in, the next token's probabilities out."""

from typing import Any

import numpy as np
import tensorflow as tf

from lstm_toolkit.errors import InputError
from lstm_toolkit.streaming.stream import Stepper, Stream, fingerprint_of
from lstm_toolkit.tasks.language.writing import Writer


def stream_inputs(writer: Writer) -> dict[str, tf.TensorSpec]:
    return {
        "text": tf.TensorSpec([None], tf.string),
        "state": tf.TensorSpec(writer.network.input["state"].shape),
    }


def text_stepper(writer: Writer) -> Stepper:
    specs = stream_inputs(writer)
    function = tf.function(writer.advance, autograph=False).get_concrete_function(*specs.values())

    def advance(texts: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = function(tf.constant(texts), tf.constant(state))
        return outputs["probabilities"].numpy(), outputs["next_state"].numpy()

    return Stepper(advance, 1, specs["state"].shape[1], fingerprint_of(writer.network.weights))


class TextStream(Stream):
    """`step` and `chunk` both take a text, or with `streams=n` a list of texts of any lengths."""

    def _as_chunk(self, values: Any, count: int, has_time: bool) -> np.ndarray:
        texts = np.atleast_1d(np.array([values] if self._single else values, object))
        if (
            isinstance(values, str) != self._single
            or texts.shape != (count,)
            or not all(isinstance(text, str) for text in texts)
        ):
            raise InputError(f"This stream takes {'a text' if self._single else f'a list of {count} texts'}.")
        return np.array([text.encode(errors="replace") for text in texts], object)
