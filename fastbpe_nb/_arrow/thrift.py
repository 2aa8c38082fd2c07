"""Thrift's compact protocol, in which Parquet's page headers and footer are written.

A struct is a dict from field number to (type, value), and a list is (item type, items). So a footer can be
read, changed in a few places and written back with no knowledge of its other fields.
"""

import io
from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
_FIXED_SIZES = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}
_INTEGERS = (I16, I32, I64)
_BOOLEANS = (TRUE, FALSE)  # In a struct, the type is the value.
_NIBBLE = 15  # A header byte has the type in its low four bits, and a small number in the others.
_STOP = b"\0"

Struct = dict[int, tuple[int, Any]]


def value(struct: Struct, *fields: int) -> Any:
    """Return the value of a field. With several, each is a field of the struct before it."""
    found: Any = struct
    for field in fields:
        _, found = found[field]
    return found


def items(struct: Struct, field: int) -> list[Any]:
    """Return the items of a field that is a list."""
    _, found = value(struct, field)
    return list(found)


def read(data: io.BytesIO, kind: int = STRUCT) -> Any:
    if kind in _INTEGERS:
        zigzag = _read_varint(data)  # 0, 1, 2, 3 stand for 0, -1, 1, -2.
        return ~(zigzag // 2) if zigzag % 2 else zigzag // 2
    if kind == LIST:
        return _read_list(data)
    if kind == STRUCT:
        return _read_struct(data)
    return data.read(_read_varint(data) if kind == BINARY else _FIXED_SIZES[kind])


def _read_varint(data: io.BytesIO) -> int:
    number = shift = 0
    while (byte := data.read(1)[0]) >= 0x80:
        number |= (byte & 0x7F) << shift
        shift += 7
    return number | (byte << shift)


def _read_list(data: io.BytesIO) -> tuple[int, list[Any]]:
    size, kind = divmod(data.read(1)[0], 16)
    if size == _NIBBLE:
        size = _read_varint(data)
    return kind, [read(data, kind) for _ in range(size)]


def _read_struct(data: io.BytesIO) -> Struct:
    struct: Struct = {}
    field = 0
    while (header := data.read(1)) != _STOP:
        step, kind = divmod(header[0], 16)
        field = field + step if step else read(data, I16)
        struct[field] = kind, (None if kind in _BOOLEANS else read(data, kind))
    return struct


def write(content: Any, kind: int = STRUCT) -> bytes:
    if kind in _INTEGERS:
        return varint(2 * content if content >= 0 else 2 * ~content + 1)
    if kind == LIST:
        return _write_list(*content)
    if kind == STRUCT:
        return _write_struct(content)
    return varint(len(content)) + content if kind == BINARY else content


def varint(number: int) -> bytes:
    """Seven bits a byte, the lowest first. The high bit says that another byte follows."""
    written = bytearray()
    while number >= 0x80:
        number, low_bits = divmod(number, 0x80)
        written.append(0x80 | low_bits)
    return bytes([*written, number])


def _header(number: int, kind: int) -> bytes:
    return bytes([16 * number + kind])


def _write_list(kind: int, contents: list[Any]) -> bytes:
    size = len(contents)
    header = _header(size, kind) if size < _NIBBLE else _header(_NIBBLE, kind) + varint(size)
    return header + b"".join(write(content, kind) for content in contents)


def _write_struct(struct: Struct) -> bytes:
    parts, last_field = [], 0
    for field, (kind, content) in sorted(struct.items()):
        step = field - last_field
        parts.append(_header(step, kind) if step <= _NIBBLE else _header(0, kind) + write(field, I16))
        if kind not in _BOOLEANS:
            parts.append(write(content, kind))
        last_field = field
    return b"".join(parts) + _STOP
