"""JSON Lines. Arrow parses a block; only one that it refuses is gone through line by line, to name the bad rows."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from .._errors import TokenizerError
from .buffers import utf8
from .locations import File
from .parts import Part, Reading, Rows, bad_row, is_conversations, missing_column
from .plain import LinesPart, after_last_line, cut_blocks, line_parts, read_blocks

_FIRST_BYTES, _FIRST_LINES = 1 << 16, 1000
_CONVERSATIONS = pa.list_(pa.struct([]))
_KINDS = {dict: "an object", list: "a list", bool: "true or false", int: "a number", float: "a number", str: "a string"}
_MISSING = object()


def json_parts(file: File, reading: Reading) -> list[Part]:
    """The first rows tell where the column is, and whether it holds text or conversations."""
    blocks = cut_blocks(file, read_blocks(file, reading, _FIRST_BYTES), after_last_line)
    lines = (line for block in blocks for line in block.split(b"\n") if line.strip())
    if not (first := list(islice(lines, 1))):
        return []
    if first[0].strip() == b"{" or first[0].lstrip().startswith(b"["):
        raise TokenizerError(f"{file.name} is not JSON Lines. Write it with one whole object on each line.")
    schema = _schema(*_find_column(file, chain(first, islice(lines, _FIRST_LINES)), reading))
    return [replace(part, typed=False) for part in line_parts(JsonPart, file, reading, schema)]


def _schema(path: tuple[str, ...], kind: pa.DataType) -> pa.Schema:
    for step in reversed(path):
        kind = pa.struct([(step, kind)])
    return pa.schema(list(kind))


def _find_column(file: File, lines: Iterable[bytes], reading: Reading) -> tuple[tuple[str, ...], pa.DataType]:
    name = reading.column
    keys: dict[str, None] = {}
    found = wrong = None
    for record in map(_record, lines):
        if isinstance(record, str):
            continue
        keys |= dict.fromkeys(record)
        for path in ((name,), tuple(name.split("."))):
            value = _value(record, path)
            if isinstance(value, str):
                return path, pa.large_string()
            if reading.conversations and isinstance(value, list) and value and isinstance(value[0], dict):
                return path, _CONVERSATIONS
            if value is not _MISSING:
                found, wrong = path, wrong if value is None else _KINDS[type(value)]
    if wrong:
        raise TokenizerError(f"{file.name}: the column {name!r} holds {wrong}, not text. Name another with column=.")
    if not found and keys:
        raise missing_column(name, list(keys), file.name)
    return found or (name,), pa.large_string()


def _record(line: bytes) -> dict[str, Any] | str:
    """Return a line's object, or what is wrong with the line."""
    try:
        record = json.loads(line.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError:
        return "the line is not valid UTF-8. Give the file's encoding=."
    except (ValueError, RecursionError) as error:
        reason = f"{error.msg} at character {error.pos}" if isinstance(error, json.JSONDecodeError) else error
        return f"the line is not valid JSON ({reason}). Each line must hold one whole object."
    return record if isinstance(record, dict) else "the line is not a JSON object. Each line must hold one."


def _value(record: Any, path: tuple[str, ...]) -> Any:
    for step in path:
        record = record.get(step, _MISSING) if isinstance(record, dict) else _MISSING
    return record


@dataclass(frozen=True, kw_only=True)
class JsonPart(LinesPart):
    """Conversations come as their JSON text: Arrow would give every message the keys of all the others."""

    def parse(self, block: bytes, reading: Reading, place: Callable[[int], int]) -> Rows:
        path, column = [self.schema.names[0]], self.schema.field(0)
        while pa.types.is_struct(column.type):
            column = column.type.field(0)
            path.append(column.name)
        data = np.frombuffer(block, np.uint8)
        first_bytes = np.append(data[0], data[np.flatnonzero(data[:-1] == ord("\n")) + 1])
        if (first_bytes == ord("{")).all() and not is_conversations(column.type):
            try:
                batch = _parsed(block, self.schema, reading)
                if len(batch) == len(first_bytes):
                    return self.select(batch, reading, place)
            except pa.ArrowException:
                pass
        return self._line_by_line(block, reading, place, tuple(path), is_conversations(column.type))

    def _line_by_line(
        self, block: bytes, reading: Reading, place: Callable[[int], int], path: tuple[str, ...], conversations: bool
    ) -> Rows:
        wanted = (
            None if reading.others is None else {path[0], *(n for o in reading.others for n in (o, o.split(".")[0]))}
        )
        lines, refused, bad = [], [], []
        for row, line in enumerate(block.removesuffix(b"\n").split(b"\n")):
            record = _record(line) if line.strip() else ""
            if isinstance(record, dict):
                record = _checked(record, path, conversations)
            if isinstance(record, str):
                refused.append(row)
                bad += [bad_row(self.name, place(row), record, reading)] if record else []
                record = {}
            record = record if wanted is None else {key: record[key] for key in record if key in wanted}
            lines.append(utf8(json.dumps(record, ensure_ascii=False)))
        try:
            batch = _parsed(b"\n".join(lines), _schema(path, pa.large_string()), reading)
        except pa.ArrowException as error:
            reason = str(error).removeprefix("JSON parse error: ").partition(" in row ")[0]
            raise TokenizerError(
                f"{self.name}, rows {place(0)} to {place(len(lines) - 1)}: a column cannot be read ({reason}). "
                "Name the columns to carry with keep=; keep=[] carries none."
            ) from None
        return replace(self.select(batch, reading, place), bad=bad, refused=refused)


def _checked(record: dict[str, Any], path: tuple[str, ...], conversations: bool) -> dict[str, Any] | str:
    holder: Any = record
    for step in path[:-1]:
        holder = holder.get(step)
        if holder is None:
            return record
        if not isinstance(holder, dict):
            return f"{step!r} is {_KINDS[type(holder)]}, not an object. Correct the row."
    value = holder.get(path[-1])
    if value is not None and not isinstance(value, list if conversations else str):
        expected = "a list of messages" if conversations else "text"
        return f"{'.'.join(path)!r} is {_KINDS[type(value)]}, not {expected}. Correct the row."
    if conversations and value is not None:
        holder[path[-1]] = json.dumps(value)
    return record


def _parsed(block: bytes, schema: pa.Schema, reading: Reading) -> pa.RecordBatch:
    def read(known: pa.Schema, others: str) -> pa.Table:
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        options = pyarrow.json.ParseOptions(explicit_schema=known, unexpected_field_behavior=others)
        return pyarrow.json.read_json(pa.BufferReader(block), whole, options)

    table = read(schema, "ignore" if reading.others == () else "infer")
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
