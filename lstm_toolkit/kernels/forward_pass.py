"""The forward pass of one thread.

The steps go in chunks. The inputs of a chunk meet their weights in one product; each step then adds
its recurrent product and applies the gates while those rows are still in cache.
"""

from typing import NamedTuple

import numpy as np

from lstm_toolkit.kernels import equations
from lstm_toolkit.kernels.job import (
    Job,
    Tape,
    Weights,
    clear_rows,
    dropped,
    gather_inputs,
    gather_state,
    peephole_at,
    scatter_state,
    tape_range,
)
from lstm_toolkit.kernels.matrices import Matrix, from_row, load, load_part, store, store_part
from lstm_toolkit.kernels.products import multiply, pack
from lstm_toolkit.kernels.schedule import Schedule, chunk_end
from lstm_toolkit.kernels.target import LANES, compiled, entry_point, inlined
from lstm_toolkit.kernels.team import Member, finish, flush_denormals, meet, restore_float_mode, share
from lstm_toolkit.kernels.vectors import across, clip, fill, if_less, sigmoid, tanh

gates = inlined(equations.gates)


class Ends(NamedTuple):
    h_first: Matrix  # (batch, width)
    c_first: Matrix  # (batch, units)
    outputs: Matrix  # (batch * time, width), or (batch, width) for the maximum; may be absent
    h_last: Matrix
    c_last: Matrix


class Scratch(NamedTuple):
    inputs: Matrix  # (capacity, features + 1)
    h: Matrix  # (rows, width)
    c: Matrix  # (rows, units)


@compiled
def _pack_weights(member: Member, job: Job, w: Weights, packed: Weights) -> None:
    units, none = share(member, job.units), Matrix(0, 0)
    z_columns = (4 * units[0], 4 * units[1])
    fed = job.units if w.factor_kernel.address else job.width
    pack(member, packed.kernel, w.kernel, w.bias, job.features + (w.bias.address != 0), 4, z_columns)
    pack(member, packed.recurrent_kernel, w.recurrent_kernel, none, fed, 4, z_columns)
    if w.projection.address:
        pack(member, packed.projection, w.projection, none, job.units, 1, share(member, job.width))
    if w.factor_kernel.address:
        pack(member, packed.factor_kernel, w.factor_kernel, none, job.features, 1, units)
        pack(member, packed.factor_recurrent_kernel, w.factor_recurrent_kernel, none, job.width, 1, units)


@compiled
def apply_gates(
    job: Job, w: Weights, tape: Tape, at: int, count: int, c: Matrix, h: Matrix, units: tuple
) -> None:
    z = from_row(tape.gates, at)
    for row in range(count):
        for unit in across(*units):
            k = 4 * unit
            sums = (
                load(z, row, k),
                load(z, row, k + LANES),
                load(z, row, k + 2 * LANES),
                load(z, row, k + 3 * LANES),
            )
            c_before = load(c, row, unit)
            peephole = peephole_at(w, job.units, unit)
            i, f, g, o, c_after, h_after = gates(sums, c_before, peephole, job.limit, sigmoid, tanh, clip)
            store(z, row, k, i)
            store(z, row, k + LANES, f)
            store(z, row, k + 2 * LANES, g)
            store(z, row, k + 3 * LANES, o)
            store(tape.c_before, at + row, unit, c_before)
            store(c, row, unit, c_after)
            store(h, row, unit, h_after)


@compiled
def _step(
    member: Member, job: Job, w: Weights, packed: Weights, tape: Tape, scratch: Scratch, at: int, count: int
) -> None:
    """Advance `count` rows, whose places on the tape begin at `at` and already hold `h_before`."""
    units = share(member, job.units)
    fed, depth = from_row(tape.h_before, at), job.width
    if w.factor_kernel.address:
        h_factor = from_row(tape.h_factor, at)
        multiply(member, h_factor, fed, packed.factor_recurrent_kernel, count, depth, units, False)
        fed, depth = from_row(tape.factors, at), job.units
        for row in range(count):
            for unit in across(*units):
                store(fed, row, unit, load(tape.x_factor, at + row, unit) * load(h_factor, row, unit))
        meet(member)
    z_columns = (4 * units[0], 4 * units[1])
    next_chunk = tape_range(job, tape, at + job.capacity, count)
    multiply(
        member,
        from_row(tape.gates, at),
        fed,
        packed.recurrent_kernel,
        count,
        depth,
        z_columns,
        True,
        next_chunk,
    )
    h = from_row(tape.unprojected, at) if w.projection.address else scratch.h
    apply_gates(job, w, tape, at, count, scratch.c, h, units)
    if w.projection.address:
        meet(member)
        multiply(member, scratch.h, h, packed.projection, count, job.units, share(member, job.width), False)


@compiled
def _emit(
    job: Job, schedule: Schedule, outputs: Matrix, h: Matrix, slot: int, count: int, width: tuple
) -> None:
    """Write a step's outputs, and those of the masked positions that follow it."""
    for place in range(count):
        first_row = schedule.slots[slot + place, 0] * job.time
        here, following = (
            first_row + schedule.slots[slot + place, 1],
            first_row + schedule.slots[slot + place, 2],
        )
        filled = following if job.repeat_output else here + 1
        for target in range(here, filled):
            for column in across(*width):
                store_part(outputs, target, column, job.width - column, load(h, place, column))
        if filled < following:
            clear_rows(outputs, filled, following, width)


@compiled
def _keep_maximum(
    job: Job, rows: np.ndarray, largest: Matrix, tape: Tape, h: Matrix, step: int, width: tuple
) -> None:
    for place in range(len(rows)):
        for column in across(*width):
            value, when = load(h, place, column), fill(step)
            if step:
                before = load_part(largest, rows[place], column, job.width - column)
                when = if_less(value, before, load(tape.peak_steps, rows[place], column), when)
                value = if_less(value, before, before, value)
            store_part(largest, rows[place], column, job.width - column, value)
            store(tape.peak_steps, rows[place], column, when)


@compiled
def _forward(
    member: Member,
    job: Job,
    schedule: Schedule,
    w: Weights,
    ends: Ends,
    packed: Weights,
    tape: Tape,
    scratch: Scratch,
    recording: bool,
) -> None:
    """Without `recording`, the tape is the team's own and holds one chunk at a time."""
    mode = flush_denormals()
    units, width = share(member, job.units), share(member, job.width)
    rows, starts = schedule.rows[member.team], schedule.starts[member.team]
    _pack_weights(member, job, w, packed)
    gather_state(member, schedule, scratch.h, ends.h_first, width)
    gather_state(member, schedule, scratch.c, ends.c_first, units)
    if ends.outputs.address:
        for row in rows[: schedule.row_counts[member.team]]:
            first, count = (row, 1) if job.maximum else (row * job.time, schedule.leads[row])
            clear_rows(ends.outputs, first, first + count, width)

    begin, steps = 0, schedule.step_counts[member.team]
    while begin < steps:
        end = chunk_end(starts, begin, steps, job.capacity)
        slots, origin = starts[end] - starts[begin], 0 if recording else starts[begin]
        gather_inputs(member, job, schedule, scratch.inputs, starts[begin], starts[end])
        z, depth = from_row(tape.gates, starts[begin] - origin), job.features + (w.bias.address != 0)
        multiply(member, z, scratch.inputs, packed.kernel, slots, depth, (4 * units[0], 4 * units[1]), False)
        if w.factor_kernel.address:
            x_factor = from_row(tape.x_factor, starts[begin] - origin)
            multiply(
                member, x_factor, scratch.inputs, packed.factor_kernel, slots, job.features, units, False
            )
        for step in range(begin, end):
            at, count = starts[step] - origin, starts[step + 1] - starts[step]
            for place in range(count):
                for column in across(*width):
                    h = dropped(
                        load(scratch.h, place, column),
                        job.state_keep,
                        rows[place],
                        column,
                        job.width - column,
                    )
                    store(tape.h_before, at + place, column, h)
            meet(member)
            _step(member, job, w, packed, tape, scratch, at, count)
            if job.maximum:
                _keep_maximum(job, rows[:count], ends.outputs, tape, scratch.h, step, width)
            elif ends.outputs.address:
                _emit(job, schedule, ends.outputs, scratch.h, starts[step], count, width)
        begin = end

    scatter_state(member, schedule, scratch.h, ends.h_last, width)
    scatter_state(member, schedule, scratch.c, ends.c_last, units)
    restore_float_mode(mode)
    finish(member)


run = entry_point(_forward)
