"""A causal network as a function of its state, found by following the Keras graph.

The network may have causal convolutions with strides, then recurrent layers, then sums and maxima over time,
and then any head. The convolutions are simply run again over the few steps that they can still see.

The state only ever takes in whole strides, while an answer must also cover the unfinished one, and must end
at the last step that held a value. So a chunk is run twice, side by side in one batch: for the answer, and
for the state. A single step needs only one run, which the state then takes in or not.
"""

import math
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lstm_toolkit.export.graph import RECURRENT, Call, follow, inputs_of
from lstm_toolkit.export.recurrence import state_sizes
from lstm_toolkit.layers import MaxPooling
from lstm_toolkit.layers.pooling import masked_maximum

Parts = dict[Any, tf.Tensor]  # the pieces of a state by key, each (streams, size)


def _is_sum(operation: Any) -> bool:
    return type(operation).__name__ == "Sum" and list(np.atleast_1d(operation.axis)) == [1]


class CausalNetwork:
    """`channels` and `mask` are the symbolic tensors of `model` at which the stream enters.

    Attributes:
        sizes: Each piece of the state and its size.
    """

    def __init__(self, model: keras.Model, channels: Any, mask: Any) -> None:
        self.output, self.entrance, self.channels = model.output, (channels, mask), channels.shape[2]
        arguments, keywords = inputs_of(next(x for x in model.layers if isinstance(x, RECURRENT)).output)
        self.middle = arguments[0], keywords["mask"]  # what the first recurrent layer takes
        self.stride, reach = 1, 0
        for layer in model.layers:
            if isinstance(layer, keras.layers.Conv1D):
                reach += (
                    (layer.kernel_size[0] - 1) * layer.dilation_rate[0] + 1 - layer.strides[0]
                ) * self.stride
                self.stride *= layer.strides[0]
        self.behind = math.ceil(reach / self.stride) * self.stride  # earlier steps that an output can see
        self.kept = self.behind + self.stride - 1

        self.carried: dict[Any, int] = {}
        for operation in model.operations:
            if isinstance(operation, RECURRENT):
                sizes = state_sizes(operation)
            elif isinstance(operation, MaxPooling):
                sizes = [operation.output.shape[1], 1]  # and whether there has been a step
            else:
                sizes = [operation.output.shape[1]] if _is_sum(operation) else []
            self.carried |= {(id(operation), part): size for part, size in enumerate(sizes)}
        # The kept steps have one more channel, which is 0 before the stream's start.
        own = {"kept": self.kept * (self.channels + 1), "phase": int(self.stride > 1)}
        self.sizes = {key: size for key, size in own.items() if size} | self.carried

    def step(self, call: Call, x: tf.Tensor, state: Parts) -> tuple[tf.Tensor, Parts]:
        """Take in `(streams, 1, channels)`. Return the answers and the next state."""
        x, real, phase, after = self._window(x, 1, state)
        if self.stride > 1:
            real &= tf.range(x.shape[1]) <= self.behind + phase
        x, _ = self._convolved(partial(_with_convolutions_as_products, call), x, real)
        answers, carried = self._carried_on(call, x, None, state)
        if self.stride > 1:
            is_whole = tf.equal(phase, self.stride - 1)
            carried = {key: tf.where(is_whole, part, state[key]) for key, part in carried.items()}
        return answers, after | carried

    def chunk(self, call: Call, x: tf.Tensor, ends: tf.Tensor, state: Parts) -> tuple[tf.Tensor, Parts]:
        """Take in `(streams, time, channels)`. The answers are those after `ends` `(streams, 1)` steps."""
        steps = tf.shape(x)[1]
        x, real, phase, after = self._window(x, steps, state)
        whole = tf.zeros_like(ends) + (phase + steps) // self.stride * self.stride
        within = tf.range(self.kept + steps)[None] < self.behind + tf.concat([phase + ends, whole], 0)
        x, real = self._convolved(call, _twice(x), within if real is None else within & _twice(real))
        answers, carried = self._carried_on(call, x, real, {key: _twice(state[key]) for key in self.carried})
        return tf.split(answers, 2)[0], after | {key: tf.split(part, 2)[1] for key, part in carried.items()}

    def _window(self, x: tf.Tensor, steps: Any, state: Parts) -> tuple[tf.Tensor, Any, Any, Parts]:
        """Put the kept steps before `x`, and shift each stream so that a stride begins at `behind`.

        Also return which steps lie after the stream's start (None for all), how many steps the unfinished
        stride had, and the next state of both.
        """
        if not self.kept:
            return x, None, 0, {}
        kept = tf.reshape(state["kept"], (-1, self.kept, self.channels + 1))
        window = tf.concat([kept, tf.pad(x, [[0, 0], [0, 0], [0, 1]], constant_values=1)], 1)
        phase, after = 0, {"kept": tf.reshape(window[:, -self.kept :], (-1, self.sizes["kept"]))}
        if self.stride > 1:
            phase, length = tf.cast(state["phase"], tf.int32), self.kept + steps
            shifted = tf.minimum(tf.range(length)[None] + (self.stride - 1) - phase, length - 1)
            window = tf.gather(window, shifted, batch_dims=1)
            after["phase"] = tf.cast((phase + steps) % self.stride, tf.float32)
        return window[:, :, :-1], window[:, :, -1] > 0, phase, after

    def _convolved(self, call: Call, x: tf.Tensor, real: Any) -> tuple[tf.Tensor, Any]:
        """What the first recurrent layer takes, and its mask, without the strides that it has seen."""
        if not self.kept:
            return x, real
        given = x * tf.expand_dims(tf.cast(real, tf.float32), 2), real
        x, real = follow(self.middle, zip(self.entrance, given, strict=True), call)
        return x[:, self.behind // self.stride :], real[:, self.behind // self.stride :]

    def _carried_on(self, call: Call, x: tf.Tensor, real: Any, before: Parts) -> tuple[tf.Tensor, Parts]:
        """Run the rest of the network from a state. `real` is None for a single step."""
        after: Parts = {}

        def carrying(operation: Any, *arguments: Any, **keywords: Any) -> Any:
            keys = [key for key in self.carried if key[0] == id(operation)]
            state = [before[key] for key in keys]
            if isinstance(operation, RECURRENT):
                result, *state = call(operation, *arguments, initial_state=state, mask=real, with_state=True)
            elif isinstance(operation, MaxPooling):
                result, *_ = state = _maximum_so_far(arguments[0], real, *state)
            else:
                result = call(operation, *arguments, **keywords)
                if keys:
                    result += state[0]
                    state = [result]
            after.update(zip(keys, state, strict=True))
            return result

        # A constant mask broadcasts over the streams, and whatever is made of it folds away.
        mask = tf.constant([[True]]) if real is None else real
        return follow(self.output, zip(self.middle, (x, mask), strict=True), carrying), after


def _maximum_so_far(x: tf.Tensor, real: Any, largest: tf.Tensor, begun: tf.Tensor) -> list[tf.Tensor]:
    if real is None:
        x = tf.squeeze(x, 1)
        return [tf.where(begun > 0, tf.maximum(largest, x), x), tf.maximum(begun, 1)]
    mask = tf.concat([begun > 0, real], 1)
    largest = masked_maximum(tf.concat([largest[:, None], x], 1), mask)
    return [largest, tf.reduce_max(tf.cast(mask, tf.float32), 1, keepdims=True)]


def _with_convolutions_as_products(call: Call, layer: Any, *arguments: Any, **keywords: Any) -> Any:
    """Over a few steps of known number, a convolution spends most of its time changing layouts."""
    if not isinstance(layer, keras.layers.Conv1D) or layer.padding != "valid" or layer.groups != 1:
        return call(layer, *arguments, **keywords)
    taps = np.arange(layer.kernel_size[0]) * layer.dilation_rate[0]
    starts = np.arange(0, arguments[0].shape[1] - taps[-1], layer.strides[0])
    kernel = tf.reshape(layer.kernel, (-1, layer.filters))
    sums = tf.reshape(tf.gather(arguments[0], starts[:, None] + taps, axis=1), (-1, kernel.shape[0])) @ kernel
    outputs = layer.activation(sums + layer.bias if layer.use_bias else sums)
    return tf.reshape(outputs, (-1, len(starts), layer.filters))


def _twice(values: tf.Tensor) -> tf.Tensor:
    return tf.concat([values, values], 0)
