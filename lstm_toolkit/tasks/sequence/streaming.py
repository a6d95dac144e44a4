"""A one-directional sequence model as a function of its state, for `stream()` and for the exports."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import tensorflow as tf

from lstm_toolkit.errors import InputError
from lstm_toolkit.export.graph import Call
from lstm_toolkit.export.program import Program
from lstm_toolkit.export.recurrence import call_with, loop
from lstm_toolkit.streaming.network import CausalNetwork
from lstm_toolkit.streaming.stream import Stepper, fingerprint_of
from lstm_toolkit.tasks.sequence.answers import final_answer, get_input_dtype, subtract_offsets
from lstm_toolkit.tasks.sequence.preparation import filled


def obstacle(estimator: Any) -> str | None:
    """The settings with which this model would stream, or None if it does."""
    needed = {"bidirectional": "bidirectional=false", "random_filters": "random_filters=0"}
    wrong = [needed[key] for key in needed if estimator.chosen_[key]]
    if estimator.chosen_["bidirectional"] and estimator.random_filters is None:
        wrong = wrong[:1]  # A one-directional model has no filters by default.
    return " and ".join(wrong) or None


class Streamed:
    """Adds the filling of gaps to the network, and the answer that stands while a stream is in a gap."""

    def __init__(self, estimator: Any, real: str = "float64") -> None:
        if settings := obstacle(estimator):
            raise InputError(
                f"This model needs whole sequences, so it cannot stream. Train it with {settings}."
            )
        model = estimator.model_
        self.preparation, self.features = model.get_layer("preparation"), model.input.shape[2]
        self.network = CausalNetwork(model, *self.preparation.output)
        self.answer = partial(final_answer, estimator, real=real)
        self.subtract_offsets, self.input_dtype = (
            partial(subtract_offsets, estimator),
            get_input_dtype(estimator),
        )
        self.of_nothing = estimator._predict_batch(np.full((1, 1, self.features), np.nan, np.float32))
        own = {"last_values": self.features, "last_answer": model.output.shape[1], "has_answer": 1}
        self.sizes = own | self.network.sizes
        self.size = sum(self.sizes.values())

    def specs(self, name: str) -> dict[str, tf.TensorSpec]:
        """The inputs of "step" or of "stream"."""
        shape = [None, self.features] if name == "step" else [None, None, self.features]
        return {"values": tf.TensorSpec(shape, self.input_dtype), "state": tf.TensorSpec([None, self.size])}

    def __call__(self, call: Call, values: tf.Tensor, state: tf.Tensor) -> dict[str, tf.Tensor]:
        before = dict(zip(self.sizes, tf.split(state, list(self.sizes.values()), 1), strict=True))
        values = self.subtract_offsets(values)
        missing, preparation = tf.math.is_nan(values), self.preparation
        known = tf.where(missing, 0.0, 1.0)
        scaled = preparation.scaled(values)
        if values.shape.rank == 2:
            last = tf.where(missing, before["last_values"], scaled)
            has_value = tf.reduce_max(known, 1, keepdims=True) > 0
            found, after = self.network.step(
                call, tf.expand_dims(preparation.channels(last, known), 1), before
            )
        else:
            x = tf.concat([before["last_values"][:, None], tf.where(missing, 0.0, scaled)], 1)
            x = tf.ensure_shape(filled(x, tf.pad(known, [[0, 0], [1, 0], [0, 0]]))[:, 1:], values.shape)
            counted = tf.cast(tf.reduce_max(known, 2), tf.int32) * tf.range(1, tf.shape(x)[1] + 1)
            last, ends = x[:, -1], tf.reduce_max(counted, 1, keepdims=True)
            has_value = ends > 0
            found, after = self.network.chunk(call, preparation.channels(x, known), ends, before)

        # As in a whole sequence, steps without any value count only once a value follows them.
        standing = tf.where(before["has_answer"] > 0, before["last_answer"], self.of_nothing)
        found = tf.where(has_value, found, standing)
        after |= {
            "last_values": last,
            "last_answer": found,
            "has_answer": tf.maximum(before["has_answer"], 1),
        }
        return self.answer(found) | {"next_state": tf.concat([after[key] for key in self.sizes], 1)}


def stepper(estimator: Any) -> Stepper:
    streamed = Streamed(estimator)

    @cache
    def traced(name: str, fused: bool) -> Callable:
        function = tf.function(partial(streamed, call_with(loop)), autograph=False, jit_compile=fused)
        return function.get_concrete_function(*streamed.specs(name).values())

    def advance(values: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (np.abs(values) > np.finfo(np.float32).max).any():
            raise InputError(
                "A step holds infinity, or a value too large for float32. Use NaN for a missing value."
            )
        # XLA makes a step three times faster, but compiles again for each number of streams.
        if values.shape[1] == 1:
            function, values = traced("step", len(values) == 1), values[:, 0]
        else:
            function = traced("stream", False)
        outputs = function(tf.constant(values), tf.constant(state))
        state = outputs.pop("next_state").numpy()
        return outputs.popitem()[1].numpy(), state

    return Stepper(
        advance,
        streamed.features,
        streamed.size,
        fingerprint_of(estimator.model_.weights),
        streamed.input_dtype,
    )


def programs(estimator: Any, real: str = "float64") -> dict[str, Program]:
    """The exports' state-in, state-out functions, if the model streams.

    Each sample goes on from the middle of a sequence, and must end at `predict`'s answer for the whole.
    """
    if obstacle(estimator):
        return {}
    streamed, served, own = Streamed(estimator, real), estimator._serving(), estimator._stepper
    sample, (output,) = served.sample["sequences"], served.expected
    made = {}
    for name, middle in (("stream", 13), ("step", sample.shape[1] - 1)):
        state = own.advance(sample[:, :middle], np.zeros((len(sample), own.size), np.float32))[1]
        rest = sample[:, middle:]
        expected = {output: served.expected[output], "next_state": own.advance(rest, state)[1]}
        request = {"values": rest[:, 0] if name == "step" else rest, "state": state}
        made[name] = Program(streamed, streamed.specs(name), request, expected)
    return made
