"""Parquet and Arrow files."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import add
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .._errors import TokenizerError
from .._storage.locations import File
from . import thrift
from .blocks import text_size
from .buffers import MAX_CHUNK_ROWS, byte_size
from .columns import find_column
from .memory import regroup
from .parquet_fields import DictionaryPageHeader, PageHeader
from .parts import Chunk, Part, part_bytes, reading_errors
from .reading import Reading

_ARROW_FILE_MAGIC = b"ARROW1"
_READ_BUFFER = 1 << 20


@lru_cache(maxsize=32)
def _footer(file: File) -> Any:
    with file.open() as handle:
        return pq.ParquetFile(handle).metadata


def parquet_parts(file: File, reading: Reading) -> list[Part]:
    if file.codec:
        raise TokenizerError(f"{file.name}: Parquet cannot be read inside {file.codec}. Decompress the file first.")
    with reading_errors(file, "Parquet"), file.open() as handle:
        reader = pq.ParquetFile(handle)
        footer, schema = reader.metadata, _named(reader.schema_arrow)
        paths = [footer.schema.column(leaf).path for leaf in range(footer.num_columns)]
        leaves = [leaf for leaf, path in enumerate(paths) if f"{path}.".startswith(f"{reading.column}.")]
        groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
        factors = {leaf: _repetition(handle, groups[0].column(leaf)) for leaf in leaves if groups}
    factors = factors or dict.fromkeys(range(len(paths)), 1)
    sizes = [
        sum(group.column(leaf).total_uncompressed_size * factor for leaf, factor in factors.items()) + group.num_rows
        for group in groups
    ]
    return _gather(file, schema, sizes, [group.num_rows for group in groups], reading)


def _named(schema: pa.Schema) -> pa.Schema:
    """Arrow does not check that the names in a file are UTF-8. Decode them all while an error can name the file."""
    fields = list(schema)
    for field in fields:
        fields += [field.type.field(inner) for inner in range(field.type.num_fields)]
    "".join(field.name for field in fields)
    return schema


def _repetition(handle: pa.NativeFile, column: Any) -> int:
    """A column of repeated texts is far larger than its footer says, since its dictionary holds each only once."""
    if column.has_dictionary_page:
        # Whatever is wrong with the page, Arrow will say so when it reads it.
        with suppress(LookupError, TypeError, ArithmeticError, RecursionError):
            header = thrift.read(io.BytesIO(handle.read_at(64, column.dictionary_page_offset)))
            page_bytes = thrift.value(header, PageHeader.SIZE)
            entries = thrift.value(header, PageHeader.DICTIONARY_PAGE, DictionaryPageHeader.ENTRIES)
            written_out = column.num_values * page_bytes // entries
            factor = written_out // column.total_uncompressed_size
            return factor if factor > 3 else 1
    return 1


def _gather(file: File, schema: pa.Schema, sizes: list[int], rows: list[int], reading: Reading) -> list[Part]:
    """Join a file's row groups into parts."""
    parts: list[Part] = []
    start = first_row = size = 0
    enough = part_bytes(sum(sizes), reading)
    for stop, group_size in enumerate(sizes or [0], 1):
        size += group_size
        if size >= enough or stop >= len(sizes):
            count = sum(rows[start:stop])
            parts.append(
                ParquetPart(
                    file=file, size=size, start=start, stop=stop, first_row=first_row, rows=count, schema=schema
                )
            )
            start, first_row, size = stop, first_row + count, 0
    return parts


@dataclass(frozen=True, kw_only=True)
class ParquetPart(Part):
    file: File
    rows: int

    def chunks(self, reading: Reading) -> Iterator[Chunk]:
        if not self.rows:
            return
        columns = self._columns(reading)
        with reading_errors(self.file, "Parquet"), self.file.open() as handle:
            footer, groups, size = _footer(self.file), range(self.start, self.stop), self.size
            if reading.others != ():  # They may dwarf the text, as images do.
                size = max(size, sum(footer.row_group(group).total_byte_size for group in groups) // 4)
            batch_rows = min(max(reading.chunk_bytes * self.rows // size, 1), MAX_CHUNK_ROWS)
            # Without a read buffer a whole row group, which may be gigabytes, would be fetched at once.
            reader = pq.ParquetFile(
                handle,
                metadata=footer,
                pre_buffer=False,
                buffer_size=_READ_BUFFER * (8 if self.file.scheme else 1),
                page_checksum_verification=True,
            )
            row = self.first_row
            for batch in reader.iter_batches(batch_rows, groups, columns, use_threads=False):
                yield self.chunk_of(batch, reading, partial(add, row), self.size * len(batch) // self.rows)
                row += len(batch)

    def _columns(self, reading: Reading) -> list[str] | None:
        """Those to read; None means all."""
        if reading.others is None:
            return None
        companions = [reading.object_lists.companion] if reading.object_lists else []
        wanted = dict.fromkeys((reading.column, *companions, *reading.others))
        return [name for name in wanted if find_column(self.schema, name)]


def arrow_parts(file: File, reading: Reading) -> list[Part]:
    with reading_errors(file, "Arrow"):
        if not _is_seekable(file):
            with file.stream() as stream:
                return [ArrowPart(file=file, size=text_size(file), schema=_named(_open_stream(stream).schema))]
        with file.open() as handle:
            reader = pa.ipc.open_file(handle)
            schema, count = _named(reader.schema), reader.num_record_batches
    # The footer gives neither the sizes nor the rows of the batches.
    step = max(part_bytes(file.size, reading) * count // file.size, 1)
    bounds = [(start, min(start + step, count)) for start in range(0, count, step)] or [(0, 0)]
    return [
        ArrowPart(file=file, size=file.size * (stop - start) // max(count, 1), start=start, stop=stop, schema=schema)
        for start, stop in bounds
    ]


def _is_seekable(file: File) -> bool:
    with file.open() as handle:
        return handle.read(len(_ARROW_FILE_MAGIC)) == _ARROW_FILE_MAGIC


def _open_stream(stream: pa.NativeFile) -> Any:
    """An Arrow file is a stream behind eight bytes of magic, so a compressed one can be read in order too."""
    buffered = io.BufferedReader(stream)
    if buffered.peek(8).startswith(_ARROW_FILE_MAGIC):
        buffered.read(8)
    return pa.ipc.open_stream(buffered)


@lru_cache(maxsize=1 << 16)
def _batch_rows(file: File, index: int) -> int:
    with file.open() as handle:
        return len(pa.ipc.open_file(handle).get_batch(index))


@dataclass(frozen=True, kw_only=True)
class ArrowPart(Part):
    """Some batches of an Arrow file, or with no `stop` a whole stream."""

    file: File

    def chunks(self, reading: Reading) -> Iterator[Chunk]:
        row, left = 0, self.size
        with reading_errors(self.file, "Arrow"):
            for batch in regroup(self._batches(), reading.column, reading.chunk_bytes):
                work = min(byte_size(batch), left)
                yield self.chunk_of(batch, reading, partial(self._place, row), work)
                row, left = row + len(batch), left - work

    def _place(self, chunk_row: int, row: int) -> int:
        return sum(_batch_rows(self.file, index) for index in range(self.start)) + chunk_row + row

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with self.file.open() if self.stop else self.file.stream() as handle:
            if self.stop:
                batches = map(pa.ipc.open_file(handle).get_batch, range(self.start, self.stop))
            else:
                batches = _open_stream(handle)
            try:
                for batch in batches:
                    _require_sound(batch)
                    yield batch
            except MemoryError:  # Arrow trusts the sizes in a file.
                raise pa.ArrowInvalid("a batch does not fit in memory") from None


def _require_sound(batch: pa.RecordBatch) -> None:
    """Arrow trusts the offsets in a file. Invalid UTF-8 is left to the check that names the row."""
    for column in batch.columns:
        try:
            column.validate(full=True)
        except pa.ArrowInvalid as error:
            if "UTF8" not in str(error):
                raise
