"""How the convolutional passes see frames: as tiles of a few pixels of one line, each with its patch.

A tile's patch has a row for each of Winograd's points. That row holds the state's units in each line
that the filter covers, then the input's channels likewise, then a 1 that meets the bias.
"""

from typing import NamedTuple

import numpy as np

from lstm_toolkit.kernels.job import Job, input_row
from lstm_toolkit.kernels.matrices import Matrix, address, from_row, store_part
from lstm_toolkit.kernels.target import compiled, inlined
from lstm_toolkit.kernels.team import Member
from lstm_toolkit.kernels.vectors import fill
from lstm_toolkit.kernels.winograd import Transforms, mix


class Axis(NamedTuple):
    """Output `i` of a convolution reads the inputs `i * stride - padding + tap * dilation`."""

    size: int
    stride: int
    dilation: int
    padding: int


class Source(NamedTuple):
    """What a convolution reads: the input frames, or the state."""

    down: Axis
    along: Axis
    channels: int
    column: int  # where its part of a patch begins


class Grid(NamedTuple):
    clips: int  # of each team
    tile: int  # pixels in a tile
    tiles_a_line: int
    points: int
    taps: int  # the filter's height
    depth: int  # a patch's columns
    x: Source
    h: Source
    transforms: Transforms


@inlined
def frame_pixels(source: Source) -> int:
    return source.down.size * source.along.size


@inlined
def own_part(member: Member, count: int, part: int, parts: int) -> tuple[int, int]:
    """One of `parts` of the member's range, where each team has `count` things."""
    first, place, places = member.team * count, member.rank * parts + part, member.size * parts
    return first + count * place // places, first + count * (place + 1) // places


@inlined
def locate(grid: Grid, tile: int) -> tuple[int, int, int, int, int]:
    """A tile's clip, line and column, the number of its first pixel in the batch, and its pixel count."""
    line, place = divmod(tile, grid.tiles_a_line)
    clip, y = divmod(line, grid.h.down.size)
    x, width = place * grid.tile, grid.h.along.size
    return clip, y, x, line * width + x, min(grid.tile, width - x)


@inlined
def points_of(job: Job, block: Matrix, place: int) -> Matrix:
    """One tile's rows of a block. A block holds `capacity` rows for each point, which one product takes."""
    return Matrix(address(block, place, 0), job.capacity * block.stride)


@inlined
def _exchange(
    grid: Grid, source: Source, frame: Matrix, patch: Matrix, y: int, x: int, real: bool, back: bool
) -> None:
    down, along, every = source.down, source.along, (0, grid.points)
    left = x * along.stride - along.padding
    first, last = (
        max(0, -(left // along.dilation)),
        min(grid.points, -((left - along.size) // along.dilation)),
    )
    for tap in range(grid.taps):
        line = y * down.stride - down.padding + tap * down.dilation
        inside = (first, last if real and 0 <= line < down.size else 0)
        pixels = Matrix(address(frame, line * along.size + left, 0), frame.stride * along.dilation)
        points = Matrix(address(patch, 0, source.column + tap * source.channels), patch.stride)
        if back:
            mix(pixels, inside, grid.transforms.points_to_inputs, points, every, source.channels, True)
        else:
            mix(points, every, grid.transforms.inputs_to_points, pixels, inside, source.channels, False)


@compiled
def exchange(
    job: Job,
    grid: Grid,
    mask: np.ndarray,
    x: Matrix,
    h: Matrix,
    patches: Matrix,
    step: int,
    tiles: tuple,
    back: bool,
) -> None:
    """Fill a block's patches from `x` and `h`. With `back`, their gradients flow the other way."""
    for tile in range(tiles[0], tiles[1]):
        clip, line, column, _, _ = locate(grid, tile)
        patch, real = points_of(job, patches, tile - tiles[0]), mask[clip, step]
        frame = input_row(job, clip, step)
        _exchange(grid, grid.x, from_row(x, frame * frame_pixels(grid.x)), patch, line, column, real, back)
        _exchange(grid, grid.h, from_row(h, clip * frame_pixels(grid.h)), patch, line, column, real, back)
        for point in range(0 if back else grid.points):
            store_part(patch, point, grid.depth - 1, 1, fill(1.0))
