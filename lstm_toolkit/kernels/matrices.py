"""Float32 matrices as an address and a stride: no reference counts for threads to fight over."""

from typing import Any, NamedTuple

import numpy as np

from lstm_toolkit.kernels.target import LANES, inlined
from lstm_toolkit.kernels.vectors import read, read_first, write, write_first


class Matrix(NamedTuple):
    address: int  # 0 where the cell has no such matrix
    stride: int  # bytes from one row to the next


ABSENT = Matrix(0, 0)


def view(array: np.ndarray | None) -> Matrix:
    """View a C-contiguous float32 array as rows of its last axis. The caller keeps the array alive."""
    return ABSENT if array is None else Matrix(array.ctypes.data, 4 * array.shape[-1])


@inlined
def padded(width: int) -> int:
    """Round up to whole vectors."""
    return (width + LANES - 1) // LANES * LANES


@inlined
def address(matrix: Matrix, row: int, column: int) -> int:
    return matrix.address + row * matrix.stride + 4 * column


@inlined
def from_row(matrix: Matrix, row: int) -> Matrix:
    return Matrix(address(matrix, row, 0), matrix.stride)


@inlined
def load(matrix: Matrix, row: int, column: int) -> Any:
    """Read one vector of a matrix whose rows are padded."""
    return read(address(matrix, row, column))


@inlined
def store(matrix: Matrix, row: int, column: int, value: Any) -> None:
    write(address(matrix, row, column), value)


@inlined
def load_part(matrix: Matrix, row: int, column: int, count: int) -> Any:
    """Read one vector where only `count` columns remain; any other lanes are zero."""
    if count >= LANES:
        return load(matrix, row, column)
    return read_first(address(matrix, row, column), count)


@inlined
def store_part(matrix: Matrix, row: int, column: int, count: int, value: Any) -> None:
    if count >= LANES:
        store(matrix, row, column, value)
    else:
        write_first(address(matrix, row, column), count, value)
