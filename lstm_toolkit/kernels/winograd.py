"""Winograd's minimal filtering along the width of a frame (Lavin and Gray, 2016).

A tile of m outputs of a filter k wide needs m + k - 1 products in place of m k. The inputs and the filter
are each turned into that many points, multiplied point by point, and turned into outputs.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lstm_toolkit.kernels import memory
from lstm_toolkit.kernels.matrices import Matrix, load, load_part, store_part
from lstm_toolkit.kernels.target import LANES, compiled, inlined
from lstm_toolkit.kernels.vectors import across, fill

MOST_POINTS = 8  # With more, float32's rounding errors grow fast.
LONGEST_TILE = 4
# Where the polynomials are evaluated, besides infinity. The first counts once in every output.
_PLACES = (1, -1, 0, 2, -0.5, -2, 0.5)


class Transforms(NamedTuple):
    """The factors of `mix`, and their transposes for the backward pass."""

    inputs_to_points: Any
    points_to_inputs: Any
    points_to_outputs: Any
    outputs_to_points: Any


def _evaluation(points: int, coefficients: int) -> np.ndarray:
    """`(points, coefficients)`: from a polynomial to its values. At infinity, that is its leading term."""
    return np.vstack(
        [np.vander(_PLACES[: points - 1], coefficients, increasing=True), np.eye(coefficients)[-1]]
    )


@cache
def filter_to_points(tile: int, width: int) -> np.ndarray:
    return _evaluation(tile + width - 1, width).astype(np.float32)


@cache
def transforms(tile: int, width: int) -> Transforms:
    points = tile + width - 1
    inputs, outputs = np.linalg.inv(_evaluation(points, points)).T, _evaluation(points, tile).T

    def as_vectors(factors: np.ndarray) -> np.ndarray:
        vectors = memory.empty(len(factors), MOST_POINTS * LANES)
        vectors[:] = np.pad(factors, ((0, 0), (0, MOST_POINTS - factors.shape[1]))).repeat(LANES, axis=1)
        return vectors

    return Transforms(*map(as_vectors, (inputs, inputs.T, outputs, outputs.T)))


@inlined
def _row(source: Matrix, rows: tuple, row: int, column: int, count: int) -> Any:
    return load_part(source, row, column, count) if rows[0] <= row < rows[1] else fill(0.0)


@inlined
def _two_terms(factors: Matrix, row: int, first: int, a: Any, b: Any) -> Any:
    return load(factors, row, first * LANES) * a + load(factors, row, (first + 1) * LANES) * b


@compiled
def mix(
    target: Matrix, written: tuple, factors: Matrix, source: Matrix, rows: tuple, width: int, add: bool
) -> None:
    """`target = factors @ source`, or `+=`, over the ranges `written` and `rows`. No other row is touched."""
    for column in across(0, width):
        left = width - column
        v0, v1 = _row(source, rows, 0, column, left), _row(source, rows, 1, column, left)
        v2, v3 = _row(source, rows, 2, column, left), _row(source, rows, 3, column, left)
        v4, v5 = _row(source, rows, 4, column, left), _row(source, rows, 5, column, left)
        v6, v7 = _row(source, rows, 6, column, left), _row(source, rows, 7, column, left)
        for row in range(written[0], written[1]):
            total = _two_terms(factors, row, 0, v0, v1) + _two_terms(factors, row, 2, v2, v3)
            if rows[1] > 4:
                total = total + _two_terms(factors, row, 4, v4, v5)
            if rows[1] > 6:
                total = total + _two_terms(factors, row, 6, v6, v7)
            if add:
                total = total + load_part(target, row, column, left)
            store_part(target, row, column, left, total)
