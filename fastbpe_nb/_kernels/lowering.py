"""Compiler options that rest on Numba's private classes. They only add speed, so a Numba without them gets none."""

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
        from .compiler import Compiler, require_hooks

        require_hooks()
        return {**_PRIVATE_FLAGS, "pipeline_class": Compiler}
    except (ImportError, AttributeError, TypeError):
        return {}


def ignore_constants(dispatcher: Any) -> None:
    """Numba would compile a function anew for each constant that a kernel passes to it."""
    from numba.core.types import unliteral

    if choose := getattr(dispatcher, "get_call_template", None):
        dispatcher.get_call_template = lambda types, keywords: choose(tuple(map(unliteral, types)), keywords)
