"""Call a kernel without Numba's look-up by argument types, which takes longer than encoding a sentence."""

from typing import Any

from numba import typeof


def specialized(kernel: Any, *arguments: Any) -> Any:
    """Return the kernel's code for arguments of just these types. It does not check the types that it is given."""
    entry_point = kernel.compile(tuple(map(typeof, arguments)))
    return entry_point if callable(entry_point) else kernel  # Numba does not promise to return it.
