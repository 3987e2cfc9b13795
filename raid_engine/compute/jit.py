"""How numba compiles this package's hot loops."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic

from raid_engine.compute.kernel_cache import enable_shared_cache

# Every fast-math flag but those that would assume away NaN and infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
# Without wrappers for Python, compiling is several times quicker. Without numba's runtime, a call
# does not count references to each array that it is passed, which costs more than a small step.
_STEP_OPTIONS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
_SHARED_STEP_MODULES = ("compute/jit.py", "compute/simd.py", "scan/bit_planes.py")


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial, cached function that releases the GIL."""
    # numba's cache watches only a kernel's own file, and would keep stale copies of the steps
    # that it calls. A digest of the whole stage in the name makes any edit a cache miss.
    function.__qualname__ += "_" + _hash_sources(Path(function.__code__.co_filename).parent)
    dispatcher = numba.njit(**_OPTIONS)(function)
    enable_shared_cache(dispatcher)
    return cast(Function, dispatcher)


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a part of a kernel. It cannot allocate, return an array or be called from Python."""
    return cast(Function, numba.njit(**_OPTIONS, **_STEP_OPTIONS)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A `step` of an innermost loop, compiled into its callers."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS, **_STEP_OPTIONS)(function))


@cache
def _hash_sources(stage: Path) -> str:
    shared = [Path(__file__).parent.parent / name for name in _SHARED_STEP_MODULES]
    sources = [path.read_bytes() for path in [*shared, *sorted(stage.glob("*.py"))]]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]


def _define_popcount(_context: Any, _word: Any) -> Any:
    def emit_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), emit_code


popcount: Callable[[Any], int] = intrinsic(_define_popcount)
"""The number of set bits of a uint64; for use inside kernels."""

# numba compiles a step anew for each width of integer, and each literal, that it is called with.
as_int = cast(Callable[[Any], int], np.int64)
as_bool = cast(Callable[[bool], bool], np.bool_)
