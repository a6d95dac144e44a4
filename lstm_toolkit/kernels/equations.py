"""The gate equations, written once for Keras tensors and for the kernel's SIMD vectors."""

from collections.abc import Callable
from typing import Any


def gates(
    z: Any, c_before: Any, peephole: Any, limit: Any, sigmoid: Callable, tanh: Callable, clip: Callable
) -> tuple:
    """One step of an LSTM after its matrix products. Returns `(i, f, g, o, c, h)`.

    `z` holds the four pre-activations in Keras's order: input, forget, candidate, output.
    `peephole` is None or the weights `(p_i, p_f, p_o)` of Gers and Schmidhuber (2000).
    `limit` is None or the largest magnitude that the cell state may reach.
    """
    z_i, z_f, z_g, z_o = z
    if peephole is not None:
        z_i = z_i + peephole[0] * c_before
        z_f = z_f + peephole[1] * c_before
    i, f, g = sigmoid(z_i), sigmoid(z_f), tanh(z_g)
    c = f * c_before + i * g
    if limit is not None:
        c = clip(c, -limit, limit)
    if peephole is not None:
        z_o = z_o + peephole[2] * c  # The output gate sees the new state.
    o = sigmoid(z_o)
    return i, f, g, o, c, o * tanh(c)
