"""Predict for many texts at once, with half the arithmetic.

An LSTM's input is always a row of the embedding table, so its product with the input weights is computed once
a word, not once a token. What remains is the recurrent product, built from the kernel's own parts.
"""

from multiprocessing.pool import ThreadPool
from typing import Any

import keras
import numba
import numpy as np
import tensorflow as tf

from lstm_toolkit.data.batching import in_row_order, prediction_batches
from lstm_toolkit.data.tokens import PADDING, UNKNOWN
from lstm_toolkit.export.graph import RECURRENT, follow
from lstm_toolkit.export.recurrence import directions_of
from lstm_toolkit.kernels import Weights, memory, target
from lstm_toolkit.kernels.cache import create_cache
from lstm_toolkit.kernels.forward_pass import gates
from lstm_toolkit.kernels.job import peephole_at
from lstm_toolkit.kernels.matrices import ABSENT, Matrix, from_row, load, load_part, padded, store, view
from lstm_toolkit.kernels.products import multiply, pack
from lstm_toolkit.kernels.target import LANES, TILE_ROWS, compiled
from lstm_toolkit.kernels.team import Member
from lstm_toolkit.kernels.vectors import across, clip, fill, if_less, sigmoid, tanh
from lstm_toolkit.layers import LSTM, paths
from lstm_toolkit.layers.compiled import thread_count
from lstm_toolkit.tasks.text.encoding import Encoded
from lstm_toolkit.training.prediction import input_specs

_ROWS_TOGETHER = 4 * TILE_ROWS  # few enough for their sums to stay in the first cache
_LARGEST_TABLE = 1 << 25  # floats
_MOST_UNITS = 256  # beyond which the weights outgrow a core's cache, and the kernel's teams do better
LEAST_TOKENS = 500_000  # that pay for the tables, and for loading the compiled code


@compiled
def _take_word(
    word: int, row: int, units: int, w: Weights, z: Matrix, c: Matrix, h: Matrix, largest: Matrix
) -> None:
    """`w.kernel` is the table of input sums, and `z` holds the recurrent ones as the kernel orders them."""
    for unit in across(0, units):
        k, left = 4 * unit, units - unit
        sums = (
            load(z, row, k) + load_part(w.kernel, word, unit, left),
            load(z, row, k + LANES) + load_part(w.kernel, word, units + unit, left),
            load(z, row, k + 2 * LANES) + load_part(w.kernel, word, 2 * units + unit, left),
            load(z, row, k + 3 * LANES) + load_part(w.kernel, word, 3 * units + unit, left),
        )
        after = gates(sums, load(c, row, unit), peephole_at(w, units, unit), None, sigmoid, tanh, clip)
        store(c, row, unit, after[4])
        store(h, row, unit, after[5])
        so_far = load(largest, row, unit)
        store(largest, row, unit, if_less(after[5], so_far, so_far, after[5]))


def _compile() -> Any:
    sources = target._SOURCES  # Numba's cache key covers this file and a closure's values, but no import.

    @numba.njit(nogil=True)
    def maxima(
        words: np.ndarray,
        lengths: np.ndarray,
        backwards: bool,
        units: int,
        w: Weights,
        room: tuple,
        largest: Matrix,
    ) -> None:
        """Raise each row of `largest` to the outputs for that row of `words`. Longer rows come first."""
        _ = sources
        packed, z, c, h = room
        alone, columns = Member(0, 0, 1, 0, 1, 0, Matrix(0, 0)), (0, 4 * padded(units))
        pack(alone, packed, w.recurrent_kernel, Matrix(0, 0), units, 4, columns)
        for first in range(0, len(words), _ROWS_TOGETHER):
            count = min(_ROWS_TOGETHER, len(words) - first)
            for row in range(count):
                for unit in across(0, units):
                    store(c, row, unit, fill(0.0))
                    store(h, row, unit, fill(0.0))
            for time in range(lengths[first]):
                while lengths[first + count - 1] <= time:
                    count -= 1
                multiply(alone, z, h, packed, count, units, columns, False)
                for row in range(count):
                    word = words[first + row, lengths[first + row] - 1 - time if backwards else time]
                    _take_word(word, row, units, w, z, c, h, from_row(largest, first))

    maxima._cache = create_cache(maxima.py_func)  # type: ignore[attr-defined]
    return maxima


_maxima = _compile()


def fits(model: keras.Model) -> bool:
    """Whether the model has one small layer of plain or peephole cells, and runs on the CPU."""
    first, *deeper = [layer for layer in model.layers if isinstance(layer, RECURRENT)]
    half, words = directions_of(first)[0], model.get_layer("embedding").input_dim
    if deeper or type(half) is not LSTM or half.cell.projection_size or half.cell.cell_clip:
        return False
    small = half.units <= _MOST_UNITS and 4 * half.units * words <= _LARGEST_TABLE
    return small and half.return_maximum and half.compute_dtype == "float32" and not paths.has_gpu()


class BulkPredictor:
    """For a model that `fits`. Each thread takes whole batches, so that none waits for another."""

    def __init__(self, model: keras.Model) -> None:
        layer = next(layer for layer in model.layers if isinstance(layer, RECURRENT))
        self._embedding, self._cells = (
            model.get_layer("embedding"),
            [half.cell for half in directions_of(layer)],
        )

        def rest(inputs: dict[str, tf.Tensor], pooled: tf.Tensor) -> tf.Tensor:
            given = [(layer.output, pooled), *((model.input[name], inputs[name]) for name in inputs)]
            return follow(model.output, given, lambda operation, *args, **keys: operation(*args, **keys))

        specs = input_specs(model), tf.TensorSpec(layer.output.shape)
        self._rest = tf.function(rest, autograph=False).get_concrete_function(*specs)

    def __call__(self, encoded: Encoded) -> np.ndarray:
        directions = []  # Made anew, as the weights may have changed since the last call.
        for cell in self._cells:
            table = tf.matmul(self._embedding.embeddings, cell.kernel) + cell.bias  # (words, 4 units)
            peephole = None if cell.peephole is None else cell.peephole.numpy()
            directions.append((np.asarray(memoryview(table)), cell.recurrent_kernel.numpy(), None, peephole))
        batches = prediction_batches(encoded.lengths)
        with ThreadPool(thread_count()) as pool:
            answers = list(pool.imap(lambda batch: self._predict(encoded.batch(batch), directions), batches))
        return in_row_order(answers, batches)

    def _predict(self, inputs: dict[str, np.ndarray], directions: list[tuple]) -> np.ndarray:
        units = self._cells[0].units
        width = padded(units)
        lengths = np.count_nonzero(inputs["words"] != PADDING, axis=1)
        words = np.where(inputs["words"] < self._embedding.input_dim, inputs["words"], UNKNOWN)
        shapes = ((1, (units + 1) * 4 * width), *((_ROWS_TOGETHER, size * width) for size in (4, 1, 1)))
        _held, room = memory.carve(shapes)
        pooled = np.full((len(directions), len(words), width), -np.inf, np.float32)
        for direction, arrays in enumerate(directions):
            weights = Weights._make([*map(view, arrays), ABSENT, ABSENT, ABSENT])
            _maxima(words, lengths, direction == 1, units, weights, tuple(room), view(pooled[direction]))
        pooled[:, lengths == 0] = 0
        given = tf.nest.map_structure(tf.constant, (inputs, np.hstack([*pooled[:, :, :units]])))
        return self._rest(*given).numpy()
