"""The backward pass of one thread: back-propagation through time, with derivatives written by hand.

Each step yields the gradient of its pre-activations. A chunk of those, still in cache, then gives the
gradients of the weights and of the inputs. Names that begin with `d` are gradients of the loss.
"""

from typing import NamedTuple

import numpy as np

from lstm_toolkit.kernels.job import (
    Job,
    Tape,
    Weights,
    clear_rows,
    dropped,
    gather_inputs,
    gather_state,
    input_row,
    peephole_at,
    scatter_state,
    tape_range,
)
from lstm_toolkit.kernels.matrices import Matrix, from_row, load, load_part, store, store_part
from lstm_toolkit.kernels.products import multiply, multiply_transposed, pack_transposed
from lstm_toolkit.kernels.schedule import Schedule, chunk_end
from lstm_toolkit.kernels.target import LANES, compiled, entry_point
from lstm_toolkit.kernels.team import Member, finish, flush_denormals, meet, restore_float_mode, share
from lstm_toolkit.kernels.vectors import across, clip, if_less, tanh


class Ends(NamedTuple):
    d_outputs: Matrix  # shaped like the outputs, or absent
    dh_last: Matrix  # (batch, width)
    dc_last: Matrix  # (batch, units)
    dx: Matrix  # (batch * time, features)
    dh_first: Matrix
    dc_first: Matrix


class Scratch(NamedTuple):
    inputs: Matrix  # (capacity, features + 1)
    dx: Matrix  # (capacity, features)
    dz: Matrix  # (capacity, 4 units), in Keras's order
    d_projected: Matrix  # (capacity, width)
    dx_factor: Matrix  # (capacity, units)
    dh_factor: Matrix  # (capacity, units)
    dh: Matrix  # (rows, width)
    dc: Matrix  # (rows, units)
    d_units: Matrix  # (rows, units): of the unprojected output, then of the factors' product


@compiled
def _pack_weights(member: Member, job: Job, w: Weights, packed: Weights) -> None:
    features, fed = share(member, job.features), job.units if w.factor_kernel.address else job.width
    pack_transposed(member, packed.kernel, w.kernel, job.features, features)
    pack_transposed(member, packed.recurrent_kernel, w.recurrent_kernel, fed, share(member, fed))
    if w.projection.address:
        pack_transposed(member, packed.projection, w.projection, job.units, share(member, job.units))
    if w.factor_kernel.address:
        pack_transposed(member, packed.factor_kernel, w.factor_kernel, job.features, features)
        width = share(member, job.width)
        pack_transposed(member, packed.factor_recurrent_kernel, w.factor_recurrent_kernel, job.width, width)


@compiled
def through_gates(
    job: Job,
    w: Weights,
    dw: Weights,
    tape: Tape,
    slot: int,
    count: int,
    dh: Matrix,
    dc: Matrix,
    dz: Matrix,
    units: tuple,
) -> None:
    z = from_row(tape.gates, slot)
    for row in range(count):
        for unit in across(*units):
            k = 4 * unit
            i, f = load(z, row, k), load(z, row, k + LANES)
            g, o = load(z, row, k + 2 * LANES), load(z, row, k + 3 * LANES)
            p_i, p_f, p_o = peephole_at(w, job.units, unit)
            c_before = load(tape.c_before, slot + row, unit)
            unclipped = f * c_before + i * g
            c = clip(unclipped, -job.limit, job.limit)
            squashed = tanh(c)

            d_output = load(dh, row, unit)
            dz_o = d_output * squashed * (o - o * o)
            d_cell = load(dc, row, unit) + d_output * o * (1.0 - squashed * squashed) + dz_o * p_o
            d_cell = if_less(c * c, unclipped * unclipped, 0.0, d_cell)
            dz_i = d_cell * g * (i - i * i)
            dz_f = d_cell * c_before * (f - f * f)
            dz_g = d_cell * i * (1.0 - g * g)
            store(dc, row, unit, d_cell * f + dz_i * p_i + dz_f * p_f)

            left = job.units - unit
            store_part(dz, row, unit, left, dz_i)
            store_part(dz, row, job.units + unit, left, dz_f)
            store_part(dz, row, 2 * job.units + unit, left, dz_g)
            store_part(dz, row, 3 * job.units + unit, left, dz_o)
            if w.peephole.address:
                store(dw.peephole, 0, unit, load(dw.peephole, 0, unit) + dz_i * c_before)
                store(dw.peephole, 1, unit, load(dw.peephole, 1, unit) + dz_f * c_before)
                store(dw.peephole, 2, unit, load(dw.peephole, 2, unit) + dz_o * c)


@compiled
def _step(
    member: Member,
    job: Job,
    w: Weights,
    packed: Weights,
    dw: Weights,
    tape: Tape,
    scratch: Scratch,
    span: tuple,
) -> None:
    """Take `dh` and `dc` back one step. `span` is `(first slot, its place in the chunk, rows)`."""
    slot, at, count = span
    units, width = share(member, job.units), share(member, job.width)
    dh, dz = scratch.dh, from_row(scratch.dz, at)
    if w.projection.address:
        d_projected = from_row(scratch.d_projected, at)
        for row in range(count):
            for column in across(*width):
                store(d_projected, row, column, load(dh, row, column))
        meet(member)
        dh = scratch.d_units
        multiply(member, dh, d_projected, packed.projection, count, job.width, units, False)
    through_gates(job, w, dw, tape, slot, count, dh, scratch.dc, dz, units)
    meet(member)
    d_fed, columns = (scratch.d_units, units) if w.factor_kernel.address else (scratch.dh, width)
    step_before = tape_range(job, tape, slot - count, count)
    multiply(member, d_fed, dz, packed.recurrent_kernel, count, 4 * job.units, columns, False, step_before)
    if not w.factor_kernel.address:
        return
    dh_factor = from_row(scratch.dh_factor, at)
    for row in range(count):
        for unit in across(*units):
            d_factors = load(scratch.d_units, row, unit)
            store(scratch.dx_factor, at + row, unit, d_factors * load(tape.h_factor, slot + row, unit))
            store(dh_factor, row, unit, d_factors * load(tape.x_factor, slot + row, unit))
    meet(member)
    multiply(member, scratch.dh, dh_factor, packed.factor_recurrent_kernel, count, job.units, width, False)


@compiled
def _add_output_gradients(
    job: Job, schedule: Schedule, d_outputs: Matrix, dh: Matrix, slot: int, count: int, width: tuple
) -> None:
    for place in range(count):
        first_row, here = schedule.slots[slot + place, 0] * job.time, schedule.slots[slot + place, 1]
        for position in range(here, schedule.slots[slot + place, 2] if job.repeat_output else here + 1):
            for column in across(*width):
                given = load_part(d_outputs, first_row + position, column, job.width - column)
                store(dh, place, column, load(dh, place, column) + given)


@compiled
def _add_maximum_gradients(
    job: Job, rows: np.ndarray, d_largest: Matrix, tape: Tape, dh: Matrix, step: int, width: tuple
) -> None:
    for place in range(len(rows)):
        for column in across(*width):
            distance = load(tape.peak_steps, rows[place], column) - step
            given = if_less(
                distance * distance, 0.5, load_part(d_largest, rows[place], column, job.width - column), 0.0
            )
            store(dh, place, column, load(dh, place, column) + given)


@compiled
def _add_weight_gradients(
    member: Member,
    job: Job,
    w: Weights,
    dw: Weights,
    tape: Tape,
    scratch: Scratch,
    first: int,
    slots: int,
    add: bool,
) -> None:
    """The last row of `dw.kernel` is the gradient of the bias."""
    z_columns, units = share(member, 4 * job.units), share(member, job.units)
    multiply_transposed(
        member, dw.kernel, scratch.inputs, scratch.dz, job.features + 1, slots, z_columns, add
    )
    fed, height = from_row(tape.h_before, first), job.width
    if w.factor_kernel.address:
        multiply_transposed(
            member, dw.factor_kernel, scratch.inputs, scratch.dx_factor, job.features, slots, units, add
        )
        multiply_transposed(
            member, dw.factor_recurrent_kernel, fed, scratch.dh_factor, height, slots, units, add
        )
        fed, height = from_row(tape.factors, first), job.units
    multiply_transposed(member, dw.recurrent_kernel, fed, scratch.dz, height, slots, z_columns, add)
    if w.projection.address:
        unprojected, width = from_row(tape.unprojected, first), share(member, job.width)
        multiply_transposed(
            member, dw.projection, unprojected, scratch.d_projected, job.units, slots, width, add
        )


@compiled
def _clear_inputs(job: Job, dx: Matrix, row: int, first: int, last: int, features: tuple) -> None:
    start = input_row(job, row, last - 1 if job.reverse else first)
    clear_rows(dx, start, start + last - first, features)


@compiled
def _write_input_gradients(
    member: Member,
    job: Job,
    schedule: Schedule,
    packed: Weights,
    scratch: Scratch,
    dx: Matrix,
    first: int,
    slots: int,
) -> None:
    features = share(member, job.features)
    multiply(member, scratch.dx, scratch.dz, packed.kernel, slots, 4 * job.units, features, False)
    if packed.factor_kernel.address:
        multiply(
            member, scratch.dx, scratch.dx_factor, packed.factor_kernel, slots, job.units, features, True
        )
    for place in range(slots):
        row, here = schedule.slots[first + place, 0], schedule.slots[first + place, 1]
        for column in across(*features):
            left = job.features - column
            value = dropped(load(scratch.dx, place, column), job.input_keep, row, column, left)
            store_part(dx, input_row(job, row, here), column, left, value)
        if here + 1 < schedule.slots[first + place, 2]:
            _clear_inputs(job, dx, row, here + 1, schedule.slots[first + place, 2], features)


@compiled
def _backward(
    member: Member,
    job: Job,
    schedule: Schedule,
    w: Weights,
    ends: Ends,
    packed: Weights,
    tape: Tape,
    scratch: Scratch,
    dw: Weights,
) -> None:
    mode = flush_denormals()
    units, width = share(member, job.units), share(member, job.width)
    rows, starts = schedule.rows[member.team], schedule.starts[member.team]
    _pack_weights(member, job, w, packed)
    gather_state(member, schedule, scratch.dh, ends.dh_last, width)
    gather_state(member, schedule, scratch.dc, ends.dc_last, units)
    if w.peephole.address:
        clear_rows(dw.peephole, 0, 3, units)
    for row in rows[: schedule.row_counts[member.team]]:
        _clear_inputs(job, ends.dx, row, 0, schedule.leads[row], share(member, job.features))

    # The first chunk overwrites the weights' gradients, so it runs even when it has no step.
    end, started = schedule.step_counts[member.team], False
    while end > 0 or not started:
        begin = chunk_end(starts, end, 0, job.capacity)
        first, slots = starts[begin], starts[end] - starts[begin]
        gather_inputs(member, job, schedule, scratch.inputs, first, first + slots)
        for step in range(end - 1, begin - 1, -1):
            slot, count = starts[step], starts[step + 1] - starts[step]
            if job.maximum:
                _add_maximum_gradients(job, rows[:count], ends.d_outputs, tape, scratch.dh, step, width)
            elif ends.d_outputs.address:
                _add_output_gradients(job, schedule, ends.d_outputs, scratch.dh, slot, count, width)
            _step(member, job, w, packed, dw, tape, scratch, (slot, slot - first, count))
            for place in range(count if job.state_keep.address else 0):
                for column in across(*width):
                    dh = dropped(
                        load(scratch.dh, place, column),
                        job.state_keep,
                        rows[place],
                        column,
                        job.width - column,
                    )
                    store(scratch.dh, place, column, dh)
        _add_weight_gradients(member, job, w, dw, tape, scratch, first, slots, started)
        _write_input_gradients(member, job, schedule, packed, scratch, ends.dx, first, slots)
        end, started = begin, True

    scatter_state(member, schedule, scratch.dh, ends.dh_first, width)
    scatter_state(member, schedule, scratch.dc, ends.dc_first, units)
    restore_float_mode(mode)
    finish(member)


run = entry_point(_backward)
