"""Thrift's compact protocol, in which Parquet's page headers and footer are written.

A struct is a dict from field number to (type, value), and a list is (item type, items). So a footer can be
read, changed in a few places and written back with no knowledge of its other fields.
"""

import io
from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
_FIXED_SIZES = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}

Struct = dict[int, tuple[int, Any]]


def varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F | 0x80 for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*groups[:-1], groups[-1] & 0x7F])


def _read_varint(data: io.BytesIO) -> int:
    number = shift = 0
    while (byte := data.read(1)[0]) >= 0x80:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    return number | byte << shift


def read(data: io.BytesIO, kind: int = STRUCT) -> Any:
    if kind in (I16, I32, I64):
        zigzag = _read_varint(data)
        return zigzag >> 1 ^ -(zigzag & 1)
    if kind == LIST:
        size, item = divmod(data.read(1)[0], 16)
        return item, [read(data, item) for _ in range(size if size < 15 else _read_varint(data))]
    if kind != STRUCT:
        return data.read(_read_varint(data) if kind == BINARY else _FIXED_SIZES[kind])
    fields: Struct = {}
    number = 0
    while header := data.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else read(data, I16)
        fields[number] = kind, None if kind in (TRUE, FALSE) else read(data, kind)
    return fields


def write(value: Any, kind: int = STRUCT) -> bytes:
    if kind in (I16, I32, I64):
        return varint(value << 1 ^ value >> 63)
    if kind == LIST:
        item, items = value
        size = bytes([len(items) << 4 | item]) if len(items) < 15 else bytes([0xF0 | item]) + varint(len(items))
        return size + b"".join(write(each, item) for each in items)
    if kind != STRUCT:
        return varint(len(value)) + value if kind == BINARY else value
    parts, last = [], 0
    for number, (kind, field) in sorted(value.items()):
        parts.append(bytes([number - last << 4 | kind]) if number - last < 16 else bytes([kind]) + write(number, I16))
        parts.append(b"" if kind in (TRUE, FALSE) else write(field, kind))
        last = number
    return b"".join(parts) + b"\0"
