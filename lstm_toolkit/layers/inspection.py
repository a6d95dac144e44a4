"""The gates and states of every LSTM in a model, at every step."""

from contextvars import ContextVar
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from lstm_toolkit.context import holding


class Gates(NamedTuple):
    """Arrays of `(batch, time, units)` in the order of the input. Masked steps hold NaN."""

    input: np.ndarray
    forget: np.ndarray
    candidate: np.ndarray
    output: np.ndarray
    cell: np.ndarray
    hidden: np.ndarray


_seen: ContextVar[dict[str, Gates] | None] = ContextVar("gates", default=None)


def look_inside(model: keras.Layer, inputs: Any, **call_arguments: Any) -> dict[str, Gates]:
    """Call a model or layer on `inputs`, and return the gates of each of its LSTMs by the layer's name.

    The halves of a `Bidirectional` appear separately. A layer that is called again gets a numbered name.
    """
    if not model.built:  # Building is a symbolic call, which has no values to record.
        model(inputs, **call_arguments)
    seen: dict[str, Gates] = {}
    with holding(_seen, seen):
        model(inputs, **call_arguments)
    if not seen:
        raise ValueError(f"{model.name!r} has no `LSTM` or `MultiplicativeLSTM` of lstm_toolkit.layers.")
    return seen


def notice(layer: Any, sequences: Any, state: list, mask: Any) -> None:
    """Record a layer's gates, when called under `look_inside`."""
    seen = _seen.get()
    if seen is None:
        return
    real = np.ones(sequences.shape[:2], bool) if mask is None else ops.convert_to_numpy(mask)
    order = -1 if layer.go_backwards else 1
    h, c = state
    steps = []
    for time in range(sequences.shape[1])[::order]:
        step = layer.cell.step(sequences[:, time], h, c)
        here = real[:, time, None]
        c, h = ops.where(here, step[-2], c), ops.where(here, step[-1], h)
        steps.append(
            [np.where(here, ops.convert_to_numpy(ops.cast(part, "float32")), np.nan) for part in step]
        )
    name = layer.name if layer.name not in seen else f"{layer.name}#{len(seen) + 1}"
    seen[name] = Gates(*(np.stack(parts, axis=1) for parts in zip(*steps[::order], strict=True)))
