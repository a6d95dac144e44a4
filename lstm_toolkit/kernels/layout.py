"""One call of the kernel: its checked arrays, its division among threads, and its memory."""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from lstm_toolkit.kernels import memory
from lstm_toolkit.kernels.job import Job, Tape, Weights
from lstm_toolkit.kernels.matrices import Matrix, address, padded, view
from lstm_toolkit.kernels.schedule import plan
from lstm_toolkit.kernels.target import HAS_BFLOAT16, LANES, TILE_ROWS

WORK_A_THREAD = 4e6  # multiply-adds that pay for waking a thread
_CACHED_WEIGHTS = 160_000  # floats of weights that a core keeps in its own cache beside a chunk
_STEP_WORTH_A_MEETING = 30_000  # recurrent weights from which splitting one step pays
_CHUNK_SLOTS = 128


class Batch(NamedTuple):
    x: np.ndarray  # (batch, time, features)
    h: np.ndarray  # (batch, width): the state before the first step
    c: np.ndarray  # (batch, units)
    mask: np.ndarray | None = None  # (batch, time), true at real steps
    input_keep: np.ndarray | None = None  # (batch, features): dropout factors, the same at every step
    state_keep: np.ndarray | None = None  # (batch, width)


class Options(NamedTuple):
    sequences: bool = True  # return every step's output
    reverse: bool = False  # read from the end; outputs come in the order of reading, as in Keras
    repeat_output: bool = True  # a masked step repeats the output before it, rather than giving zeros
    cell_clip: float | None = None
    maximum: bool = False  # in place of the sequence, one output: each unit's largest over the real steps
    bfloat16: bool = False  # round the operands of products, where the CPU multiplies those faster
    threads: int = 1
    geometry: Any = None  # a `frames.Geometry`, for the convolutional passes


def checked(name: str, array: np.ndarray | None, *shape: int) -> np.ndarray | None:
    """The kernel follows raw addresses, so nothing reaches it in another shape or layout."""
    if array is None:
        return None
    if array.shape != shape:
        raise ValueError(f"`{name}` must have shape {shape}. Received: {array.shape}")
    return np.ascontiguousarray(array, np.float32)


class Layout:
    """The sizes, schedule and memory layout on which a forward and its backward pass agree."""

    def __init__(self, batch: Batch, weights: Weights, options: Options, taped: bool) -> None:
        rows, time, features = batch.x.shape
        units = weights.kernel.shape[1] // 4
        self.projected, self.multiplicative = (
            weights.projection is not None,
            weights.factor_kernel is not None,
        )
        width = weights.projection.shape[1] if self.projected else units
        self.shapes = Weights(
            (features, 4 * units), (units if self.multiplicative else width, 4 * units), (4 * units,),
            (3, units), (units, width), (features, units), (width, units),
        )  # fmt: skip
        self.held: list[np.ndarray | None] = []
        self.weights = Weights(
            *[
                self.hold(name, weight, *shape)
                for name, weight, shape in zip(Weights._fields, weights, self.shapes, strict=True)
            ]
        )

        size = sum(weight.size for weight in weights if weight is not None)
        threads = max(1, min(options.threads, int(rows * time * size / WORK_A_THREAD)))
        self.teams, self.members = _divide(threads, rows, size, weights.recurrent_kernel.size, units)
        mask = np.ones((rows, time), bool) if batch.mask is None else batch.mask
        if mask.shape != (rows, time):
            raise ValueError(f"`mask` must have shape {(rows, time)}. Received: {mask.shape}")
        self.schedule = plan(
            np.array(mask[:, ::-1] if options.reverse else mask, bool, order="C"), self.teams
        )
        self.output_shape = (rows, 1 if options.maximum else time * options.sequences, width)
        self.rows = int(self.schedule.row_counts.max())
        self.bfloat16 = options.bfloat16 and HAS_BFLOAT16
        self.job = Job(
            time, features, units, width, max(self.rows, min(_CHUNK_SLOTS * self.members, rows * time)),
            bool(options.reverse), bool(options.repeat_output), bool(options.maximum),
            bool(taped and size <= _CACHED_WEIGHTS and self.members == 1),
            float(options.cell_clip or math.inf),
            self.hold("x", batch.x, rows, time, features),
            self.hold("input_keep", batch.input_keep, rows, features),
            self.hold("state_keep", batch.state_keep, rows, width),
        )  # fmt: skip

    def hold(self, name: str, array: np.ndarray | None, *shape: int) -> Matrix:
        self.held.append(checked(name, array, *shape))
        return view(self.held[-1])

    def tape(self, slots: int, buffer: np.ndarray | None = None) -> tuple[np.ndarray, Tape]:
        """Lay a tape out in `buffer`, or in a new one."""
        units, width = padded(self.job.units), padded(self.job.width)
        widths = (4 * units, units, width, units * self.projected, *[units * self.multiplicative] * 3)
        shapes = ((slots, sum(widths)), (self.output_shape[0], width * self.job.maximum))
        buffer, (rows, peak_steps) = memory.carve(shapes, buffer)
        parts = [
            Matrix(address(rows, 0, column), rows.stride) for column in accumulate(widths[:-1], initial=0)
        ]
        self.held.append(buffer)
        return buffer, Tape._make([*parts, peak_steps])

    def packed_shapes(self, transposed: bool) -> tuple:
        """Room for the weights that products read, each as one long row."""

        def size(name: str, rows: int, columns: int) -> int:
            if transposed:
                return columns * padded(rows)
            gated = name in ("kernel", "recurrent_kernel")
            return (rows + 1) * (4 * padded(columns // 4) if gated else padded(columns))

        return tuple(
            (1, size(name, *shape) if weight.address and name not in ("bias", "peephole") else 0)
            for name, weight, shape in zip(Weights._fields, self.weights, self.shapes, strict=True)
        )

    def workspace(self, *groups: tuple) -> list[list[Matrix]]:
        """One team's matrices in the given groups, and lastly its members' spare room."""
        job = self.job
        widest = padded(max(job.features + 1, job.width, 4 * job.units)) + LANES
        groups = (*groups, ((job.capacity + 2 * LANES, widest * self.bfloat16),) * self.members)
        buffer, matrices = memory.carve(sum(groups, ()))
        self.held.append(buffer)
        remaining = iter(matrices)
        return [[next(remaining) for _ in group] for group in groups]


def _divide(threads: int, rows: int, weights: int, recurrent_weights: int, units: int) -> tuple[int, int]:
    """Return `(teams, members of each)`.

    Threads that take different rows never wait for each other, but each reads all the weights. They
    share rows and split the units when the weights outgrow a core's cache or the rows run out.
    """
    wanted = max(weights / _CACHED_WEIGHTS, threads / -(-max(rows, 1) // (TILE_ROWS // 2)))
    most = min(threads, padded(units) // LANES, recurrent_weights // _STEP_WORTH_A_MEETING)
    divisors = [count for count in range(1, max(most, 1) + 1) if threads % count == 0]
    members = next((count for count in divisors if count >= wanted), divisors[-1])
    return max(1, min(threads // members, rows)), members
