"""Call a kernel without Numba's look-up by argument types: from Python, or by its address from another kernel.

A kernel that is called by name is compiled into its caller. One that is called by address is compiled once, and only
if a tokenizer needs it.
"""

from functools import cache
from typing import Any

from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic


def specialized(kernel: Any, *arguments: Any) -> Any:
    """Return the kernel's code for arguments of just these types. It does not check the types that it is given."""
    entry_point = kernel.compile(tuple(map(typeof, arguments)))
    return entry_point if callable(entry_point) else kernel  # Numba does not promise to return it.


def address_of(kernel: Any, *arguments: Any) -> int:
    """Compile a kernel for arguments of these types, for `call_at`. It must return an integer."""
    return _address(kernel, tuple(getattr(each, "_numba_type_", None) or typeof(each) for each in arguments))


@cache
def _address(kernel: Any, argument_types: tuple[Any, ...]) -> int:
    kernel.compile(argument_types)
    compiled = kernel.overloads[argument_types]
    assert types.unliteral(compiled.signature.return_type) == types.int64
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def call_at(_context: Any, address: Any, arguments: Any) -> Any:
    """Call a kernel with a tuple of arguments. A record's address may stand for the record. Exceptions pass through."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, list(arguments)
        function = builder.inttoptr(values[0], convention.get_function_type(types.int64, kinds).as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        status, result = convention.call_function(builder, function, types.int64, kinds, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, arguments), emit
