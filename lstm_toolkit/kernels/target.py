"""The CPU that the kernel is compiled for, and how its functions are compiled and cached."""

import hashlib
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import codegen, config
from numba.extending import intrinsic as _intrinsic
from numba.extending import register_jitable

from lstm_toolkit.kernels.cache import create_cache

# NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override the host, which is how tests reach the other tile sizes.
_ASKED = getattr(config, "CPU_FEATURES", None)
_FEATURES = (codegen.get_host_cpu_features() if _ASKED is None else _ASKED).split(",")

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4  # floats in a vector register

# A product's tile of sums stays in registers: x86 has 16 of them before AVX-512; AVX-512 and Arm have 32.
TILE_ROWS, TILE_VECTORS = (6, 2) if IS_X86 and LANES < 16 else (6, 4)

_SOURCES = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
).hexdigest()

# Plain Python functions that compiled code may call.
compiled = register_jitable(error_model="numpy")
inlined = register_jitable(error_model="numpy", forceinline=True)
# Callers leave out an intrinsic's first parameter, which Numba's own annotations do not say.
intrinsic: Callable[..., Any] = _intrinsic


def entry_point(function: Callable) -> Callable:
    """Make a `compiled` function callable from Python, without the GIL and cached on disk.

    Numba checks only the entry point's own file for changes, but its key covers a closure's values,
    so the digest of all kernel sources is captured as one.
    """
    sources = _SOURCES

    def call(*arguments: object) -> object:
        _ = sources
        return function(*arguments)

    call.__qualname__ = function.__name__
    dispatcher = numba.njit(call, nogil=True)
    # `cache=True` sets the same attribute.
    dispatcher._cache = create_cache(call)  # type: ignore[attr-defined]
    return dispatcher
