"""JSON Lines. Arrow parses a block; only one that it refuses is gone through line by line, to name the bad rows."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from .._errors import RowError, TokenizerError
from .._storage.locations import File
from .blocks import cut_blocks, read_blocks
from .buffers import text_array, utf8
from .columns import column_path, column_type
from .parts import Part, Rows, bad_row
from .plain import LinesPart, after_last_line, ends_lines_with_cr, line_parts
from .reading import ObjectLists, Reading

_FIRST_BYTES, _FIRST_LINES = 1 << 16, 1000
_KINDS = {dict: "an object", list: "a list", bool: "true or false", int: "a number", float: "a number", str: "a string"}
_MISSING = object()
_EXACT_FLOATS = 2**53


def json_parts(file: File, reading: Reading) -> list[Part]:
    """The first rows tell where the column is, and whether it holds text, lists of objects or the job's stand-in."""
    blocks = cut_blocks(file, read_blocks(file, reading, _FIRST_BYTES), after_last_line)
    lines = (line for block in blocks for line in block.split(b"\n") if line.strip())
    first = next(lines, b"").strip()
    if b"}\r{" in first and isinstance(_record(first), str):
        raise ends_lines_with_cr(file)
    if first == b"{" or first.startswith(b"["):
        raise TokenizerError(f"{file.name} is not JSON Lines. Write it with one whole object on each line.")
    schema = _first_schema(file, chain([first], islice(lines, _FIRST_LINES)), reading)
    return [replace(part, typed=False) for part in line_parts(JsonPart, file, reading, schema)]


def _schema(path: tuple[str, ...], kind: pa.DataType) -> pa.Schema:
    for step in reversed(path):
        kind = pa.struct([(step, kind)])
    return pa.schema(list(kind))


def _first_schema(file: File, lines: Iterable[bytes], reading: Reading) -> pa.Schema:
    """Its first field leads to the text. Only that field's type is settled."""
    name, stand_in = reading.column, reading.stand_in
    keys: dict[str, None] = {}
    found = wrong = None
    for record in map(_record, lines):
        if isinstance(record, str):
            continue
        keys |= dict.fromkeys(record)
        for path in ((name,), tuple(name.split("."))):
            value = _value(record, path)
            if isinstance(value, str):
                if stand_in and name == stand_in.text and reading.takes_stand_in(keys):
                    return stand_in.schema
                return _schema(path, pa.large_string())
            if reading.object_lists and isinstance(value, list) and value and isinstance(value[0], dict):
                return _schema(path, reading.object_lists.usual_type)
            if value is not _MISSING:
                found, wrong = path, wrong if value is None else _KINDS[type(value)]
    if stand_in and reading.takes_stand_in(keys):
        return stand_in.schema
    if wrong:
        raise TokenizerError(f"{file.name}: the column {name!r} holds {wrong}, not text. Name another with column=.")
    if not found and keys:
        raise reading.missing_text(list(keys), file.name)
    return _schema(found or (name,), pa.large_string())


def _record(line: bytes) -> dict[str, Any] | str:
    """Return a line's object, or what is wrong with the line."""
    try:
        record = json.loads(line.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError:
        return "the line is not valid UTF-8. Give the file's encoding=."
    except (ValueError, RecursionError) as error:
        reason = (
            f"{error.msg.removesuffix(' at')} at character {error.pos}"
            if isinstance(error, json.JSONDecodeError)
            else error
        )
        return f"the line is not valid JSON ({reason}). Each line must hold one whole object."
    return record if isinstance(record, dict) else "the line is not a JSON object. Each line must hold one."


def _value(record: Any, path: tuple[str, ...]) -> Any:
    for step in path:
        record = record.get(step, _MISSING) if isinstance(record, dict) else _MISSING
    return record


@dataclass(frozen=True, kw_only=True)
class JsonPart(LinesPart):
    """Objects with more than their usual fields come as JSON text: Arrow would reorder and fill in their keys."""

    def parse(self, block: bytes, reading: Reading, place: Callable[[int], int]) -> Rows:
        rows = self._rows(block, reading, place)
        for name, values in rows.others.items():
            if _has_large_floats(values):
                _refuse_rounded(block, rows, name)
        return rows

    def _rows(self, block: bytes, reading: Reading, place: Callable[[int], int]) -> Rows:
        data = np.frombuffer(block, np.uint8)
        first_bytes = np.append(data[0], data[np.flatnonzero(data[:-1] == ord("\n")) + 1])
        kind = column_type(self.schema, reading.column, self.name)
        lists = reading.object_lists if pa.types.is_list(kind) else None
        if (first_bytes == ord("{")).all():
            with suppress(pa.ArrowException):
                batch = _parsed(block, self.schema, lists is not None or reading.others != ())
                if len(batch) == len(first_bytes):
                    rows = self.select(batch, reading, place)
                    if lists is None or rows.text.type == kind:
                        return rows
        return self._line_by_line(block, reading, place, lists)

    def _line_by_line(
        self, block: bytes, reading: Reading, place: Callable[[int], int], lists: ObjectLists | None
    ) -> Rows:
        path = column_path(self.schema, reading.column, self.name)
        keys = [path[0], *(key for name in reading.others or () for key in (name, name.partition(".")[0]))]
        stand_in = reading.stand_in
        number = stand_in.number if stand_in and self.schema == stand_in.schema else None
        lines, as_json, refused, bad = [], [], [], []
        for row, line in enumerate(block.removesuffix(b"\n").split(b"\n")):
            record = _checked(_record(line), path, list if lists else str) if line.strip() else ""
            if isinstance(record, str):
                refused.append(row)
                bad += [bad_row(self.name, place(row), record, reading)] if record else []
                record = {}
            if lists:
                as_json.append(_objects_as_json(record, path, lists))
                if reading.column not in (reading.others or ()):
                    record.pop(reading.column, None)
            if number and record.get(number) is not None:
                record[number] = str(record[number])  # so that a bad one is refused with its row
            wanted = record if reading.others is None else {key: record[key] for key in keys if key in record}
            lines.append(utf8(json.dumps(wanted, ensure_ascii=False)))
        try:
            rows = self.select(_parsed(b"\n".join(lines), self.schema, reading.others != ()), reading, place)
        except pa.ArrowException as error:
            reason = str(error).removeprefix("JSON parse error: ").partition(" in row ")[0]
            reason = reason.replace("Invalid JSON value", "NaN and Infinity are not JSON")
            raise TokenizerError(
                f"{self.name}, rows {place(0)} to {place(len(lines) - 1)}: a column cannot be read ({reason}). "
                "Name the columns to carry with keep=; keep=[] carries none."
            ) from None
        return replace(rows, text=text_array(as_json) if lists else rows.text, bad=bad, refused=refused)


def _has_large_floats(values: pa.Array) -> bool:
    if pa.types.is_struct(values.type):
        return any(map(_has_large_floats, values.flatten()))
    if pa.types.is_list(values.type):
        return _has_large_floats(values.flatten())
    if not pa.types.is_float64(values.type):
        return False
    return bool((np.abs(np.from_dlpack(values.drop_null())) >= _EXACT_FLOATS).any())


def _refuse_rounded(block: bytes, rows: Rows, name: str) -> None:
    """Arrow reads an integer as a float if it does not fit int64, or if its column also holds floats."""

    def rounded(value: Any, kind: pa.DataType) -> bool:
        if isinstance(value, dict):
            return any(rounded(value.get(field.name), field.type) for field in kind)
        if isinstance(value, list):
            return any(rounded(item, kind.value_type) for item in value)
        return isinstance(value, int) and abs(value) > _EXACT_FLOATS and pa.types.is_float64(kind)

    refused = set(rows.refused)
    for row, line in enumerate(block.removesuffix(b"\n").split(b"\n")):
        record = _record(line)
        path = (name,) if isinstance(record, dict) and name in record else tuple(name.split("."))
        if row not in refused and rounded(_value(record, path), rows.others[name].type):
            problem = f"{name!r} holds an integer that would be rounded to a float. Write it as a string, "
            raise RowError(rows.place(row), problem + "or leave the column out with keep=.", rows.name)


def _checked(record: dict[str, Any] | str, path: tuple[str, ...], kind: type) -> dict[str, Any] | str:
    value: Any = record
    for depth, step in enumerate(path, 1):
        value, expected = value.get(step) if isinstance(value, dict) else None, kind if depth == len(path) else dict
        if value is not None and not isinstance(value, expected):
            return f"{step!r} is {_KINDS[type(value)]}, not {_KINDS[expected]}. Correct the row."
    return record


def _objects_as_json(record: dict[str, Any], path: tuple[str, ...], lists: ObjectLists) -> str | None:
    objects, companion = _value(record, path), record.get(lists.companion)
    if objects is None or objects is _MISSING:
        return None
    if isinstance(companion, str):
        with suppress(ValueError):
            companion = json.loads(companion)
    return json.dumps(objects if companion is None else {lists.name: objects, lists.companion: companion})


def _parsed(block: bytes, schema: pa.Schema, with_others: bool) -> pa.RecordBatch:
    def read(known: pa.Schema, others: str) -> pa.Table:
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        options = pyarrow.json.ParseOptions(explicit_schema=known, unexpected_field_behavior=others)
        return pyarrow.json.read_json(pa.BufferReader(block), whole, options)

    table = read(pa.schema([schema[0]]), "infer" if with_others else "ignore")
    as_written = pa.schema(list(_without_dates(pa.struct(table.schema))))
    (batch,) = (table if as_written == table.schema else read(as_written, "ignore")).combine_chunks().to_batches()
    return batch


def _without_dates(kind: pa.DataType) -> pa.DataType:
    """Arrow takes strings that look like dates for timestamps, in some blocks and not in others."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _without_dates(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_dates(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind
