"""Threads: how they share out the columns of a step, wait for each other, and are started."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from lstm_toolkit.kernels.matrices import Matrix
from lstm_toolkit.kernels.target import IS_X86, LANES, compiled, inlined, intrinsic
from lstm_toolkit.kernels.thread_pool import Task, ThreadPool
from lstm_toolkit.kernels.vectors import INT32, INT64, call_llvm

_SPINS_BEFORE_YIELDING = 200
_FLUSH_DENORMALS = 0x8040  # the FTZ and DAZ bits of x86's MXCSR
_ABANDONED = -(2**62)
_COUNTER_STRIDE = 16  # int64s between teams' counters, to keep them on separate cache lines


class Member(NamedTuple):
    """One thread of a team. A team takes some rows of the batch, and each member some columns of them."""

    team: int
    rank: int
    size: int
    arrivals: int  # address of the team's counter
    threads: int  # in all teams
    finishers: int  # address of their counter
    spare: Matrix  # the thread's own room for operands rounded to bfloat16; absent in float32


@inlined
def share(member: Member, width: int) -> tuple[int, int]:
    """The member's range of `width` columns, in whole vectors."""
    vectors = (width + LANES - 1) // LANES
    return vectors * member.rank // member.size * LANES, vectors * (member.rank + 1) // member.size * LANES


@intrinsic
def _arrive(_: Any, counter: Any) -> tuple:
    def generate(_: Any, builder: ir.IRBuilder, __: Any, arguments: tuple) -> ir.Value:
        return builder.atomic_rmw(
            "add", builder.inttoptr(arguments[0], INT64.as_pointer()), INT64(1), "acq_rel"
        )

    return types.int64(types.int64), generate


@intrinsic
def _poll(_: Any, counter: Any, give_way: Any) -> tuple:
    def generate(_: Any, builder: ir.IRBuilder, __: Any, arguments: tuple) -> ir.Value:
        with builder.if_then(arguments[1]):
            call_llvm(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", INT32, [])
        if IS_X86:
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType(), [])
        return builder.load_atomic(builder.inttoptr(arguments[0], INT64.as_pointer()), "acquire", 8)

    return types.int64(types.int64, types.boolean), generate


@compiled
def _wait(counter: int, size: int) -> None:
    """A negative counter means that the call was abandoned."""
    if size > 1:
        everyone, spins = (_arrive(counter) // size + 1) * size, 0
        while 0 <= _poll(counter, spins > _SPINS_BEFORE_YIELDING) < everyone:
            spins += 1


@inlined
def meet(member: Member) -> None:
    """Wait until the whole team is here."""
    _wait(member.arrivals, member.size)


@inlined
def finish(member: Member) -> None:
    """The calling thread waits here for the others, which is quicker than to sleep and be woken."""
    if member.team == 0 and member.rank == 0:
        _wait(member.finishers, member.threads)
    else:
        _arrive(member.finishers)


@intrinsic
def _swap_float_mode(_: Any, keep: Any, add: Any) -> tuple:
    def generate(_: Any, builder: ir.IRBuilder, __: Any, arguments: tuple) -> ir.Value:
        slot = cgutils.alloca_once_value(builder, INT32(0))
        if IS_X86:
            call_llvm(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), [slot])
        before = builder.load(slot)
        builder.store(builder.or_(builder.and_(before, arguments[0]), arguments[1]), slot)
        if IS_X86:
            call_llvm(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), [slot])
        return before

    return types.int32(types.int32, types.int32), generate


@inlined
def flush_denormals() -> int:
    """Decaying gradients reach denormal values, which are slow on x86. Returns the mode to restore."""
    return _swap_float_mode(-1, _FLUSH_DENORMALS)


@inlined
def restore_float_mode(mode: int) -> None:
    _swap_float_mode(0, mode)


# The pool serves one call at a time, so that two layers do not oversubscribe the cores.
_pool = ThreadPool()


def run_teams(
    function: Callable, arguments: list[tuple], spares: list[list[Matrix]], own: Callable[[], tuple] = tuple
) -> None:
    """Call `function(member, *arguments[team], *own())` on a thread for each member of each team."""
    counters = np.zeros((1 + len(arguments), _COUNTER_STRIDE), np.int64)
    first, size = counters.ctypes.data, len(spares[0])
    calls = [
        (
            Member(
                team, rank, size, first + counters.strides[0] * (1 + team), size * len(spares), first, spare
            ),
            *shared,
            *own(),
        )
        for team, shared in enumerate(arguments)
        for rank, spare in enumerate(spares[team])
    ]
    if len(calls) == 1:
        function(*calls[0])
        return

    def work(call: tuple) -> None:
        try:
            function(*call)
        except BaseException:
            counters[:] = _ABANDONED
            raise

    tasks: list[Task] = [(Future(), partial(work, call)) for call in calls[1:]]
    with _pool.lock:
        try:
            _pool.submit_tasks(tasks)
            work(calls[0])
        finally:
            if counters[0, 0] != len(calls):
                counters[:] = _ABANDONED
                _outlast([future for future, _ in tasks if not future.cancel()])


def _outlast(futures: list) -> None:
    """The threads write into the caller's buffers, so even Ctrl-C must wait for them."""
    try:
        wait(futures)
    except KeyboardInterrupt:
        _outlast(futures)
        raise
    for future in futures:
        future.result()
