"""Compiler options that rest on Numba's private classes. They only add speed, so a Numba without them gets none."""

import inspect
from typing import Any

_PRIVATE_FLAGS = {
    "_nrt": False,  # no runtime, and so no reference counting
    "no_cfunc_wrapper": True,
}


def private_options() -> dict[str, Any]:
    """Return keywords for `njit`, or none if this Numba lacks one of the hooks."""
    try:
        from numba.core.cpu import CPUTargetOptions

        for flag in (*_PRIVATE_FLAGS, "no_cpython_wrapper"):
            getattr(CPUTargetOptions, flag)
        return {**_PRIVATE_FLAGS, "pipeline_class": _compiler_with_unsigned_indexes()}
    except (ImportError, AttributeError, TypeError):
        return {}


def _compiler_with_unsigned_indexes() -> type:
    """Numba tests each signed index, to count a negative one from the end. It emits no such test for an unsigned."""
    from numba import types
    from numba.core import compiler, compiler_machinery, lowering, typed_passes

    def with_unsigned_index(signature: Any) -> Any:
        container, index, *rest = signature.args
        if isinstance(container, types.Array) and isinstance(index, types.Integer):
            return signature.replace(args=(container, types.uintp, *rest))
        return signature

    class Lower(lowering.Lower):
        def lower_getitem(self, result_type: Any, expression: Any, value: Any, index: Any, signature: Any) -> Any:
            return super().lower_getitem(result_type, expression, value, index, with_unsigned_index(signature))

        def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
            return super().lower_setitem(target, index, value, with_unsigned_index(signature))

    for method in ("lower_getitem", "lower_setitem"):
        ours, numbas = (inspect.signature(getattr(kind, method)) for kind in (Lower, lowering.Lower))
        if len(ours.parameters) != len(numbas.parameters):
            raise TypeError(f"Numba's {method} takes other arguments.")

    @compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
    class LoweringPass(typed_passes.NativeLowering):
        _name = "fastbpe_nb_lowering"
        lowering_class = Lower

    stock_pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline

    class Compiler(compiler.CompilerBase):
        def define_pipelines(self) -> list[Any]:
            pipeline = stock_pipeline(self.state)
            pipeline.passes = [
                (LoweringPass if step is typed_passes.NativeLowering else step, label)
                for step, label in pipeline.passes
            ]
            pipeline.finalize()
            return [pipeline]

    return Compiler
