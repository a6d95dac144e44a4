"""Matrix products over one thread's columns, and the packing of weights that makes them fast.

Packed weights lie in panels one tile wide, so that a product reads them front to back.
"""

from lstm_toolkit.kernels.matrices import Matrix, address, load, load_part, padded, store
from lstm_toolkit.kernels.target import LANES, TILE_ROWS, TILE_VECTORS, compiled, inlined
from lstm_toolkit.kernels.team import Member
from lstm_toolkit.kernels.tiles import Tile, run_tile
from lstm_toolkit.kernels.vectors import across, bfloat16_pair, copy_float, fill

PANEL = TILE_VECTORS * LANES
_DEPTH_BLOCK = 256  # keeps the block of `a` in the L2 cache while the panels go by
_LINES_A_PANEL_ROW = max(1, PANEL // 16)


@inlined
def _panel(packed: Matrix, depth: int, column: int, stop: int) -> Matrix:
    return Matrix(packed.address + 4 * column * depth, 4 * min(PANEL, stop - column))


@compiled
def _product(
    c: Matrix, a: Matrix, a_step: int, b: Matrix, rows: int, depth: int, columns: tuple, layout: tuple
) -> None:
    """`layout` is `(b's packed depth or 0, accumulate, bfloat16, address to fetch, its bytes)`."""
    start, stop = columns
    packed_depth, accumulate, bfloat16, wanted, wanted_bytes = layout
    tiles = (rows + TILE_ROWS - 1) // TILE_ROWS
    low, taller = divmod(rows, max(tiles, 1))  # Tiles of like height: 16 rows are 6 + 5 + 5.
    blocks = max(1, (depth + _DEPTH_BLOCK // 2) // _DEPTH_BLOCK)
    pace = min(64, 1 + wanted_bytes // max(1, tiles * depth * ((stop - start + PANEL - 1) // PANEL)))
    for block in range(blocks):
        first, last = depth * block // blocks, depth * (block + 1) // blocks
        for column in range(start, stop, PANEL):
            panel = (
                _panel(b, packed_depth, column, stop)
                if packed_depth
                else Matrix(address(b, 0, column), b.stride)
            )
            here = address(panel, first, 0)
            following = here + 4 * PANEL * max(packed_depth, 1)
            vectors = min(PANEL, stop - column) // LANES
            row = 0
            for tile in range(tiles):
                height = low + (tile < taller)
                if wanted_bytes:
                    ahead, ahead_step = wanted, pace
                    wanted += pace * (last - first)
                else:  # The first tiles each fetch one cache line of every row of the next panel.
                    ahead, ahead_step = (
                        following + 64 * tile if tile < _LINES_A_PANEL_ROW else here,
                        panel.stride,
                    )
                run_tile(
                    Tile(height, vectors, last - first, address(c, row, column), c.stride,
                         address(a, row, 0) + first * a_step, a.stride, a_step, here, panel.stride,
                         ahead, ahead_step, accumulate or block > 0, bfloat16)
                )  # fmt: skip
                row += height


@inlined
def _paired_depth(depth: int) -> int:
    """In bfloat16, each place k of a block of two vectors is paired with k + LANES."""
    return depth // (2 * LANES) * LANES + min(depth % (2 * LANES), LANES)


@compiled
def _pair_rows(target: Matrix, source: Matrix, depth: int, start: int, stop: int) -> None:
    """Round to bfloat16, two rows into one. It may be done in place."""
    for pair in range(_paired_depth(depth)):
        row = pair + pair // LANES * LANES
        for column in across(start, stop):
            high = load(source, row + LANES, column) if row + LANES < depth else fill(0.0)
            store(target, pair, column, bfloat16_pair(load(source, row, column), high))


@compiled
def multiply(
    member: Member,
    c: Matrix,
    a: Matrix,
    packed: Matrix,
    rows: int,
    depth: int,
    columns: tuple,
    add: bool,
    fetch: tuple = (0, 0),
) -> None:
    """`c[:rows, columns] = a[:rows, :depth] @ packed`, or `+=` with `add`.

    Meanwhile it brings into cache the `(address, bytes)` of `fetch`, or else the weights that come next.
    """
    bfloat16 = member.spare.address != 0
    steps = depth
    if bfloat16:
        steps = _paired_depth(depth)
        rounded = Matrix(member.spare.address, 4 * (padded(steps) | LANES))
        for row in range(rows):
            for pair in across(0, steps):
                k = 2 * pair
                low, high = load_part(a, row, k, depth - k), load_part(a, row, k + LANES, depth - k - LANES)
                store(rounded, row, pair, bfloat16_pair(low, high))
        a = rounded
    _product(c, a, 4, packed, rows, steps, columns, (depth, add, bfloat16, fetch[0], fetch[1]))


@compiled
def multiply_transposed(
    member: Member, c: Matrix, a: Matrix, b: Matrix, rows: int, depth: int, columns: tuple, add: bool
) -> None:
    """`c[:rows, columns] = a[:depth, :rows].T @ b[:depth, columns]`, or `+=`: a weight's gradient."""
    bfloat16 = member.spare.address != 0
    if bfloat16:
        rounded_a = Matrix(member.spare.address, 4 * (padded(rows) | LANES))
        rounded_b = Matrix(address(rounded_a, _paired_depth(depth), 0), member.spare.stride)
        _pair_rows(rounded_a, a, depth, 0, rows)
        _pair_rows(rounded_b, b, depth, columns[0], columns[1])
        a, b, depth = rounded_a, rounded_b, _paired_depth(depth)
    _product(c, Matrix(a.address, 4), a.stride, b, rows, depth, columns, (0, add, bfloat16, 0, 0))


@compiled
def _round_packed(member: Member, packed: Matrix, depth: int, columns: tuple) -> None:
    if member.spare.address:
        for column in range(columns[0], columns[1], PANEL):
            panel = _panel(packed, depth, column, columns[1])
            _pair_rows(panel, panel, depth, 0, panel.stride // 4)


@compiled
def pack(
    member: Member, packed: Matrix, weights: Matrix, bias: Matrix, depth: int, groups: int, columns: tuple
) -> None:
    """Pack `columns` of the weights; a bias becomes the last of the `depth` rows.

    With four groups, the gates take turns a vector at a time, so that a thread's units lie together.
    """
    width = weights.stride // 4 // groups
    start, stop = columns
    for first in range(0, depth, 8):  # A few rows at a time, to read and write whole runs of lines.
        for column in across(start, stop):
            within = (column - start) % PANEL
            panel = _panel(packed, depth, column - within, stop)
            unit, group = column // LANES // groups * LANES, column // LANES % groups
            for row in range(first, min(first + 8, depth)):
                source, source_row = (bias, 0) if bias.address and row == depth - 1 else (weights, row)
                store(panel, row, within, load_part(source, source_row, group * width + unit, width - unit))
    _round_packed(member, packed, depth, columns)


@compiled
def pack_transposed(member: Member, packed: Matrix, weights: Matrix, height: int, columns: tuple) -> None:
    """Pack `columns` of `weights.T`, where the weights have `height` rows."""
    depth = weights.stride // 4
    for column in range(columns[0], columns[1], PANEL):
        panel = _panel(packed, depth, column, columns[1])
        width = panel.stride // 4
        for first in range(0, depth, 16):
            last = min(first + 16, depth)
            for k in range(first, last):
                store(panel, k, width - LANES, fill(0.0))
            for j in range(min(width, height - column)):
                for k in range(first, last):
                    copy_float(address(panel, k, j), address(weights, column + j, k))
    _round_packed(member, packed, depth, columns)
