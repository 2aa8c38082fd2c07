"""Records: fields that Python and kernels share, behind one pointer.

A kernel takes a record as one argument, however many arrays it holds, and can assign to its fields. That lets one
kernel leave its results for the next, with no Python between them.

    class Tally(Record):
        total: int = 0
        values: Int64s

A field is a number, a contiguous array, a tuple of such, or another record. Its first value fixes its type.
The record keeps alive what Python assigns. An array that a kernel assigns must be part of one that is kept alive.
"""

import struct
import zlib
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

_I64 = ir.IntType(64)
_TYPES: dict[object, "RecordType"] = {}


def _cells_of(value: Any) -> list[int]:
    """A value as it stands in a record: an array is its address and its shape."""
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return [value.__array_interface__["data"][0], *value.shape]
    if isinstance(value, tuple):
        return [cell for part in value for cell in _cells_of(part)]
    if isinstance(value, Record):
        return [value.address]
    return list(struct.unpack("q", struct.pack("d", value))) if isinstance(value, float) else [int(value)]


def _outline(value: Any) -> object:
    """All that decides a value's type. Numba takes ten times as long to tell, and each thread makes many records."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    return value._numba_type_ if isinstance(value, Record) else type(value)


class _Field:
    """Python's way to a field. It sees what a kernel has assigned to an integer or a flat array."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, record: "Record", _: type) -> Any:
        assigned, place = record.assigned[self._name], record.places[self._name]
        if isinstance(assigned, int):
            return record.cells.item(place)
        if not isinstance(assigned, np.ndarray) or assigned.ndim > 1:
            return assigned
        address, length = record.cells[place : place + 2].tolist()
        if (address, length) == record.as_assigned[self._name]:
            return assigned
        if not length:
            return assigned[:0]
        layout = {"data": (address, not assigned.flags.writeable), "shape": (length,), "typestr": assigned.dtype.str}
        return np.asarray(SimpleNamespace(__array_interface__=layout, owner=assigned))

    def __set__(self, record: "Record", value: Any) -> None:
        before, place = record.assigned[self._name], record.places[self._name]
        if isinstance(before, int):
            record.cells[place] = value
            return
        assert not isinstance(before, np.ndarray) or (value.dtype, value.ndim) == (before.dtype, before.ndim)
        cells = _cells_of(value)
        record.cells[place : place + len(cells)] = cells
        record.assigned[self._name], record.as_assigned[self._name] = value, tuple(cells)


class Record:
    _defaults: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        cls._defaults = {name: vars(cls).get(name) for name in cls.__annotations__}
        for name in cls._defaults:
            setattr(cls, name, _Field(name))

    def __init__(self, **values: Any) -> None:
        self.assigned, self.places = self._defaults | values, dict[str, int]()
        self.as_assigned = {name: tuple(_cells_of(value)) for name, value in self.assigned.items()}
        cells: list[int] = []
        for name in self.assigned:
            self.places[name] = len(cells)
            cells += self.as_assigned[name]
        self.cells = np.array(cells, np.int64)
        self.address: int = self.cells.ctypes.data
        outline = type(self), *map(_outline, self.assigned.values())
        if outline not in _TYPES:
            fields = {name: (self.places[name], typeof(value)) for name, value in self.assigned.items()}
            _TYPES[outline] = RecordType(type(self).__name__, fields)
        self._numba_type_ = _TYPES[outline]


class RecordType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields
        layout = " ".join(f"{field}:{kind.name}" for field, (_, kind) in fields.items())
        super().__init__(f"{name}_{zlib.crc32(layout.encode()):08x}")  # The name keys the compiled code on disk.


register_model(RecordType)(models.OpaqueModel)


@unbox(RecordType)
def _unbox(kind: RecordType, record: Any, unboxer: Any) -> Any:
    number = unboxer.pyapi.object_getattr_string(record, "address")
    address = unboxer.pyapi.long_as_voidptr(number)
    unboxer.pyapi.decref(number)
    return NativeValue(address)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> Any:
        return kind.fields[name][1] if name in kind.fields else None


def array_at(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    """Emit an array of a type from its address, an int64, and its shape."""
    array = context.make_array(kind)(context, builder)
    item_size = _I64(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [item_size]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=None)
    return array._getvalue()


class Cells:
    """Emits the loads and stores of a field's cells, one after the other."""

    def __init__(self, context: Any, builder: Any, kind: RecordType, record: Any, name: str) -> None:
        self._context, self._builder, self._record = context, builder, builder.bitcast(record, _I64.as_pointer())
        self._place, self.kind = kind.fields[name]

    def next(self) -> Any:
        self._place += 1
        return self._builder.gep(self._record, [_I64(self._place - 1)], inbounds=True)

    def load(self, kind: Any) -> Any:
        context, builder = self._context, self._builder
        if isinstance(kind, types.BaseTuple):
            return context.make_tuple(builder, kind, [self.load(part) for part in kind])
        cell = builder.load(self.next())
        if isinstance(kind, types.Array):
            return array_at(context, builder, kind, cell, [builder.load(self.next()) for _ in range(kind.ndim)])
        if isinstance(kind, RecordType):
            return builder.inttoptr(cell, cgutils.voidptr_t)
        if kind == types.float64:
            return builder.bitcast(cell, ir.DoubleType())
        return context.cast(builder, cell, types.int64, kind)

    def store(self, kind: Any, value: Any) -> None:
        """Kernels assign only integers and flat arrays."""
        context, builder = self._context, self._builder
        if isinstance(kind, types.Array):
            assert (kind.dtype, kind.ndim, kind.layout) == (self.kind.dtype, 1, "C")
            array = context.make_array(kind)(context, builder, value)
            builder.store(builder.ptrtoint(array.data, _I64), self.next())
            builder.store(array.nitems, self.next())
        else:
            builder.store(context.cast(builder, value, kind, types.int64), self.next())


@lower_getattr_generic(RecordType)
def _load_field(context: Any, builder: Any, kind: RecordType, record: Any, name: str) -> Any:
    cells = Cells(context, builder, kind, record, name)
    return cells.load(cells.kind)


@lower_setattr_generic(RecordType)
def _store_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    Cells(context, builder, signature.args[0], values[0], name).store(signature.args[1], values[1])
