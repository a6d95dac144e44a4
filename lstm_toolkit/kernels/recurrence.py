"""The forward and backward pass as Python calls them."""

from typing import Any

import numpy as np

from lstm_toolkit.kernels import backward_pass, forward_pass, memory
from lstm_toolkit.kernels.job import Weights
from lstm_toolkit.kernels.layout import Batch, Layout, Options
from lstm_toolkit.kernels.matrices import ABSENT, padded, view
from lstm_toolkit.kernels.team import run_teams


def forward(
    batch: Batch, weights: Weights, options: Options, record: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return `(outputs, h, c, tape)`. Outputs or a tape that were not asked for are empty."""
    layout = Layout(batch, weights, options, taped=record)
    job, rows = layout.job, len(batch.x)
    outputs = memory.empty(*layout.output_shape)
    h, c = memory.empty(rows, job.width), memory.empty(rows, job.units)
    ends = forward_pass.Ends(
        layout.hold("h", batch.h, *h.shape), layout.hold("c", batch.c, *c.shape),
        view(outputs) if outputs.size else ABSENT, view(h), view(c),
    )  # fmt: skip
    tape, recorded = layout.tape(len(layout.schedule.slots)) if record else (np.zeros(0, np.float32), None)
    scratch_shapes = ((job.capacity, job.features + 1), (layout.rows, job.width), (layout.rows, job.units))
    shapes = (layout.packed_shapes(False), scratch_shapes)
    arguments, spares = [], []
    for _ in range(layout.teams):
        packed, scratch, spare = layout.workspace(*shapes)
        own = (Weights(*packed), recorded or layout.tape(job.capacity)[1], forward_pass.Scratch(*scratch))
        arguments.append((job, layout.schedule, layout.weights, ends, *own, bool(record)))
        spares.append(spare)
    run_teams(forward_pass.run, arguments, spares)
    return outputs, h, c, tape


def backward(
    batch: Batch,
    weights: Weights,
    options: Options,
    tape: np.ndarray,
    d_outputs: np.ndarray,
    dh: np.ndarray,
    dc: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Weights]:
    """Return the gradients of `x`, `h`, `c` and the weights, given those of what `forward` returned.

    The first three arguments are those that recorded the tape. It is only read, and may be used again.
    """
    layout = Layout(batch, weights, options, taped=True)
    job, rows = layout.job, len(batch.x)
    dx, dh_first, dc_first = (memory.empty(*array.shape) for array in batch[:3])
    ends = backward_pass.Ends(
        layout.hold("d_outputs", d_outputs if layout.output_shape[1] else None, *layout.output_shape),
        layout.hold("dh", dh, rows, job.width), layout.hold("dc", dc, rows, job.units),
        view(dx), view(dh_first), view(dc_first),
    )  # fmt: skip
    recorded = layout.tape(len(layout.schedule.slots), tape)[1]
    chunk_widths = (job.features + 1, job.features, 4 * job.units, job.width * layout.projected)
    scratch_shapes = (
        *[(job.capacity, width) for width in (*chunk_widths, *[job.units * layout.multiplicative] * 2)],
        *[(layout.rows, width) for width in (job.width, job.units, job.units)],
    )
    # Each team adds up its own gradients. The bias's is one more row of the kernel's.
    shapes = layout.shapes._replace(kernel=(job.features + 1, 4 * job.units))
    sums = [
        [None if weight is None else memory.empty(shape[0], padded(shape[1]))
         for weight, shape in zip(weights._replace(bias=None), shapes, strict=True)]
        for _ in range(layout.teams)
    ]  # fmt: skip
    arguments, spares = [], []
    for team_sums in sums:
        packed, scratch, spare = layout.workspace(layout.packed_shapes(True), scratch_shapes)
        own = (Weights(*packed), recorded, backward_pass.Scratch(*scratch), Weights(*map(view, team_sums)))
        arguments.append((job, layout.schedule, layout.weights, ends, *own))
        spares.append(spare)
    run_teams(backward_pass.run, arguments, spares)

    totals = Weights(*[add_up(parts, shape[-1]) for shape, *parts in zip(shapes, *sums, strict=True)])
    bias = None if weights.bias is None else totals.kernel[-1]
    return dx, dh_first, dc_first, totals._replace(kernel=totals.kernel[:-1], bias=bias)


def add_up(parts: list, columns: int) -> Any:
    if parts[0] is None:
        return None
    total = parts[0][..., :columns]
    for part in parts[1:]:
        total += part[..., :columns]
    return np.ascontiguousarray(total)
