"""The innermost loop of every matrix product, emitted as LLVM IR for each size of register tile."""

from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from lstm_toolkit.kernels.target import HAS_BFLOAT16, LANES, TILE_ROWS, TILE_VECTORS, intrinsic
from lstm_toolkit.kernels.vectors import FLOAT, FLOATS, INT32, INT64, call_llvm, repeated


class Tile(NamedTuple):
    """`c[:rows, :vectors] (+)= a[:rows, :depth] @ b[:depth, :vectors]`. Addresses and strides in bytes."""

    rows: Any
    vectors: Any
    depth: Any
    c: Any
    c_row: Any
    a: Any
    a_row: Any
    a_step: Any
    b: Any
    b_step: Any
    ahead: Any  # where to prefetch from, meanwhile
    ahead_step: Any
    accumulate: Any
    bfloat16: Any  # each 32 bits of a and b hold two numbers


class _Halves(ir.Type):
    """A vector of bfloat16, a type that llvmlite has no class for."""

    def _to_string(self) -> str:
        return f"<{2 * LANES} x bfloat>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Halves)

    def __hash__(self) -> int:
        return hash(_Halves)


def _emit_tile(builder: ir.IRBuilder, tile: Tile, rows: int, vectors: int, bfloat16: bool) -> None:
    def at(base: ir.Value, offset: ir.Value) -> ir.Value:
        return builder.gep(base, [offset])

    def prefetch(pointer: ir.Value, level: int) -> None:
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, INT32(0), INT32(level), INT32(1)])

    def typed(pointer: ir.Value, kind: ir.Type) -> ir.Value:
        return builder.bitcast(pointer, kind.as_pointer())

    def multiply_add(x: ir.Value, y: ir.Value, total: ir.Value) -> ir.Value:
        if bfloat16:
            halves = [builder.bitcast(value, _Halves()) for value in (x, y)]
            return call_llvm(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, [total, *halves])
        return call_llvm(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, [x, y, total])

    a, b, c, ahead = (builder.inttoptr(p, cgutils.voidptr_t) for p in (tile.a, tile.b, tile.c, tile.ahead))
    a_rows = [at(a, builder.mul(tile.a_row, INT64(row))) for row in range(rows)]
    cells = list(product(range(rows), range(vectors)))
    targets = [at(at(c, builder.mul(tile.c_row, INT64(row))), INT64(4 * LANES * v)) for row, v in cells]
    sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in cells]
    for target in targets:
        prefetch(target, 3)

    with cgutils.for_range(builder, tile.depth) as loop:
        a_offset, b_offset = builder.mul(loop.index, tile.a_step), builder.mul(loop.index, tile.b_step)
        prefetch(at(ahead, builder.mul(loop.index, tile.ahead_step)), 2)
        b_row = at(b, b_offset)
        ys = [builder.load(typed(at(b_row, INT64(4 * LANES * v)), FLOATS), align=4) for v in range(vectors)]
        for row in range(rows):
            x = repeated(builder, builder.load(typed(at(a_rows[row], a_offset), FLOAT)))
            for y, total in zip(ys, sums[row * vectors :], strict=False):
                builder.store(multiply_add(x, y, builder.load(total)), total)

    with builder.if_then(cgutils.is_true(builder, tile.accumulate)):
        for target, total in zip(targets, sums, strict=True):
            builder.store(
                builder.fadd(builder.load(total), builder.load(typed(target, FLOATS), align=4)), total
            )
    for target, total in zip(targets, sums, strict=True):
        builder.store(builder.load(total), typed(target, FLOATS), align=4)


def _emit_all_tiles(function: ir.Function) -> None:
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("optsize")  # Unrolling these loops only spills registers.
    builder = ir.IRBuilder(function.append_basic_block())
    tile = Tile(*function.args)
    end = function.append_basic_block()
    size = builder.add(builder.mul(tile.rows, INT64(TILE_VECTORS)), tile.vectors)
    switch = builder.switch(builder.add(builder.mul(size, INT64(2)), tile.bfloat16), end)
    for rows, vectors, bfloat16 in product(
        range(1, TILE_ROWS + 1), range(1, TILE_VECTORS + 1), range(1 + HAS_BFLOAT16)
    ):
        block = function.append_basic_block()
        switch.add_case(INT64((rows * TILE_VECTORS + vectors) * 2 + bfloat16), block)
        builder.position_at_end(block)
        _emit_tile(builder, tile, rows, vectors, bool(bfloat16))
        builder.branch(end)
    builder.position_at_end(end)
    builder.ret_void()


@intrinsic
def run_tile(_: Any, tile: Any) -> tuple:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: tuple) -> None:
        fields = zip(cgutils.unpack_tuple(builder, arguments[0]), tile, strict=True)
        values = [context.cast(builder, value, kind, types.int64) for value, kind in fields]
        function = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [INT64] * len(values)), "tile")
        _emit_all_tiles(function)
        builder.call(function, values)

    return types.void(tile), generate
