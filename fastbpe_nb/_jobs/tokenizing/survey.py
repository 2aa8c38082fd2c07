"""What `tokenize_dataset` must know before it starts: the columns that it carries, and each task's first row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ..._arrow.columns import column_names, column_type, find_column, missing_column, unviewed
from ..._arrow.parquet_ids import written_by_arrow
from ..._arrow.parts import Part
from ..._arrow.reading import Reading
from ..._arrow.sources import Source
from ..._errors import TokenizerError
from ..runner.sharing import TaskMonitor
from ..runner.tasks import Task


def kept_names(keep: Any, carries_columns: bool) -> tuple[str, ...] | None:
    if keep is None:
        return None if carries_columns else ()
    names = [keep] if isinstance(keep, str) or not isinstance(keep, Iterable) else list(keep)
    if not all(isinstance(name, str) for name in names):
        raise TokenizerError(f"keep must be a list of column names, not {keep!r:.80}.")
    if names and not carries_columns:
        raise TokenizerError("Packed rows and binary formats have no place for other columns. Leave keep out.")
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class Survey:
    """Reads the files that do not state their number of rows or their types, if the job needs those."""

    reading: Reading
    rows_needed: bool

    def wants_types(self, part: Part) -> bool:
        return not part.typed and self.reading.others != ()

    def wants(self, part: Part) -> bool:
        return self.wants_types(part) or (self.rows_needed and part.rows is None)

    def __call__(self, task: Task, threads: int, watch: TaskMonitor) -> tuple[int, int, pa.Schema]:
        rows, types = 0, pa.schema([])
        for part in task.parts:
            if not self.wants(part):
                rows += part.rows or 0
                continue
            for chunk in part.chunks(self.reading):
                rows += chunk.rows
                if self.wants_types(part):
                    found = pa.schema([(name, values.type) for name, values in chunk.load().others.items()])
                    types = unified([(types, ""), (found, part.name)])
                watch.did(chunk.work)
        return task.number, rows, types


def numbered(tasks: Iterable[Task], surveyed: dict[int, int]) -> Iterator[Task]:
    row = 0
    for task in tasks:
        yield replace(task, first_row=row)
        row += surveyed.get(task.number, sum(part.rows or 0 for part in task.parts))


def unified(schemas: Iterable[tuple[pa.Schema, str]]) -> pa.Schema:
    whole = pa.schema([])
    for schema, name in schemas:
        try:
            whole = whole if schema == whole else pa.unify_schemas([whole, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise TokenizerError(
                f"{name or 'The data'} has a column that cannot be carried over: {error}. "
                "Name the columns to carry with keep=; keep=[] carries none."
            ) from None
    return whole


def kept_schema(source: Source, surveyed: pa.Schema, format: str) -> pa.Schema:
    """One schema for all shards: every column that any input has, in a type that holds all its values."""
    keep, column = source.reading.others, source.reading.column
    if keep == ():
        return pa.schema([])
    known = [(part.schema, part.name) for part in source.pieces if part.typed]
    known.append((surveyed, ""))
    partitions = {pair for file in source.files for pair in file.partition}
    integers = {key for key, value in partitions if isinstance(value, int)}
    keys = [key for file in source.files for key, _ in file.partition]
    keys = [key for key in dict.fromkeys(keys) if not all(key in schema.names for schema, _ in known[:-1] or known)]
    known.append((pa.schema([(key, pa.int64() if key in integers else pa.string()) for key in keys]), ""))

    def carried(schema: pa.Schema, source: str) -> pa.Schema:
        names = [name for name in schema.names if name != column] if keep is None else keep
        kinds = [(name, column_type(schema, name, source)) for name in names if find_column(schema, name)]
        return pa.schema([(name, _writable(kind, format)) for name, kind in kinds])

    distinct = dict(reversed([(schema.remove_metadata(), name) for schema, name in known]))
    whole = unified(
        (carried(schema, distinct[schema]), distinct[schema])
        for schema in dict.fromkeys(schema.remove_metadata() for schema, _ in known)
    )
    for name in keep or ():
        if name not in whole.names:
            there = dict.fromkeys(name for schema, _ in [*source.schemas(), *known] for name in column_names(schema))
            raise missing_column(name, list(there), "The input", "Name the right ones with keep=.")
    whole = pa.schema([whole.field(name) for name in keep or whole.names])
    if format == "parquet" and whole.names:
        try:
            written_by_arrow(pa.Table.from_batches([], whole))
        except pa.ArrowException as error:
            raise TokenizerError(f"Parquet cannot hold a column: {error} Name the others with keep=.") from None
    return whole


def _writable(kind: pa.DataType, format: str) -> pa.DataType:
    if pa.types.is_dictionary(kind) and format == "arrow":  # An Arrow file has one dictionary for all its batches.
        kind = kind.value_type
    return unviewed(kind)
