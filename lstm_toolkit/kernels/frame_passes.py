"""The convolutional LSTM's forward and backward pass, of one thread.

A team takes some clips through all steps, and its members split the tiles. Tiles go in blocks that stay
in cache from their patches to their gates. States, tapes and frames have a row for each pixel.
"""

from typing import NamedTuple

import numpy as np

from lstm_toolkit.kernels.backward_pass import through_gates
from lstm_toolkit.kernels.forward_pass import apply_gates
from lstm_toolkit.kernels.frame_tiles import Grid, exchange, frame_pixels, locate, own_part, points_of
from lstm_toolkit.kernels.job import Job, Tape, Weights, clear_rows, dropped
from lstm_toolkit.kernels.matrices import Matrix, from_row, load, load_part, padded, store, store_part
from lstm_toolkit.kernels.products import multiply, multiply_transposed, pack, pack_transposed
from lstm_toolkit.kernels.target import compiled, entry_point, inlined
from lstm_toolkit.kernels.team import Member, finish, flush_denormals, meet, restore_float_mode
from lstm_toolkit.kernels.vectors import across, fill
from lstm_toolkit.kernels.winograd import mix


class Steps(NamedTuple):
    """Each is `(batch, time)`, in the order of reading."""

    real: np.ndarray
    shown: np.ndarray  # the step's output is the state, and not zero


class State(NamedTuple):
    """In the backward pass, the gradients of these."""

    h: Matrix
    c: Matrix
    outputs: Matrix  # may be absent


class Scratch(NamedTuple):
    patches: Matrix  # (points * capacity, depth)
    sums: Matrix  # (points * capacity, 4 units): the patches times the weights, or the gradients of those
    dz: Matrix  # (tile, 4 units)


@inlined
def _tiles_of_team(grid: Grid) -> int:
    return grid.clips * grid.h.down.size * grid.tiles_a_line


@inlined
def _block(job: Job, tiles: tuple, number: int) -> tuple[int, int]:
    count, blocks = tiles[1] - tiles[0], _block_count(job, tiles)
    return tiles[0] + count * number // blocks, tiles[0] + count * (number + 1) // blocks


@inlined
def _block_count(job: Job, tiles: tuple) -> int:
    return (tiles[1] - tiles[0] + job.capacity - 1) // job.capacity


@compiled
def _forward_block(
    member: Member, job: Job, grid: Grid, real: np.ndarray, w: Weights, packed: Matrix, tape: Tape,
    state: State, scratch: Scratch, step: int, slot: int, tiles: tuple,
) -> None:  # fmt: skip
    """`slot` is the step's first row on the tape, or negative where the tape keeps no gates."""
    width, count = 4 * padded(job.units), tiles[1] - tiles[0]
    exchange(
        job, grid, real, job.x, from_row(tape.h_before, max(slot, 0)), scratch.patches, step, tiles, False
    )
    for point in range(grid.points):
        sums, patches = (
            from_row(scratch.sums, point * job.capacity),
            from_row(scratch.patches, point * job.capacity),
        )
        multiply(member, sums, patches, from_row(packed, point), count, grid.depth, (0, width), False)
    for tile in range(tiles[0], tiles[1]):
        clip, _, _, pixel, pixels = locate(grid, tile)
        if real[clip, step]:
            at = slot + pixel if slot >= 0 else 0
            sums, factors = points_of(job, scratch.sums, tile - tiles[0]), grid.transforms.points_to_outputs
            mix(from_row(tape.gates, at), (0, pixels), factors, sums, (0, grid.points), width, False)
            c, h = from_row(state.c, pixel), from_row(state.h, pixel)
            apply_gates(job, w, tape, at, pixels, c, h, (0, padded(job.units)))


@compiled
def _forward(
    member: Member, job: Job, grid: Grid, steps: Steps, w: Weights, packed: Matrix, state: State,
    tape: Tape, scratch: Scratch, recording: bool,
) -> None:  # fmt: skip
    """`w.kernel` is `(points * depth, 4 units)`. Without `recording`, the tape holds one step."""
    mode = flush_denormals()
    area = frame_pixels(grid.h)
    pixels, tiles = own_part(member, grid.clips * area, 0, 1), own_part(member, _tiles_of_team(grid), 0, 1)
    for point in range(member.rank, grid.points, member.size):
        weights, columns = from_row(w.kernel, point * grid.depth), (0, 4 * padded(job.units))
        pack(member, from_row(packed, point), weights, Matrix(0, 0), grid.depth, 4, columns)
    for step in range(job.time):
        slot = step * len(steps.real) * area if recording else -1
        for pixel in range(pixels[0], pixels[1]):
            for unit in across(0, job.units):
                h = dropped(load(state.h, pixel, unit), job.state_keep, pixel, unit, job.units - unit)
                store(tape.h_before, max(slot, 0) + pixel, unit, h)
        meet(member)
        for number in range(_block_count(job, tiles)):
            block = _block(job, tiles, number)
            _forward_block(member, job, grid, steps.real, w, packed, tape, state, scratch, step, slot, block)
        meet(member)
        for pixel in range(pixels[0], pixels[1] if state.outputs.address else 0):
            clip = pixel // area
            row = pixel + (clip * (job.time - 1) + step) * area
            for unit in across(0, job.units):
                h = load(state.h, pixel, unit) if steps.shown[clip, step] else fill(0.0)
                store_part(state.outputs, row, unit, job.units - unit, h)
    restore_float_mode(mode)
    finish(member)


@compiled
def _backward_block(
    member: Member, job: Job, grid: Grid, real: np.ndarray, w: Weights, packed: Matrix, tape: Tape,
    d: State, dx: Matrix, d_fed: Matrix, dw: Weights, scratch: Scratch, step: int, slot: int, tiles: tuple,
) -> None:  # fmt: skip
    width, count, units = 4 * job.units, tiles[1] - tiles[0], (0, padded(job.units))
    for tile in range(tiles[0], tiles[1]):
        clip, _, _, pixel, pixels = locate(grid, tile)
        pixels *= real[clip, step]
        dh, dc = from_row(d.h, pixel), from_row(d.c, pixel)
        through_gates(job, w, dw, tape, slot + pixel, pixels, dh, dc, scratch.dz, units)
        clear_rows(dh, 0, pixels, units)
        d_sums, factors = points_of(job, scratch.sums, tile - tiles[0]), grid.transforms.outputs_to_points
        mix(d_sums, (0, grid.points), factors, scratch.dz, (0, pixels), width, False)
    exchange(job, grid, real, job.x, from_row(tape.h_before, slot), scratch.patches, step, tiles, False)
    for point in range(grid.points):
        d_sums, patches = (
            from_row(scratch.sums, point * job.capacity),
            from_row(scratch.patches, point * job.capacity),
        )
        d_weights = from_row(dw.kernel, point * grid.depth)
        multiply_transposed(member, d_weights, patches, d_sums, grid.depth, count, (0, padded(width)), True)
        columns = (0, padded(grid.depth - 1))  # The patches' gradients take their place.
        multiply(member, patches, d_sums, from_row(packed, point), count, width, columns, False)
    exchange(job, grid, real, dx, d_fed, scratch.patches, step, tiles, True)


@compiled
def _backward(
    member: Member, job: Job, grid: Grid, steps: Steps, w: Weights, packed: Matrix, d: State, tape: Tape,
    dx: Matrix, d_fed: Matrix, dw: Weights, scratch: Scratch,
) -> None:  # fmt: skip
    """`d_fed` is the gradient of the state that the convolution read. It, `dx` and `dw` start at zero."""
    mode = flush_denormals()
    area = frame_pixels(grid.h)
    pixels = own_part(member, grid.clips * area, 0, 1)
    for point in range(member.rank, grid.points, member.size):
        weights, columns = from_row(w.kernel, point * grid.depth), (0, padded(grid.depth - 1))
        pack_transposed(member, from_row(packed, point), weights, grid.depth - 1, columns)
    # Neighbouring tiles add to the same pixels, so members go by halves, which keeps them apart.
    parts = min(member.size, 2)
    for step in range(job.time - 1, -1, -1):
        slot = step * len(steps.real) * area
        for pixel in range(pixels[0], pixels[1] if d.outputs.address else 0):
            clip = pixel // area
            row = pixel + (clip * (job.time - 1) + step) * area
            for unit in across(0, job.units * steps.shown[clip, step]):
                given = load_part(d.outputs, row, unit, job.units - unit)
                store(d.h, pixel, unit, load(d.h, pixel, unit) + given)
        for part in range(parts):
            meet(member)
            tiles = own_part(member, _tiles_of_team(grid), part, parts)
            for number in range(_block_count(job, tiles)):
                block = _block(job, tiles, number)
                _backward_block(
                    member,
                    job,
                    grid,
                    steps.real,
                    w,
                    packed,
                    tape,
                    d,
                    dx,
                    d_fed,
                    dw,
                    scratch,
                    step,
                    slot,
                    block,
                )
        meet(member)
        for pixel in range(pixels[0], pixels[1]):
            for unit in across(0, job.units):
                fed = dropped(load(d_fed, pixel, unit), job.state_keep, pixel, unit, job.units - unit)
                store(d.h, pixel, unit, load(d.h, pixel, unit) + fed)
                store(d_fed, pixel, unit, fill(0.0))
    restore_float_mode(mode)
    finish(member)


forward, backward = entry_point(_forward), entry_point(_backward)
