"""A SIMD vector of floats as a Numba type, so that kernels read as arithmetic and always vectorise."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from lstm_toolkit.kernels.target import LANES, inlined, intrinsic

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
FLOATS, WORDS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT32, LANES)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lstm_toolkit.Vector")


vector = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, FLOATS)


def repeated(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    """Emit a vector with `scalar` in every lane."""
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, INT32(0)), empty, WORDS(None))


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, arguments: list) -> ir.Value:
    """Emit a call to an LLVM intrinsic or a C function."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _lanewise(emit: Callable) -> Any:
    """Make a function of vectors from `emit(builder, *vectors)`. Scalar arguments fill every lane."""

    @intrinsic
    def apply(_: Any, operands: Any) -> tuple:
        def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: tuple) -> ir.Value:
            values = [
                value
                if kind == vector
                else repeated(builder, context.cast(builder, value, kind, types.float32))
                for value, kind in zip(cgutils.unpack_tuple(builder, arguments[0]), operands, strict=True)
            ]
            return emit(builder, *values)

        return vector(operands), generate

    return apply


def _define(operation: Callable, instruction: str) -> None:
    # "contract" lets LLVM fuse a multiply with an add, and keeps NaN and infinity meaningful.
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    overload(operation, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply((a, b))) if vector in (a, b) else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _emit_pair(builder: ir.IRBuilder, low: ir.Value, high: ir.Value) -> ir.Value:
    low, high = (builder.add(builder.bitcast(half, WORDS), WORDS([0x8000] * LANES)) for half in (low, high))
    words = builder.or_(builder.lshr(low, WORDS([16] * LANES)), builder.and_(high, WORDS([-0x10000] * LANES)))
    return builder.bitcast(words, FLOATS)


_fill = _lanewise(lambda _, value: value)
_if_less = _lanewise(lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered("<", a, b), yes, no))
_pair = _lanewise(_emit_pair)


@inlined
def fill(value: float) -> Any:
    return _fill((value,))


@inlined
def if_less(a: Any, b: Any, yes: Any, no: Any) -> Any:
    return _if_less((a, b, yes, no))


@inlined
def bfloat16_pair(low: Any, high: Any) -> Any:
    """Round two vectors to bfloat16 and hold each pair of lanes in the 32 bits of one."""
    return _pair((low, high))


@inlined
def clip(x: Any, low: Any, high: Any) -> Any:
    """NaN fails both comparisons, and so passes through."""
    x = if_less(x, low, low, x)
    return if_less(high, x, high, x)


@inlined
def tanh(x: Any) -> Any:
    """A minimax rational fit on [-9, 9], beyond which tanh is ±1 in float32. Within 4e-7 of the truth."""
    x = clip(x, -9.0, 9.0)
    s = x * x
    top = (((1.33379121e-08 * s + 2.05959836e-05) * s + 0.00349475247) * s + 0.133803127) * s + 1.0
    bottom = (((7.76940006e-07 * s + 0.000328429478) * s + 0.0258737698) * s + 0.467136301) * s + 1.0
    return clip(x * top / bottom, -1.0, 1.0)  # Rounding would let a gate open by more than 1.


@inlined
def sigmoid(x: Any) -> Any:
    return 0.5 * tanh(0.5 * x) + 0.5


@intrinsic
def across(_: Any, start: Any, stop: Any) -> tuple:
    """`range(start, stop, LANES)`, which also keeps LLVM from unrolling the caller's loops.

    They are vectorised already, and LLVM 22 has lost the masked tail of such a loop after unrolling it.
    """
    signature = types.range_state64_type(types.int64, types.int64, types.int64)

    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: tuple) -> ir.Value:
        builder.function.attributes.add("optsize")
        return context.get_function(range, signature)(builder, [*arguments, INT64(LANES)])

    return types.range_state64_type(types.int64, types.int64), generate


def _pointer(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.inttoptr(address, FLOATS.as_pointer())


def _first_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    return builder.icmp_signed("<", WORDS(list(range(LANES))), repeated(builder, builder.trunc(count, INT32)))


@intrinsic
def read(_: Any, address: Any) -> tuple:
    def generate(_: Any, builder: ir.IRBuilder, __: Any, arguments: tuple) -> ir.Value:
        return builder.load(_pointer(builder, arguments[0]), align=4)

    return vector(types.int64), generate


@intrinsic
def write(_: Any, address: Any, value: Any) -> tuple:
    def generate(_: Any, builder: ir.IRBuilder, __: Any, arguments: tuple) -> None:
        builder.store(arguments[1], _pointer(builder, arguments[0]), align=4)

    return types.void(types.int64, vector), generate


@intrinsic
def read_first(_: Any, address: Any, count: Any) -> tuple:
    """Read `count` floats and touch no memory after them. The other lanes are zero."""

    def generate(_: Any, builder: ir.IRBuilder, __: Any, arguments: tuple) -> ir.Value:
        operands = [
            _pointer(builder, arguments[0]),
            INT32(4),
            _first_lanes(builder, arguments[1]),
            FLOATS(None),
        ]
        return call_llvm(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS, operands)

    return vector(types.int64, types.int64), generate


@intrinsic
def write_first(_: Any, address: Any, count: Any, value: Any) -> tuple:
    def generate(_: Any, builder: ir.IRBuilder, __: Any, arguments: tuple) -> None:
        operands = [
            arguments[2],
            _pointer(builder, arguments[0]),
            INT32(4),
            _first_lanes(builder, arguments[1]),
        ]
        call_llvm(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), operands)

    return types.void(types.int64, types.int64, vector), generate


@intrinsic
def copy_float(_: Any, target: Any, source: Any) -> tuple:
    def generate(_: Any, builder: ir.IRBuilder, __: Any, arguments: tuple) -> None:
        to, origin = (builder.inttoptr(address, FLOAT.as_pointer()) for address in arguments)
        builder.store(builder.load(origin), to)

    return types.void(types.int64, types.int64), generate
