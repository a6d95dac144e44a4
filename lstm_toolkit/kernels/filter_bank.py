"""How often each of many fixed, dilated filters fires along a sequence, and the gradient of that.

The responses are far larger than the input or the result, so they only ever exist a few steps at a time.
"""

from typing import NamedTuple

import numpy as np

from lstm_toolkit.kernels import memory
from lstm_toolkit.kernels.matrices import (
    ABSENT,
    Matrix,
    from_row,
    load,
    load_part,
    padded,
    store,
    store_part,
    view,
)
from lstm_toolkit.kernels.products import multiply, pack, pack_transposed
from lstm_toolkit.kernels.target import TILE_ROWS, compiled, entry_point
from lstm_toolkit.kernels.team import Member, finish, run_teams
from lstm_toolkit.kernels.vectors import across, clip, fill, if_less

RAMP = 6.0  # A response counts as `clip(response, 0, RAMP) / RAMP`.
_STEPS_TOGETHER = 3 * TILE_ROWS  # few enough for their responses to stay in the first cache


class Bank(NamedTuple):
    kernels: np.ndarray  # (groups, taps * channels read, filters)
    biases: np.ndarray  # (groups, filters)
    channels: np.ndarray  # (groups, channels read)
    offsets: np.ndarray  # (groups, taps) in steps


class _Room(NamedTuple):
    """One thread's buffers."""

    packed: Matrix
    transposed: Matrix
    responses: Matrix
    taps: np.ndarray  # (steps together, taps * channels read + 1), ending in the 1 that meets the bias
    d_taps: np.ndarray


def shares(x: np.ndarray, counted: np.ndarray, bank: Bank, threads: int) -> np.ndarray:
    """From `(batch, time, channels)` to `(batch, groups * filters)`: means over the `counted` steps."""
    found = np.zeros((len(x), bank.biases.size), np.float32)
    _run(x, counted, bank, found, np.zeros((threads, 0, 0, 0), np.float32))
    return found


def gradient(
    x: np.ndarray, counted: np.ndarray, bank: Bank, threads: int, d_shares: np.ndarray
) -> np.ndarray:
    d_x = np.zeros((threads, *x.shape), np.float32)
    _run(x, counted, bank, d_shares, d_x)
    return d_x.sum(axis=0)


def _run(x: np.ndarray, counted: np.ndarray, bank: Bank, by_filter: np.ndarray, d_x: np.ndarray) -> None:
    # Numba would compile again for arrays that are read-only or strided, as TensorFlow's may be.
    x, counted, by_filter, *arrays = (
        np.require(each, requirements=["C", "W"]) for each in (x, counted, by_filter, *bank)
    )
    _, depth, filters = bank.kernels.shape
    shapes = (
        (1, (depth + 1) * padded(filters)),
        (1, filters * padded(depth)),
        (_STEPS_TOGETHER, padded(filters)),
    )
    held, arguments = [], []
    for own_d_x in d_x:
        buffer, matrices = memory.carve(shapes)
        taps = (np.ones((_STEPS_TOGETHER, width), np.float32) for width in (depth + 1, padded(depth)))
        held.append(buffer)
        arguments.append(
            (x, counted, Bank(*arrays), view(by_filter), own_d_x, _Room._make([*matrices, *taps]))
        )
    run_teams(_work, arguments, [[ABSENT]] * len(d_x))


@compiled
def _matrix(array: np.ndarray) -> Matrix:
    return Matrix(np.int64(array.ctypes.data), 4 * array.shape[-1])  # type: ignore[arg-type]


@compiled
def _move_taps(
    taps: np.ndarray, x: np.ndarray, steps: np.ndarray, bank: Bank, group: int, back: bool
) -> None:
    """Fill `taps` with what the filters read at `steps`; or with `back`, add it to those places of `x`."""
    channels, offsets = bank.channels[group], bank.offsets[group]
    for row in range(len(steps)):
        for tap in range(len(offsets)):
            step = steps[row] + offsets[tap]
            inside = 0 <= step < len(x)
            for at in range(len(channels)):
                column = tap * len(channels) + at
                if not back:
                    taps[row, column] = x[step, channels[at]] if inside else 0
                elif inside:
                    x[step, channels[at]] += taps[row, column]


@compiled
def _add_up(responses: Matrix, count: int, weight: float, found: Matrix, filters: int) -> None:
    for column in across(0, filters):
        total = fill(0.0)
        for row in range(count):
            total = total + clip(load(responses, row, column), 0.0, RAMP)
        left = filters - column
        store_part(found, 0, column, left, load_part(found, 0, column, left) + weight * total)


@compiled
def _to_slopes(responses: Matrix, count: int, weight: float, d_found: Matrix, filters: int) -> None:
    for column in across(0, filters):
        slope = weight * load_part(d_found, 0, column, filters - column)
        for row in range(count):
            response = load(responses, row, column)
            store(responses, row, column, if_less(0.0, response, if_less(response, RAMP, slope, 0.0), 0.0))


@entry_point
@compiled
def _work(
    member: Member,
    x: np.ndarray,
    counted: np.ndarray,
    bank: Bank,
    by_filter: Matrix,
    d_x: np.ndarray,
    room: _Room,
) -> None:
    """Each thread takes whole groups. `by_filter` gets the shares, or with a `d_x` has their gradient."""
    groups, depth, filters = bank.kernels.shape
    wide, deep = (0, padded(filters)), (0, padded(depth))
    for group in range(member.team, groups, member.threads):
        kernel = _matrix(bank.kernels[group])
        pack(member, room.packed, kernel, _matrix(bank.biases[group]), depth + 1, 1, wide)
        if len(d_x):
            pack_transposed(member, room.transposed, kernel, depth, deep)
        for row in range(len(x)):
            steps = np.flatnonzero(counted[row])
            weight = 1 / (RAMP * max(len(steps), 1))
            own = Matrix(from_row(by_filter, row).address + 4 * group * filters, by_filter.stride)
            for first in range(0, len(steps), _STEPS_TOGETHER):
                some = steps[first : first + _STEPS_TOGETHER]
                _move_taps(room.taps, x[row], some, bank, group, False)
                multiply(
                    member, room.responses, _matrix(room.taps), room.packed, len(some), depth + 1, wide, False
                )
                if len(d_x):
                    _to_slopes(room.responses, len(some), weight, own, filters)
                    multiply(
                        member,
                        _matrix(room.d_taps),
                        room.responses,
                        room.transposed,
                        len(some),
                        filters,
                        deep,
                        False,
                    )
                    _move_taps(room.d_taps, d_x[row], some, bank, group, True)
                else:
                    _add_up(room.responses, len(some), weight, own, filters)
    finish(member)
