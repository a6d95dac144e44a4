"""The recurrent path: convolutions, the LSTM and pooling, or the plain LSTM → Dense network."""

import math
from typing import Any

import keras
from keras import ops

from lstm_toolkit.layers import MaxPooling
from lstm_toolkit.tasks.networks import recurrent_stack

_STEPS_FOR_THE_LSTM = 40  # what the convolutions shorten a typical sequence to, at most
_FILTERS = (32, 64)


def default_shortening(length: float) -> int:
    return 2 ** max(0, math.ceil(math.log2(length / _STEPS_FOR_THE_LSTM)))


def lstm_features(x: Any, mask: Any, chosen: Any) -> Any:
    """From `(batch, time, channels)`, which must be 0 where `mask` is false, to `(batch, features)`."""
    if chosen.network == "plain":
        x = recurrent_stack(x, chosen, mask, return_sequences=False)
        x = keras.layers.Dense(chosen.units, "relu", name="hidden")(x)
        return keras.layers.Dropout(chosen.dropout)(x)
    for depth, stride in enumerate(_strides(chosen.shorten)):
        filters = max(_FILTERS[min(depth, 1)], min(x.shape[-1], 128))
        x, mask = _convolution(x, mask, filters, stride, not chosen.bidirectional, f"convolution_{depth + 1}")
    x = recurrent_stack(x, chosen, mask)
    weight = _as_weight(mask)
    mean = ops.sum(x * weight, axis=1) / ops.maximum(ops.sum(weight, axis=1), 1.0)
    return keras.layers.Dropout(chosen.dropout)(ops.concatenate([MaxPooling()(x, mask=mask), mean], axis=1))


def _strides(shorten: int) -> list[int]:
    """Up to three strides whose product is `shorten`. The first takes what halving twice leaves."""
    halvings = 2 if shorten % 8 == 0 else 1 if shorten % 4 == 0 else 0
    return [shorten // 2**halvings, *[2] * halvings]


def _as_weight(mask: Any) -> Any:
    return ops.expand_dims(ops.cast(mask, "float32"), 2)


def _convolution(x: Any, mask: Any, filters: int, stride: int, causal: bool, name: str) -> tuple:
    """One output for each `stride` steps. A causal one reads no further than the last of those.

    Keras's `padding="same"` shifts a strided convolution by the batch's length, so the padding is explicit.
    """
    size = 2 * stride + 1
    before = size - stride if causal else (size - stride) // 2
    x = ops.pad(x, [[0, 0], [before, size - 1 - before], [0, 0]])
    x = keras.layers.Conv1D(
        filters,
        size,
        stride,
        data_format="channels_last",
        activation="relu",
        kernel_initializer="he_uniform",
        name=name,
    )(x)
    mask = mask[:, ::stride]
    return x * _as_weight(mask), mask
