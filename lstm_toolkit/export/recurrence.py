"""Keras's recurrent layers for inference alone, in a form that converters take.

Keras's own loop draws dropout masks even outside training, and so updates a variable, which no ONNX
model can do.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from lstm_toolkit.export.graph import RECURRENT, Call
from lstm_toolkit.layers.pooling import masked_maximum

# (directions, x, initial state or None, mask or None) -> every step's output in the input's order, with
# zeros at masked steps, and the last state. A state is a flat list, direction by direction.
Unroll = Callable[[list, tf.Tensor, list | None, tf.Tensor | None], tuple[tf.Tensor, list]]


def directions_of(layer: Any) -> list:
    both_ways = isinstance(layer, keras.layers.Bidirectional)
    return [layer.forward_layer, layer.backward_layer] if both_ways else [layer]


def state_sizes(layer: keras.layers.RNN) -> list[int]:
    return keras.tree.flatten(layer.cell.state_size)


def _one_way(
    layer: Any, x: tf.Tensor, state: list, mask: tf.Tensor | None, static_lists: bool
) -> tuple[tf.Tensor, list]:
    def step(inputs: tf.Tensor, real: tf.Tensor | None, state: list) -> tuple[tf.Tensor, list]:
        output, after = layer.cell(inputs, state, training=False)
        if real is None:
            return output, list(after)
        return tf.where(real, output, 0.0), [tf.where(real, *pair) for pair in zip(after, state, strict=True)]

    if x.shape[1] == 1:
        output, state = step(tf.squeeze(x, 1), mask, state)
        return output[:, None], state

    def in_order(values: tf.Tensor) -> tf.Tensor:
        return tf.reverse(values, [0]) if layer.go_backwards else values

    steps = in_order(tf.transpose(x, (1, 0, 2)))
    real = None if mask is None else in_order(tf.transpose(tf.cast(mask, tf.float32)))[:, :, None]
    count = tf.shape(steps)[0]

    use_list = state[0].shape.is_fully_defined() or not static_lists

    def body(time: tf.Tensor, outputs: Any, state: list) -> tuple:
        output, state = step(
            tf.gather(steps, time), None if real is None else tf.gather(real, time) > 0, state
        )
        outputs = outputs.write(time, output) if use_list else tf.concat([outputs, output[None]], 0)
        return time + 1, outputs, state

    if use_list:
        outputs, invariants = tf.TensorArray(tf.float32, count, element_shape=state[0].shape), None
    else:  # The initial state is a placeholder for step -1, which gives the tensor its other dimensions.
        outputs = state[0][None]
        invariants = (
            tf.TensorShape([]),
            tf.TensorShape([None, *state[0].shape]),
            [part.shape for part in state],
        )
    _, outputs, state = tf.while_loop(lambda time, *_: time < count, body, (0, outputs, state), invariants)
    return tf.transpose(in_order(outputs.stack() if use_list else outputs[1:]), (1, 0, 2)), state


def loop(
    directions: list, x: tf.Tensor, state: list | None, mask: tf.Tensor | None, static_lists: bool = False
) -> tuple[tf.Tensor, list]:
    """An `Unroll` for any cell. With `static_lists`, a `TensorArray` is used only for a static batch size."""
    sizes = state_sizes(directions[0])
    rows = tf.shape(x)[0] if x.shape[0] is None else x.shape[0]
    state = state or [tf.zeros((rows, size)) for size in sizes * len(directions)]
    runs = [
        _one_way(layer, x, state[number * len(sizes) :][: len(sizes)], mask, static_lists)
        for number, layer in enumerate(directions)
    ]
    return tf.concat([outputs for outputs, _ in runs], 2), [part for _, last in runs for part in last]


def run_layer(
    layer: Any,
    unroll: Unroll,
    x: tf.Tensor,
    initial_state: Any = None,
    mask: Any = None,
    training: Any = None,
    with_state: bool = False,
) -> Any:
    """What calling `layer` gives, provided that masked steps come last in their row.

    A row with no steps gives its initial state as its last output, where Keras gives zeros.
    """
    directions = directions_of(layer)
    first = directions[0]
    if first.go_backwards or getattr(layer, "merge_mode", "concat") != "concat":
        raise NotImplementedError(f"{layer.name}: exports read forwards, or both ways side by side.")
    every, state = unroll(directions, x, initial_state and list(initial_state), mask)
    last = tf.concat(state[:: len(state_sizes(first))], 1)
    if getattr(first, "return_maximum", False):
        output = masked_maximum(every, mask)
    elif not first.return_sequences:
        output = last
    elif mask is None or first.zero_output_for_mask:
        output = every
    else:
        output = tf.where(mask[:, :, None], every, last[:, None])
    return (output, *state) if with_state or first.return_state else output


def call_with(unroll: Unroll) -> Call:
    def call(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(layer, RECURRENT):
            return run_layer(layer, unroll, *arguments, **keywords)
        return layer(*arguments, **keywords)

    return call
