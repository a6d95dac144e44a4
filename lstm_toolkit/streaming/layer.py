"""One LSTM layer as a stream.

The kernel packs its weights at every call, which pays off over many steps but not over one. So a few steps
go through a small compiled function instead, on the same gate equations.
"""

from typing import Any

import numba
import numpy as np

from lstm_toolkit import kernels
from lstm_toolkit.errors import InputError
from lstm_toolkit.kernels import equations
from lstm_toolkit.kernels.target import inlined
from lstm_toolkit.kernels.vectors import across, clip, read_first, sigmoid, tanh, write_first
from lstm_toolkit.layers import LSTM
from lstm_toolkit.layers.compiled import thread_count
from lstm_toolkit.streaming.stream import Stepper, Stream, fingerprint_of

_FEW_STEPS = 32  # over all streams

gates = inlined(equations.gates)


@inlined
def _read(values: np.ndarray, start: int, count: int) -> Any:
    return read_first(values.ctypes.data + 4 * start, count)


@numba.njit(nogil=True)
def _few_steps(
    x: np.ndarray,
    before: np.ndarray,
    small: np.ndarray,
    kernel: np.ndarray,
    projection: Any,
    factors: Any,
    limit: float,
) -> tuple:
    """`small` is the bias and then the peepholes. `kernel` stacks the input's and the recurrent weights."""
    rows, steps, features = x.shape
    units = kernel.shape[1] // 4
    state, width = before.copy(), before.shape[1] - units
    outputs = np.empty((rows, steps, width), np.float32)
    fed, hidden = np.empty(len(kernel), np.float32), np.empty(units, np.float32)
    for row in range(rows):
        h, c = state[row, :width], state[row, width:]
        for time in range(steps):
            for k in range(features):
                fed[k] = x[row, time, k]
            recurrent = (
                h if factors is None else (fed[:features] @ factors[:features]) * (h @ factors[features:])
            )
            for k in range(len(recurrent)):
                fed[features + k] = recurrent[k]
            z = fed @ kernel
            for k in range(4 * units):
                z[k] += small[k]
            for at in across(0, units):
                n = units - at
                sums = (
                    _read(z, at, n),
                    _read(z, at + units, n),
                    _read(z, at + 2 * units, n),
                    _read(z, at + 3 * units, n),
                )
                peephole = (
                    _read(small, at + 4 * units, n),
                    _read(small, at + 5 * units, n),
                    _read(small, at + 6 * units, n),
                )
                after = gates(sums, _read(c, at, n), peephole, limit, sigmoid, tanh, clip)
                write_first(c.ctypes.data + 4 * at, n, after[4])
                write_first(hidden.ctypes.data + 4 * at, n, after[5])
            output = hidden if projection is None else hidden @ projection
            for k in range(width):
                h[k] = outputs[row, time, k] = output[k]
    return outputs, state


def stream_layer(layer: LSTM, streams: int | None = None) -> Stream:
    """Stream a built `LSTM` or `MultiplicativeLSTM`, with its weights as they are now.

    Answers are `(time, units)` with `return_sequences`, where `step` gives a time of 1, and otherwise the
    latest output. The state is `h` and then `c`.
    """
    _check(layer)
    cell = layer.cell
    weights = kernels.Weights(
        *(None if w is None else np.array(w.numpy(), np.float32) for w in cell.named_weights())
    )
    width, units = cell.state_size
    bias = np.zeros(4 * units) if weights.bias is None else weights.bias
    peephole = np.zeros(3 * units) if weights.peephole is None else weights.peephole.ravel()
    factors = weights.factor_kernel
    packed = (
        np.concatenate([bias, peephole], dtype=np.float32),
        np.concatenate([weights.kernel, weights.recurrent_kernel]),
        weights.projection,
        None if factors is None else np.concatenate([factors, weights.factor_recurrent_kernel]),
        float(cell.cell_clip or np.inf),
    )
    every_step = layer.return_sequences
    options = kernels.Options(sequences=every_step, cell_clip=cell.cell_clip, threads=thread_count())

    def advance(x: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if x.shape[0] * x.shape[1] <= _FEW_STEPS:
            outputs, state = _few_steps(x, state, *packed)
            return outputs if every_step else outputs[:, -1], state
        outputs, h, c, _ = kernels.forward(
            kernels.Batch(x, state[:, :width], state[:, width:]), weights, options
        )
        return outputs if every_step else h, np.concatenate([h, c], axis=1)

    return Stream(
        Stepper(advance, len(weights.kernel), width + units, fingerprint_of(layer.weights)), streams
    )


def _check(layer: Any) -> None:
    if not isinstance(layer, LSTM):
        raise InputError(
            f"stream_layer takes lstm_toolkit's LSTM or MultiplicativeLSTM, not {type(layer).__name__}."
        )
    if not layer.built:
        raise InputError("The layer has no weights yet. Call it once, or build it.")
    for name in ("go_backwards", "return_maximum"):
        if getattr(layer, name):
            raise InputError(f"A layer with {name}=True cannot stream. Set {name}=False.")
    if not layer._has_usual_gates():
        raise InputError('A layer streams only with activation="tanh" and recurrent_activation="sigmoid".')
