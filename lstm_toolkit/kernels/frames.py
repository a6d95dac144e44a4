"""The convolutional LSTM's passes as Python calls them: those of `recurrence`, with pixels after time.

`x` is `(batch, time, height, width, channels)`, and states and `state_keep` are `(batch, height, width,
units)`. The two kernels begin with the filter's height and width. There is no `input_keep` or `maximum`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lstm_toolkit.kernels import frame_passes, memory, winograd
from lstm_toolkit.kernels.frame_passes import Scratch, State, Steps
from lstm_toolkit.kernels.frame_tiles import Axis, Grid, Source
from lstm_toolkit.kernels.job import Job, Tape, Weights
from lstm_toolkit.kernels.layout import WORK_A_THREAD, Batch, Options, checked
from lstm_toolkit.kernels.matrices import ABSENT, Matrix, padded, view
from lstm_toolkit.kernels.recurrence import add_up
from lstm_toolkit.kernels.team import run_teams

WIDEST_FILTER = winograd.MOST_POINTS
_CACHED_FLOATS = 100_000  # of a block's patches and sums
_FEWEST_TILES, _MOST_TILES = 49, 97  # in a block; fewer would not pay for reading the weights


class Geometry(NamedTuple):
    """Of the input's convolution, as in Keras. The state's has a stride of 1 and keeps the size."""

    kernel_size: tuple[int, int]
    strides: tuple[int, int] = (1, 1)
    padding: str = "same"
    dilation_rate: tuple[int, int] = (1, 1)

    def span(self, axis: int) -> int:
        return (self.kernel_size[axis] - 1) * self.dilation_rate[axis] + 1

    def output_size(self, axis: int, size: int) -> int:
        lost = self.span(axis) - 1 if self.padding == "valid" else 0
        return (size - lost + self.strides[axis] - 1) // self.strides[axis]

    def axis(self, axis: int, size: int) -> Axis:
        beyond = (self.output_size(axis, size) - 1) * self.strides[axis] + self.span(axis) - size
        return Axis(size, self.strides[axis], self.dilation_rate[axis], max(beyond, 0) // 2)


def _zeros(*shape: int) -> np.ndarray:
    array = memory.empty(*shape)
    array.fill(0)
    return array


class _Call:
    """The checked arrays, the division among threads and the memory, on which both passes agree."""

    def __init__(self, batch: Batch, weights: Weights, options: Options) -> None:
        rows, time, *frame, channels = batch.x.shape
        geometry, units = options.geometry, weights.kernel.shape[-1] // 4
        taps, filter_width = geometry.kernel_size
        size = [geometry.output_size(axis, frame[axis]) for axis in range(2)]
        self.state_shape = (rows, *size, units)
        self.output_shape = (rows, time * options.sequences, *size, units)

        is_dense = geometry.strides[1] == geometry.dilation_rate[1] == 1 < filter_width
        tile = min(winograd.LONGEST_TILE, winograd.MOST_POINTS + 1 - filter_width, size[1]) if is_dense else 1
        points, tiles_a_line = tile + filter_width - 1, -(-size[1] // tile)
        depth = taps * (channels + units) + 1
        self.filter_to_points = winograd.filter_to_points(tile, filter_width)
        transforms = winograd.transforms(tile, filter_width)
        self.held: list = [transforms]  # The passes get only addresses.

        lines = rows * size[0]
        work = time * lines * tiles_a_line * points * depth * 4 * units
        threads = max(1, min(options.threads, int(work / WORK_A_THREAD)))
        self.teams = math.gcd(rows, threads)
        # Half of a member's lines must span a filter, to part it from the next member.
        self.members = max(1, min(threads, lines // (2 * geometry.span(0) + 2)) // self.teams)

        own = Geometry(geometry.kernel_size)
        self.grid = Grid(
            rows // self.teams, tile, tiles_a_line, points, taps, depth,
            Source(geometry.axis(0, frame[0]), geometry.axis(1, frame[1]), channels, taps * units),
            Source(own.axis(0, size[0]), own.axis(1, size[1]), units, 0),
            winograd.Transforms(*map(view, transforms)),
        )  # fmt: skip
        # Odd, so that a tile's points fall into different sets of the cache.
        capacity = min(max(_CACHED_FLOATS // (points * (depth + 4 * units)), _FEWEST_TILES), _MOST_TILES) | 1
        self.job = Job(
            time, channels, units, units, capacity, bool(options.reverse), bool(options.repeat_output),
            False, False, float(options.cell_clip or math.inf), self.hold("x", batch.x, *batch.x.shape),
            ABSENT, self.hold("state_keep", batch.state_keep, *self.state_shape),
        )  # fmt: skip
        mask = np.ones((rows, time), bool) if batch.mask is None else checked("mask", batch.mask, rows, time)
        real = np.array(mask[:, ::-1] if options.reverse else mask, bool, order="C")  # type: ignore[index]
        self.steps = Steps(real, np.logical_or.accumulate(real, axis=1) if options.repeat_output else real)
        self.weights = self._as_points(weights)

    def hold(self, name: str, array: np.ndarray | None, *shape: int) -> Matrix:
        self.held.append(checked(name, array, *shape))
        return view(self.held[-1])

    def _parts(self, points: np.ndarray) -> list[np.ndarray]:
        """Views of the input's and the state's rows, each `(points, taps, channels, 4 units)`."""
        parts = np.split(points[:, :-1], [self.grid.x.column], axis=1)[::-1]
        return [part.reshape(len(points), self.grid.taps, -1, points.shape[-1]) for part in parts]

    def _as_points(self, weights: Weights) -> Weights:
        grid, width = self.grid, 4 * self.job.units
        points = memory.empty(grid.points, grid.depth, width)
        for name, part in zip(("kernel", "recurrent_kernel"), self._parts(points), strict=True):
            shape = (grid.taps, self.filter_to_points.shape[1], *part.shape[2:])
            kernel = checked(name, getattr(weights, name), *shape)
            np.einsum("pk,tkcz->ptcz", self.filter_to_points, kernel, out=part)  # type: ignore[arg-type]
        points[:, -1] = 0
        if weights.bias is not None:
            points[0, -1] = weights.bias
        self.held.append(points)
        peephole = self.hold("peephole", weights.peephole, 3, self.job.units)
        return Weights(view(points), *[ABSENT] * 6)._replace(peephole=peephole)

    def gradients(self, d_points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the kernel, the recurrent kernel and the bias: `_as_points`, transposed."""
        first, second = (
            np.einsum("pk,ptcz->tkcz", self.filter_to_points, part) for part in self._parts(d_points)
        )
        return first, second, d_points[0, -1].copy()

    def state(self, name: str, given: np.ndarray | None) -> np.ndarray:
        """A copy with whole vectors for each pixel, which the pass may change. None gives zeros."""
        state = _zeros(*self.state_shape[:-1], padded(self.job.units))
        if given is not None:
            state[..., : self.job.units] = checked(name, given, *self.state_shape)
        return state

    def carve(self, *shapes: tuple) -> list[Matrix]:
        buffer, matrices = memory.carve(shapes)
        self.held.append(buffer)
        return matrices

    def tape(self, buffer: np.ndarray) -> Tape:
        """`buffer` is six matrices `(time * pixels, units)`, padded. The gates take up four."""
        stride, size = 4 * padded(self.job.units), buffer.nbytes // 6
        gates, c_before, h_before = (buffer.ctypes.data + part * size for part in (0, 4, 5))
        return Tape(
            Matrix(gates, 4 * stride), Matrix(c_before, stride), Matrix(h_before, stride), *[ABSENT] * 5
        )

    def tape_size(self) -> int:
        return 6 * self.job.time * math.prod(self.state_shape[:-1]) * padded(self.job.units)

    def scratch(self) -> Scratch:
        rows, width = self.grid.points * self.job.capacity, 4 * padded(self.job.units)
        return Scratch(*self.carve((rows, self.grid.depth), (rows, width), (self.grid.tile, width)))

    def run(self, function: Callable, packed_size: int, shared: tuple, own: Callable) -> None:
        head = (self.job, self.grid, self.steps, self.weights)
        teams = [(*head, *self.carve((self.grid.points, packed_size)), *shared) for _ in range(self.teams)]
        run_teams(function, teams, [[ABSENT] * self.members] * self.teams, own)

    def unpadded(self, state: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(state[..., : self.job.units])


def forward(
    batch: Batch, weights: Weights, options: Options, record: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return `(outputs, h, c, tape)`. Outputs or a tape that were not asked for are empty."""
    call = _Call(batch, weights, options)
    outputs, h, c = memory.empty(*call.output_shape), call.state("h", batch.h), call.state("c", batch.c)
    tape, width = memory.empty(call.tape_size() * record), padded(call.job.units)
    h_before = None if record else call.state("h", None)

    def own() -> tuple:
        taped = call.tape(tape)
        if not record:
            gates, c_before = call.carve((call.grid.tile, 4 * width), (call.grid.tile, width))
            taped = taped._replace(gates=gates, c_before=c_before, h_before=view(h_before))
        return taped, call.scratch(), bool(record)

    state = State(view(h), view(c), view(outputs) if outputs.size else ABSENT)
    call.run(frame_passes.forward, call.grid.depth * 4 * width, (state,), own)
    return outputs, call.unpadded(h), call.unpadded(c), tape


def backward(
    batch: Batch,
    weights: Weights,
    options: Options,
    tape: np.ndarray,
    d_outputs: np.ndarray,
    dh: np.ndarray,
    dc: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Weights]:
    """Return the gradients of `x`, `h`, `c` and the weights, given those of what `forward` returned."""
    call = _Call(batch, weights, options)
    grid, units = call.grid, call.job.units
    call.hold("tape", tape, call.tape_size())
    dx, dh, dc, d_fed = (
        _zeros(*batch.x.shape),
        call.state("dh", dh),
        call.state("dc", dc),
        call.state("h", None),
    )
    given = call.hold("d_outputs", d_outputs if options.sequences else None, *call.output_shape)
    d_points, d_peepholes = [], []  # Each thread adds up its own.

    def own() -> tuple:
        d_points.append(_zeros(grid.points, grid.depth, padded(4 * units)))
        d_peepholes.append(_zeros(3, padded(units)))
        return call.weights._replace(
            kernel=view(d_points[-1]), peephole=view(d_peepholes[-1])
        ), call.scratch()

    shared = (State(view(dh), view(dc), given), call.tape(tape), view(dx), view(d_fed))
    call.run(frame_passes.backward, padded(grid.depth - 1) * 4 * units, shared, own)
    d_weights = (*call.gradients(add_up(d_points, 4 * units)), add_up(d_peepholes, units))
    wanted = [None if weight is None else each for weight, each in zip(weights, d_weights, strict=False)]
    return dx, call.unpadded(dh), call.unpadded(dc), Weights(*wanted)
