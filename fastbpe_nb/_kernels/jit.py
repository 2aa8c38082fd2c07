"""The two decorators that compile every kernel, and the rules that they set.

- A kernel allocates nothing: its caller brings every array. Without Numba's runtime there is no
  reference counting in loops, and a compiled kernel loads in a few milliseconds.
- An index is never negative: `array[-1]` is out of bounds, so indexing has no wrap-around branch.
- Integers are int64, masks and hashes too. Numba turns a mix of uint64 and int64 into a float.

NUMBA_BOUNDSCHECK=1 checks every access, those of the intrinsics included.
Under a Numba that lacks a private hook, kernels are compiled and cached the stock way, with the same results.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .compile_cache import keep_on_disk
from .lowering import ignore_constants, private_options

Function = TypeVar("Function", bound=Callable[..., Any])
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Floats = NDArray[np.float64]

i64 = cast(Callable[[Any], int], np.int64)
"""Widen an array element inside a kernel: two unsigned operands would give a uint64."""

_PRIVATE_OPTIONS = private_options()
_OPTIONS = {"nogil": True, "error_model": "numpy", **_PRIVATE_OPTIONS}
_INLINE_OPTIONS = {"forceinline": True, "no_cpython_wrapper": True} if _PRIVATE_OPTIONS else {}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep it on disk."""
    dispatcher = njit(**_OPTIONS)(function)
    ignore_constants(dispatcher)
    keep_on_disk(dispatcher, needs_runtime=not _PRIVATE_OPTIONS)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a function that only kernels call. Calling it from Python crashes the process."""
    dispatcher = njit(**_OPTIONS, **_INLINE_OPTIONS)(function)
    ignore_constants(dispatcher)
    return cast(Function, dispatcher)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Text reaches kernels read-only, as Arrow's buffers are: a writable twin would compile everything twice."""
    view = array.view()
    view.flags.writeable = False
    return view
