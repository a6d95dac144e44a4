"""Layers that sum up `(batch, time, features)` as `(batch, features)`, and never look at masked steps."""

from typing import Any

import keras
from keras import ops

from lstm_toolkit.layers.cells import is_count, register, require

_LOWEST = -6e4  # still finite in float16


def masked_maximum(inputs: Any, mask: Any) -> Any:
    if mask is None:
        return ops.max(inputs, axis=1)
    mask = ops.cast(mask, "bool")[:, :, None]
    largest = ops.max(ops.where(mask, inputs, ops.cast(float("-inf"), inputs.dtype)), axis=1)
    return ops.where(ops.any(mask, axis=1), largest, ops.zeros_like(largest))


def masked_softmax(scores: Any, mask: Any) -> Any:
    """Over the last axis. Where all is masked, it gives zeros."""
    if mask is None:
        return ops.softmax(scores)
    return ops.softmax(ops.where(mask, scores, ops.cast(_LOWEST, scores.dtype))) * ops.cast(
        mask, scores.dtype
    )


class _Pooling(keras.layers.Layer):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.input_spec = keras.InputSpec(ndim=3)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: tuple) -> Any:
        return input_shape[0], input_shape[2]


@register
class MaxPooling(_Pooling):
    """Each feature's largest value over the unmasked steps. A row with no step gives zeros."""

    def call(self, inputs: Any, mask: Any = None) -> Any:
        return masked_maximum(inputs, mask)


@register
class AttentionPooling(_Pooling):
    """A weighted mean over time, with learnt weights `softmax(v · tanh(x W + b))` over the unmasked steps.

    The weights are `kernel` W `(features, units)`, `bias` b and `query` v. A row with no step gives zeros.

    Args:
        units: Size of the scoring layer; by default the number of features.
        return_weights: Also return the attention weights, `(batch, time)`.
    """

    def __init__(self, units: int | None = None, return_weights: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require("units", units, units is None or is_count(units), "None or a positive integer")
        self.units, self.return_weights = units, return_weights

    def build(self, input_shape: tuple) -> None:
        units = self.units or input_shape[-1]
        self.kernel = self.add_weight(
            name="kernel", shape=(input_shape[-1], units), initializer="glorot_uniform"
        )
        self.bias = self.add_weight(name="bias", shape=(units,), initializer="zeros")
        self.query = self.add_weight(name="query", shape=(units, 1), initializer="glorot_uniform")

    def call(self, inputs: Any, mask: Any = None) -> Any:
        if mask is not None:
            mask = ops.cast(mask, "bool")
            inputs = ops.where(mask[:, :, None], inputs, ops.cast(0, inputs.dtype))  # Padding may hold NaN.
        scores = ops.matmul(ops.tanh(ops.matmul(inputs, self.kernel) + self.bias), self.query)
        weights = masked_softmax(scores[:, :, 0], mask)
        pooled = ops.matmul(weights[:, None, :], inputs)[:, 0]
        return (pooled, weights) if self.return_weights else pooled

    def compute_output_shape(self, input_shape: tuple) -> Any:
        pooled = super().compute_output_shape(input_shape)
        return (pooled, tuple(input_shape[:2])) if self.return_weights else pooled

    def get_config(self) -> dict:
        return super().get_config() | {"units": self.units, "return_weights": self.return_weights}
