"""Keras's recurrent layers as ONNX's own `LSTM`, `GRU` and `RNN` operators.

A converter would make a loop of each. So while the model is traced, a layer leaves a marker with exactly
the operator's inputs and outputs, and afterwards the operator takes the marker's place.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import activations
from onnx import GraphProto, helper

from lstm_toolkit.export.recurrence import loop, state_sizes
from lstm_toolkit.layers import LSTMCell

MARKER = "PyFunc"
# Keras's gates in ONNX's order: i, f, g, o becomes i, o, f, g. Both order a GRU's as update, reset, new.
_GATE_ORDER = {"LSTM": [0, 3, 1, 2], "GRU": [0, 1, 2], "RNN": [0]}
_PEEPHOLE_ORDER = [0, 2, 1]


def operator_for(layer: keras.layers.RNN) -> str | None:
    """None for a cell that no operator expresses: multiplicative, projected, or with a clipped state."""
    cell = layer.cell
    if (
        getattr(cell, "activation", None) is not activations.tanh
        or getattr(cell, "recurrent_activation", activations.sigmoid) is not activations.sigmoid
    ):
        return None
    if type(cell) is LSTMCell:  # ONNX's `clip` bounds the gates' sums, not the state.
        return None if cell.projection_size or cell.cell_clip else "LSTM"
    if type(cell) is keras.layers.GRUCell:
        return "GRU" if cell.reset_after else None
    return "RNN" if type(cell) is keras.layers.SimpleRNNCell else None


def _weights(cell: Any, operator: str) -> list[np.ndarray]:
    """W, R and B of one direction, and P if it has peepholes."""
    order = _GATE_ORDER[operator]

    def reordered(weight: np.ndarray) -> np.ndarray:
        return weight.reshape(len(weight), len(order), -1)[:, order].reshape(len(weight), -1)

    with tf.init_scope():
        biases = np.zeros((2, len(order) * cell.units), np.float32)  # the input's, and the state's
        if cell.bias is not None:
            given = np.atleast_2d(cell.bias.numpy())
            biases[: len(given)] = given
        weights = [reordered(cell.kernel.numpy()).T, reordered(cell.recurrent_kernel.numpy()).T]
        weights.append(reordered(biases).ravel())
        if getattr(cell, "peephole", None) is not None:
            weights.append(cell.peephole.numpy()[_PEEPHOLE_ORDER].ravel())
    return weights


class Operators:
    """`unroll` leaves the markers, and `insert` replaces them."""

    def __init__(self) -> None:
        self._marked: dict[str, tuple[str, list[bool], dict[str, Any]]] = {}

    def unroll(self, directions: list, x: tf.Tensor, state: list | None, mask: Any) -> tuple[tf.Tensor, list]:
        """An `Unroll` that falls back on a loop. Masked steps must come last in their row."""
        first, count = directions[0], len(directions)
        if (operator := operator_for(first)) is None:
            return loop(directions, x, state, mask)
        units, parts = first.cell.units, len(state_sizes(first))
        by_direction = [_weights(layer.cell, operator) for layer in directions]
        weights = [np.stack(same) for same in zip(*by_direction, strict=True)]
        lengths = None if mask is None else tf.reduce_sum(tf.cast(mask, tf.int32), axis=1)
        starts = [state and tf.stack(state[part::parts]) for part in range(parts)]
        inputs = [tf.transpose(x, (1, 0, 2)), *weights[:3], lengths, *starts, *weights[3:]]

        name = f"{first.name}_operator_{len(self._marked)}"
        attributes = {"hidden_size": units, "direction": "bidirectional" if count == 2 else "forward"}
        attributes |= {"linear_before_reset": 1} if operator == "GRU" else {}
        self._marked[name] = operator, [each is not None for each in inputs], attributes
        given = [each for each in inputs if each is not None]
        steps, *ends = tf.numpy_function(_never_run, given, [tf.float32] * (1 + parts), name=name)
        steps = tf.ensure_shape(steps, (x.shape[1], count, x.shape[0], units))
        ends = [tf.ensure_shape(end, (count, x.shape[0], units)) for end in ends]
        if state and lengths is not None:  # ONNX Runtime zeroes the state of a row that has no steps.
            ends = [tf.where(lengths[:, None] > 0, *pair) for pair in zip(ends, starts, strict=True)]
        last = [part for parts in zip(*(_apart(end, 0) for end in ends), strict=True) for part in parts]
        return tf.transpose(tf.concat(_apart(steps, 1), 2), (1, 0, 2)), last

    def insert(self, graph: GraphProto) -> None:
        for node in graph.node:
            if node.op_type == MARKER:
                operator, given, attributes = self._marked[node.name.rpartition("/")[2]]
                names = iter(node.input)
                inputs = [next(names) if is_given else "" for is_given in given]
                node.CopyFrom(helper.make_node(operator, inputs, node.output, node.name, **attributes))


def _apart(values: tf.Tensor, axis: int) -> list[tf.Tensor]:
    """`tf.unstack`, without a copy where there is only one."""
    return [tf.squeeze(values, axis)] if values.shape[axis] == 1 else tf.unstack(values, axis=axis)


def _never_run(*_: Any) -> None:
    raise RuntimeError("A marker for an ONNX operator cannot run in TensorFlow.")
