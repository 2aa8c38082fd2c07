"""The two decorators that compile every kernel, and the rules that they set.

- A kernel allocates nothing: its caller brings every array. Without Numba's runtime there is no
  reference counting in loops, and a compiled kernel loads in a few milliseconds.
- An index is never negative: `array[-1]` is out of bounds, so indexing has no wrap-around branch.
- Integers are int64, masks and hashes too. Numba turns a mix of uint64 and int64 into a float.

NUMBA_BOUNDSCHECK=1 checks every access, those of the intrinsics included.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.core import compiler, compiler_machinery, lowering, typed_passes
from numpy.typing import NDArray

from .compile_cache import CompileCache

Function = TypeVar("Function", bound=Callable[..., Any])
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Floats = NDArray[np.float64]

i64 = cast(Callable[[Any], int], np.int64)
"""Widen an array element inside a kernel: two unsigned operands would give a uint64."""


def _with_unsigned_index(signature: Any) -> Any:
    container, index, *rest = signature.args
    if isinstance(container, types.Array) and isinstance(index, types.Integer):
        return signature.replace(args=(container, types.uintp, *rest))
    return signature


class _Lower(lowering.Lower):
    def lower_getitem(self, result_type: Any, expression: Any, value: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(result_type, expression, value, index, _with_unsigned_index(signature))

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        return super().lower_setitem(target, index, value, _with_unsigned_index(signature))


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "fastbpe_nb_lowering"
    lowering_class = _Lower


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, label) for step, label in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": _Compiler}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep it on disk."""
    dispatcher = njit(**_OPTIONS)(function)
    dispatcher._cache = CompileCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a function that only kernels call. Calling it from Python crashes the process."""
    return cast(Function, njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Text reaches kernels read-only, as Arrow's buffers are: a writable twin would compile everything twice."""
    view = array.view()
    view.flags.writeable = False
    return view
