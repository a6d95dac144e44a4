"""TensorFlow operations that a format lacks, written in operations that it has."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks

_SMALL = 0.01  # Below this, four terms of a series are exact to float32, where the usual formula is not.


def _expm1(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(x) < _SMALL, x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24))), tf.exp(x) - 1)


def _log1p(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(x) < _SMALL, x * (1 - x * (1 / 2 - x * (1 / 3 - x / 4))), tf.math.log(1 + x))


def _asinh(x: tf.Tensor) -> tf.Tensor:
    return tf.sign(x) * tf.math.log(tf.abs(x) + tf.sqrt(x * x + 1))


def _floor_div(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor | None:
    """For 64-bit integers, such as seconds into days. Exact while the quotient is below four million."""
    if x.dtype != tf.int64:
        return None
    return tf.cast(tf.round(tf.cast(x - x % y, tf.float32) / tf.cast(y, tf.float32)), tf.int64)


def _segment_sum(values: tf.Tensor, segments: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    zeros = tf.zeros(tf.concat([[count], tf.shape(values)[segments.shape.rank :]], 0), values.dtype)
    return tf.tensor_scatter_nd_add(zeros, segments[..., None], values)


# Each takes the operation's inputs, and may return None to leave it as it is.
_SUBSTITUTES: dict[str, Callable[..., tf.Tensor | None]] = {
    "Asinh": _asinh,
    "Expm1": _expm1,
    "FloorDiv": _floor_div,
    "Log1p": _log1p,
    "UnsortedSegmentSum": _segment_sum,
}


@contextmanager
def substituted(names: Collection[str]) -> Iterator[None]:
    """In whatever this thread traces inside the block, replace the operations `names`."""

    def replace(kind: str, inputs: tuple, *_: Any, **__: Any) -> list | None:
        # Eager operations, such as reading a weight, run in TensorFlow itself.
        result = _SUBSTITUTES[kind](*inputs) if kind in names and not tf.executing_eagerly() else None
        return None if result is None else [result]

    op_callbacks.add_op_callback(replace)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(replace)
