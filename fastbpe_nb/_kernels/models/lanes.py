"""A minimum over many numbers at once, in portable LLVM."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..intrinsics import _I32, _I64, _Memory, _operation, _spread

LANES = 32
_VECTOR = ir.VectorType(_I32, LANES)


@_operation(types.int64)
def least_gap(builder: Any, array: _Memory, position: Any, count: Any, floor: Any) -> Any:
    """The least of (array[position + k] - floor) mod 2**32 for k < min(count, LANES). It reads LANES int32."""
    values = builder.load(array.pointer(position, _VECTOR, 4 * LANES), align=4)
    beyond = builder.icmp_signed(">=", _VECTOR(list(range(LANES))), _spread(builder, count, _VECTOR))
    gaps = builder.or_(builder.sub(values, _spread(builder, floor, _VECTOR)), builder.sext(beyond, _VECTOR))
    name = f"llvm.vector.reduce.umin.v{LANES}i32"
    least = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_I32, [_VECTOR]), name)
    return builder.zext(builder.call(least, [gaps]), _I64)
