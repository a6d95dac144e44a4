"""A linear path over random dilated filters, which needs far fewer examples than an LSTM.

As in ROCKET and MiniRocket (Dempster et al., 2020 and 2021), a feature is the share of a sequence's steps
at which one fixed filter exceeds its threshold, and ridge regression weighs the features.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from lstm_toolkit.kernels import filter_bank
from lstm_toolkit.layers import paths
from lstm_toolkit.layers.cells import register
from lstm_toolkit.layers.compiled import call_numpy, thread_count

GROUPS = 24  # The filters of a group share their dilation and their channels.
_TAPS = 9
_CHANNELS_IN_A_GROUP = 12
_MOST_PLACES = 400  # at which a typical sequence is looked at
_STEEPNESS = 300.0


@register
class RandomFilters(keras.layers.Layer):
    """From `(batch, time, channels)`, 0 on padding, and its mask to `(batch, groups * filters)`.

    The threshold is a steep ramp, not a step, so that a rounding error cannot flip it.
    """

    def __init__(
        self,
        filters: int,
        dilations: Sequence[int],
        channels: Sequence[Sequence[int]],
        stride: int,
        causal: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.stride, self.causal = filters, stride, causal
        self.dilations, self.channels = list(dilations), [list(group) for group in channels]
        shape = (len(self.dilations), _TAPS * len(self.channels[0]), filters)
        self.kernels = self.add_weight(name="kernels", shape=shape, initializer="zeros", trainable=False)
        self.biases = self.add_weight(name="biases", shape=shape[::2], initializer="zeros", trainable=False)

    def offsets(self, group: int) -> np.ndarray:
        """Where a filter's taps lie, from the step that it is applied at."""
        return (np.arange(_TAPS, dtype=np.int32) - (_TAPS - 1) // (1 if self.causal else 2)) * self.dilations[
            group
        ]

    def call(self, x: Any, present: Any) -> Any:
        if paths.may_leave_portable_path(training=False) and not paths.has_gpu():
            return self._compiled(x, present)
        weight = ops.expand_dims(ops.cast(present[:, :: self.stride], "float32"), 1)
        weight = weight / (6 * ops.maximum(ops.sum(weight, axis=2, keepdims=True), 1.0))
        reach = (_TAPS - 1) * max(self.dilations)
        places = ops.expand_dims(ops.arange(0, ops.shape(x)[1], self.stride, "int32"), 1) + reach
        x = ops.pad(x, [[0, 0], [reach, reach], [0, 0]])
        shares = []
        for group, channels in enumerate(self.channels):
            taps = ops.take(ops.take(x, channels, axis=2), places + self.offsets(group), axis=1)
            taps = ops.reshape(taps, (-1, self.kernels.shape[1]))  # (batch * places, taps * channels)
            above = ops.relu6(ops.matmul(taps, self.kernels[group]) + self.biases[group])
            shares.append(ops.matmul(weight, ops.reshape(above, (ops.shape(x)[0], -1, self.filters))))
        return ops.concatenate(shares, axis=2)[:, 0]

    def _compiled(self, x: Any, present: Any) -> Any:
        """The same, without an array of all responses, and in one operation, which is quick to trace."""
        offsets = np.stack([self.offsets(group) for group in range(len(self.dilations))])
        counted = present & (tf.range(tf.shape(x)[1]) % self.stride == 0)
        fixed = [counted, *map(tf.convert_to_tensor, (self.kernels, self.biases))]

        def call(function: Callable, inputs: list, shape: tuple) -> Any:
            def filters(x: Any, counted: Any, kernels: Any, biases: Any, *more: Any) -> list:
                bank = filter_bank.Bank(kernels, biases, np.array(self.channels), offsets)
                return [function(x, counted, bank, thread_count(), *more)]

            return call_numpy(filters, inputs, [shape])[0]

        @tf.custom_gradient
        def shares(x: Any) -> tuple:
            found = call(filter_bank.shares, [x, *fixed], self.compute_output_spec(x, present).shape)
            return found, lambda upstream: call(filter_bank.gradient, [x, *fixed, upstream], x.shape)

        return shares(x)

    def compute_output_spec(self, x: Any, present: Any) -> Any:
        return keras.KerasTensor((x.shape[0], len(self.dilations) * self.filters))

    def get_config(self) -> dict:
        names = ("filters", "dilations", "channels", "stride", "causal")
        return super().get_config() | {name: getattr(self, name) for name in names}


def draw_filters(
    prepared: Sequence[np.ndarray], views: Sequence[range], count: int, causal: bool, rng: np.random.Generator
) -> RandomFilters:
    """About `count` filters, with thresholds among their responses to the `(time, channels)` in `prepared`.

    Each group reads some channels of one of `views`.
    """
    lengths = np.array([len(sequence) for sequence in prepared])
    longest = float(np.quantile(lengths, 0.9))
    dilations = np.geomspace(1, max(1, (longest - 1) / (_TAPS - 1)), GROUPS).astype(int).tolist()
    width = min(len(views[0]), _CHANNELS_IN_A_GROUP)
    channels = [
        rng.choice(views[group % len(views)], width, replace=False).tolist() for group in range(GROUPS)
    ]
    stride, filters = math.ceil(longest / _MOST_PLACES), math.ceil(count / GROUPS)
    layer = RandomFilters(filters, dilations, channels, stride, causal, name="random_filters")

    steps, ends = np.concatenate(prepared), np.cumsum(lengths)
    kernels, biases = [], []
    for group in range(GROUPS):
        rows = rng.integers(len(lengths), size=512)
        at = rng.integers(lengths[rows])[:, None] + layer.offsets(group)
        inside = (at >= 0) & (at < lengths[rows, None])
        taps = steps[np.where(inside, at + (ends - lengths)[rows, None], 0)[..., None], channels[group]]
        kernel = _random_kernels(width, filters, rng)
        responses = np.sort((taps * inside[..., None]).reshape(len(rows), -1) @ kernel, axis=0)
        threshold = responses[rng.integers(len(rows), size=filters), np.arange(filters)]
        low, high = np.quantile(responses, [0.25, 0.75], axis=0)
        slope = _STEEPNESS / np.maximum(high - low, 0.02)
        kernels.append(kernel * slope)
        biases.append(3 - threshold * slope)  # The middle of relu6's ramp.
    layer.set_weights([np.stack(kernels), np.stack(biases)])
    return layer


def _random_kernels(channels: int, filters: int, rng: np.random.Generator) -> np.ndarray:
    """`(taps * channels, filters)`. A filter reads a few channels; most sum to 0, and so ignore the level."""
    kernel = rng.normal(size=(_TAPS, channels, filters))
    kernel -= kernel.mean(axis=0) * (rng.random(filters) < 0.85)
    read = rng.random((channels, filters)).argsort(axis=0) < (channels + 1) ** rng.random(filters) - 1
    kernel = (kernel * read).reshape(-1, filters)
    return kernel / np.linalg.norm(kernel, axis=0)
