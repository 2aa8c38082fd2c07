"""The LLVM code of each function that is declared with `@intrinsic`. Its declaration says what it does."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..intrinsics import LANES
from ..workspace import NoRoom
from .python_api import OBJECT, PythonApi
from .types import I1, I8, I32, I64, Cells, array_at

_BLOCK, _VECTOR = ir.VectorType(I8, 64), ir.VectorType(I32, LANES)
_SIXTEEN = ir.VectorType(I8, 16)
_CACHE_LINE = 64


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
            for index in (position, self._builder.add(position, I64((reach - 1) // self._item_bytes))):
                cgutils.do_boundscheck(self._context, self._builder, index, self._array.nitems)
        return self._builder.bitcast(self._builder.gep(self._array.data, [position]), pointee.as_pointer())


def _spread(builder: Any, value: Any, vector: Any = _BLOCK) -> Any:
    first = builder.insert_element(vector(ir.Undefined), builder.trunc(value, vector.element), I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, vector.count)(None))


@_operation(types.int64)
def load64(builder: Any, array: _Memory, position: Any) -> Any:
    return builder.load(array.pointer(position, I64, 8), align=1)


@_operation(types.void)
def store64(builder: Any, array: _Memory, position: Any, value: Any) -> None:
    builder.store(value, array.pointer(position, I64, 8), align=1)


def _load16(builder: Any, array: _Memory, position: Any) -> Any:
    return builder.load(array.pointer(position, _SIXTEEN, 16), align=1)


@_operation(types.void)
def copy16(builder: Any, target: _Memory, at: Any, source: _Memory, position: Any) -> None:
    builder.store(_load16(builder, source, position), target.pointer(at, _SIXTEEN, 16), align=1)


@_operation(types.void)
def or16(builder: Any, target: _Memory, at: Any, one: _Memory, position: Any, other: _Memory, place: Any) -> None:
    both = builder.or_(_load16(builder, one, position), _load16(builder, other, place))
    builder.store(both, target.pointer(at, _SIXTEEN, 16), align=1)


@_operation(types.int64)
def differ16(builder: Any, one: _Memory, position: Any, other: _Memory, place: Any) -> Any:
    unequal = builder.icmp_unsigned("!=", _load16(builder, one, position), _load16(builder, other, place))
    return builder.zext(builder.icmp_unsigned("!=", builder.bitcast(unequal, ir.IntType(16)), ir.IntType(16)(0)), I64)


@_operation(types.int64)
def bytes_between(builder: Any, text: _Memory, position: Any, low: Any, high: Any) -> Any:
    shifted = builder.sub(builder.load(text.pointer(position, _BLOCK, 64), align=1), _spread(builder, low))
    return builder.bitcast(builder.icmp_unsigned("<=", shifted, _spread(builder, builder.sub(high, low))), I64)


@_operation(types.int64)
def load_shared(builder: Any, array: _Memory, position: Any) -> Any:
    return builder.zext(builder.load_atomic(array.pointer(position, I32, 4), "acquire", 4), I64)


@_operation(types.int64)
def claim(builder: Any, array: _Memory, position: Any, value: Any) -> Any:
    pointer = array.pointer(position, I32, 4)
    outcome = builder.cmpxchg(pointer, I32(0), builder.trunc(value, I32), "release", "monotonic")
    return builder.zext(builder.extract_value(outcome, 1), I64)


@_operation(types.int64)
def fetch_add(builder: Any, array: _Memory, position: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", array.pointer(position, I64, 8), amount, "monotonic")


@_operation(types.void)
def prefetch(builder: Any, array: _Memory, position: Any) -> None:
    pointer = array.pointer(position, I8, 0)
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [pointer, I32(0), I32(3), I32(1)])


@_operation(types.int64)
def trailing_zeros(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, I1(0))


@_operation(types.int64)
def leading_zeros(builder: Any, bits: Any) -> Any:
    return builder.ctlz(bits, I1(0))


@_operation(types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_operation(types.int64)
def clear_lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.and_(bits, builder.sub(bits, I64(1)))


@_operation(types.int64)
def shift_right(builder: Any, bits: Any, count: Any) -> Any:
    return builder.lshr(bits, count)


@_operation(types.int64)
def select(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    choice = builder.select(builder.icmp_signed("!=", condition, I64(0)), if_true, if_false)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@_operation(types.int64)
def folded_product(builder: Any, first: Any, second: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(first, wide), builder.zext(second, wide))
    return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), first.type)


@_operation(types.int64)
def flag_bits(builder: Any, array: _Memory, position: Any, flag: Any) -> Any:
    numbers = builder.load(array.pointer(position, ir.VectorType(ir.IntType(16), 64), 128), align=2)
    flagged = builder.and_(builder.trunc(numbers, _BLOCK), _spread(builder, flag))
    return builder.bitcast(builder.icmp_unsigned("!=", flagged, _BLOCK(None)), I64)


@_operation(types.int64)
def least_gap(builder: Any, array: _Memory, position: Any, count: Any, floor: Any) -> Any:
    values = builder.load(array.pointer(position, _VECTOR, 4 * LANES), align=4)
    beyond = builder.icmp_signed(">=", _VECTOR(list(range(LANES))), _spread(builder, count, _VECTOR))
    gaps = builder.or_(builder.sub(values, _spread(builder, floor, _VECTOR)), builder.sext(beyond, _VECTOR))
    name = f"llvm.vector.reduce.umin.v{LANES}i32"
    least = cgutils.get_or_insert_function(builder.module, ir.FunctionType(I32, [_VECTOR]), name)
    return builder.zext(builder.call(least, [gaps]), I64)


@intrinsic
def take(_context: Any, work: Any, count: Any, dtype: Any) -> Any:
    kind = types.Array(dtype.instance_type, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        record, length = values[:2]
        scratch = Cells(context, builder, work, record, "scratch")
        address, room = builder.load(scratch.next()), builder.load(scratch.next())
        used = Cells(context, builder, work, record, "scratch_used").next()
        start, number = builder.load(used), length.type
        end = builder.add(start, builder.mul(length, number(kind.dtype.bitwidth // 8)))
        end = builder.and_(builder.add(end, number(_CACHE_LINE - 1)), number(-_CACHE_LINE))
        builder.store(end, used)
        with cgutils.if_unlikely(builder, builder.icmp_signed(">", end, room)):
            context.call_conv.return_user_exc(builder, NoRoom)
        return array_at(context, builder, kind, builder.add(address, start), [length])

    return kind(work, types.int64, dtype), emit


@intrinsic
def call_at(_context: Any, address: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, list(arguments)
        function = builder.inttoptr(values[0], convention.get_function_type(types.int64, kinds).as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        status, result = convention.call_function(builder, function, types.int64, kinds, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, arguments), emit


@intrinsic
def check_interruption(_context: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = PythonApi(context, builder)
        held = python.call("PyGILState_Ensure", I32)
        module = python.call("PyImport_ImportModule", OBJECT, "fastbpe_nb._threads")
        with python.unless_null(module):
            function = python.call("PyObject_GetAttrString", OBJECT, module, "raise_if_stopped")
            with python.unless_null(function):  # Python's own code handles pending signals.
                python.release(python.call("PyObject_CallNoArgs", OBJECT, function))
            python.release(function, module)
        failed = python.has_failed()
        python.call("PyGILState_Release", None, held)
        with cgutils.if_unlikely(builder, failed):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.void(), emit
