"""Machine operations that Numba lacks, in portable LLVM: they need no particular processor.

Positions count elements of the array. Wide accesses are unaligned and little-endian.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I1, _I8, _I32, _I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
_BLOCK = ir.VectorType(_I8, 64)


def _operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `emit(builder, *arguments)`. Integers arrive as int64, and arrays as `_Memory`."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                _Memory(context, builder, kind, value)
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
            ]
            return emit(builder, *arguments) or context.get_dummy_value()

        def choose_types(_context: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), generate

        return intrinsic(choose_types)

    return define


class _Memory:
    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder = context, builder
        self._array = context.make_array(kind)(context, builder, value)
        self._item_bytes = context.get_abi_sizeof(context.get_data_type(kind.dtype))

    def pointer(self, position: Any, pointee: Any, reach: int) -> Any:
        """Point at an element. With bounds checking on, the `reach` bytes from there must be inside the array."""
        if reach and self._context.enable_boundscheck:
            for index in (position, self._builder.add(position, _I64((reach - 1) // self._item_bytes))):
                cgutils.do_boundscheck(self._context, self._builder, index, self._array.nitems)
        return self._builder.bitcast(self._builder.gep(self._array.data, [position]), pointee.as_pointer())


def _spread(builder: Any, value: Any, vector: Any = _BLOCK) -> Any:
    first = builder.insert_element(vector(ir.Undefined), builder.trunc(value, vector.element), _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, vector.count)(None))


@_operation(types.int64)
def load64(builder: Any, array: _Memory, position: Any) -> Any:
    return builder.load(array.pointer(position, _I64, 8), align=1)


@_operation(types.void)
def store64(builder: Any, array: _Memory, position: Any, value: Any) -> None:
    builder.store(value, array.pointer(position, _I64, 8), align=1)


@_operation(types.void)
def copy16(builder: Any, target: _Memory, at: Any, source: _Memory, position: Any) -> None:
    """Copy 16 bytes, whatever the arrays' types."""
    sixteen = ir.VectorType(_I8, 16)
    builder.store(
        builder.load(source.pointer(position, sixteen, 16), align=1), target.pointer(at, sixteen, 16), align=1
    )


@_operation(types.int64)
def bytes_between(builder: Any, text: _Memory, position: Any, low: Any, high: Any) -> Any:
    """Bit i says whether low <= text[position + i] <= high, for 64 bytes."""
    shifted = builder.sub(builder.load(text.pointer(position, _BLOCK, 64), align=1), _spread(builder, low))
    return builder.bitcast(builder.icmp_unsigned("<=", shifted, _spread(builder, builder.sub(high, low))), _I64)


@_operation(types.void)
def prefetch(builder: Any, array: _Memory, position: Any) -> None:
    pointer = array.pointer(position, _I8, 0)
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])


@_operation(types.int64)
def trailing_zeros(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, _I1(0))


@_operation(types.int64)
def leading_zeros(builder: Any, bits: Any) -> Any:
    return builder.ctlz(bits, _I1(0))


@_operation(types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_operation(types.int64)
def clear_lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.and_(bits, builder.sub(bits, _I64(1)))


@_operation(types.int64)
def shift_right(builder: Any, bits: Any, count: Any) -> Any:
    """Shift zeros in, where `>>` would repeat the sign."""
    return builder.lshr(bits, count)


@_operation(types.int64)
def select(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose without a branch, for conditions that the processor cannot predict."""
    choice = builder.select(builder.icmp_signed("!=", condition, _I64(0)), if_true, if_false)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@_operation(types.int64)
def folded_product(builder: Any, first: Any, second: Any) -> Any:
    """The two halves of the 128-bit product, xored: every bit of it depends on every bit of both factors."""
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(first, wide), builder.zext(second, wide))
    return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), first.type)
