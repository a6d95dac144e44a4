"""Aligned buffers that are used again, since fresh pages cost about as much as the arithmetic on them."""

import math
import weakref

import numpy as np

from lstm_toolkit.kernels.matrices import ABSENT, Matrix

_LINE = 64  # bytes in a cache line; TensorFlow also takes an array without a copy only at this alignment
_SMALLEST_KEPT = 1 << 16
_MOST_KEPT, _MOST_BLOCKS = 1 << 30, 64
_LOOSEST_FIT = 16  # Batches differ in length, and a block for every length would not fit in what is kept.

# By size and identity, the longest idle first. A finaliser can run on any thread at any time, so this only
# ever sees atomic steps: set, pop, and list the keys.
_idle: dict[tuple[int, int], np.ndarray] = {}


def _aligned(size: int) -> np.ndarray:
    block = np.empty(size + _LINE, np.uint8)
    start = -block.ctypes.data % _LINE
    return block[start : start + size]


def _keep(block: np.ndarray) -> None:
    if block.size > _MOST_KEPT:
        return
    _idle[block.size, id(block)] = block
    keys = list(_idle)
    while len(keys) > _MOST_BLOCKS or sum(size for size, _ in keys) > _MOST_KEPT:
        _idle.pop(keys.pop(0), None)


def _block(size: int) -> np.ndarray:
    for key in sorted(_idle):
        if size <= key[0] <= _LOOSEST_FIT * size and (block := _idle.pop(key, None)) is not None:
            return block
    return _aligned(size + size // 8)  # room for a slightly longer batch


def empty(*shape: int) -> np.ndarray:
    """An uninitialised float32 array, whose memory comes back here when its last view has gone."""
    count = math.prod(shape)
    if 4 * count < _SMALLEST_KEPT:
        return _aligned(4 * count).view(np.float32).reshape(shape)
    block = _block(4 * count)
    # Through a memoryview, so that views hold on to this array and not to the block beneath it.
    array = np.frombuffer(block.data, np.float32, count)
    weakref.finalize(array, _keep, block).atexit = False
    return array.reshape(shape)


def carve(shapes: tuple, buffer: np.ndarray | None = None) -> tuple[np.ndarray, list[Matrix]]:
    """Lay matrices of the given `(rows, columns)` end to end in one buffer, new unless given."""
    # An odd number of cache lines a row spreads each column over all the sets of the cache.
    strides = [(-(-4 * columns // _LINE) | 1) * _LINE if columns else 0 for _, columns in shapes]
    sizes = [rows * stride for (rows, _), stride in zip(shapes, strides, strict=True)]
    if buffer is None:
        buffer = empty(sum(sizes) // 4)
    matrices, start = [], buffer.ctypes.data
    for size, stride in zip(sizes, strides, strict=True):
        matrices.append(Matrix(start, stride) if stride else ABSENT)
        start += size
    return buffer, matrices
