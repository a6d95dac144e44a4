"""What the forward and the backward pass are both given, and the copies that both make."""

from typing import Any, NamedTuple

from lstm_toolkit.kernels.matrices import Matrix, address, load_part, store, store_part
from lstm_toolkit.kernels.schedule import Schedule
from lstm_toolkit.kernels.target import compiled, inlined
from lstm_toolkit.kernels.team import Member, meet
from lstm_toolkit.kernels.vectors import across, fill


class Weights(NamedTuple):
    """A cell's weights or their gradients. `width` is the projection's size, or else `units`."""

    kernel: Any  # (features, 4 units)
    recurrent_kernel: Any  # (width, 4 units); (units, 4 units) in a multiplicative cell
    bias: Any = None  # (4 units,)
    peephole: Any = None  # (3, units)
    projection: Any = None  # (units, width)
    factor_kernel: Any = None  # (features, units); these two make the cell multiplicative
    factor_recurrent_kernel: Any = None  # (width, units)


class Job(NamedTuple):
    time: int
    features: int
    units: int
    width: int
    capacity: int  # slots in a chunk: the steps whose rows stay in cache together
    reverse: bool
    repeat_output: bool  # a masked step repeats the output before it, rather than giving zeros
    maximum: bool  # the one output of a row is each unit's largest over its steps
    fetch_tape: bool  # the weights stay in cache, so products have time to fetch the tape
    limit: float  # of the cell state
    x: Matrix  # (batch * time, features)
    input_keep: Matrix  # (batch, features): dropout factors
    state_keep: Matrix  # (batch, width)


class Tape(NamedTuple):
    """What the backward pass needs from the forward pass, side by side in a row for each slot."""

    gates: Matrix  # 4 units: z, then i, f, g, o in its place; the four take turns a vector at a time
    c_before: Matrix  # units
    h_before: Matrix  # width, after dropout
    unprojected: Matrix  # units
    x_factor: Matrix  # units
    h_factor: Matrix  # units
    factors: Matrix  # units: their product
    peak_steps: Matrix  # (batch, width): the step that gave each maximum


@inlined
def tape_range(job: Job, tape: Tape, slot: int, count: int) -> tuple[int, int]:
    """The address and bytes of some slots, for a product to fetch: main memory is too slow to wait for."""
    return address(tape.gates, slot, 0), count * tape.gates.stride * job.fetch_tape


@inlined
def input_row(job: Job, row: int, position: int) -> int:
    return row * job.time + (job.time - 1 - position if job.reverse else position)


@inlined
def dropped(value: Any, keep: Matrix, row: int, column: int, count: int) -> Any:
    return value * load_part(keep, row, column, count) if keep.address else value


@inlined
def peephole_at(weights: Weights, units: int, unit: int) -> tuple:
    """Zeros stand in for absent peepholes: three multiply-adds cost less than a second loop."""
    if not weights.peephole.address:
        return fill(0.0), fill(0.0), fill(0.0)
    p, count = weights.peephole, units - unit
    return load_part(p, 0, unit, count), load_part(p, 1, unit, count), load_part(p, 2, unit, count)


@compiled
def gather_inputs(
    member: Member, job: Job, schedule: Schedule, inputs: Matrix, first: int, last: int
) -> None:
    """Copy the inputs of slots `first` to `last`, each followed by a 1 that meets the bias."""
    meet(member)  # The team has finished with the chunk before.
    count = last - first
    for place in range(count * member.rank // member.size, count * (member.rank + 1) // member.size):
        row = schedule.slots[first + place, 0]
        source = input_row(job, row, schedule.slots[first + place, 1])
        for column in across(0, job.features):
            left = job.features - column
            value = dropped(load_part(job.x, source, column, left), job.input_keep, row, column, left)
            store(inputs, place, column, value)
        store_part(inputs, place, job.features, 1, fill(1.0))
    meet(member)


@compiled
def gather_state(member: Member, schedule: Schedule, state: Matrix, given: Matrix, columns: tuple) -> None:
    """Copy the team's rows of a `(batch, n)` state, in the team's order."""
    for place in range(schedule.row_counts[member.team]):
        for column in across(*columns):
            left = given.stride // 4 - column
            store(state, place, column, load_part(given, schedule.rows[member.team, place], column, left))


@compiled
def scatter_state(member: Member, schedule: Schedule, state: Matrix, result: Matrix, columns: tuple) -> None:
    for place in range(schedule.row_counts[member.team]):
        for column in across(*columns):
            left = result.stride // 4 - column
            store_part(
                result, schedule.rows[member.team, place], column, left, load_part(state, place, column, left)
            )


@compiled
def clear_rows(matrix: Matrix, first: int, last: int, columns: tuple) -> None:
    for row in range(first, last):
        for column in across(*columns):
            store_part(matrix, row, column, matrix.stride // 4 - column, fill(0.0))
