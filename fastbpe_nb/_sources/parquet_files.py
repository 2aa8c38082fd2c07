"""Read Parquet files, in batches that follow the bytes which are really decoded."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .._arrow.buffers import MAX_CHUNK_ROWS
from .._arrow.columns import find_column, with_checked_names
from .._errors import TokenizerError
from .._storage.locations import File
from .memory import regroup
from .parquet_sizes import ColumnSizes, Reach, batch_lengths, one_after_another, planned_sizes, side_by_side
from .parts import Chunk, Part, part_bytes, reading_errors
from .reading import READ_BYTES, Request
from .source import ReadOptions

_READ_BUFFER = 1 << 20
_LARGE_BATCH, _HARMLESS_REPEATS = 4 * READ_BYTES, 16 * READ_BYTES
_OTHERS_WEIGHT = 1 / 4  # Other columns are only carried along, so a batch may hold more of them than of text.
_DELTA_ROWS = 256


@lru_cache(maxsize=32)
def _footer(file: File) -> Any:
    with file.open() as handle:
        return pq.ParquetFile(handle).metadata


def _leaves(footer: Any, columns: list[str] | None) -> list[int]:
    """Parquet stores each field of a nested column as a column of its own. None stands for all columns."""
    paths = [footer.schema.column(leaf).path for leaf in range(footer.num_columns)]
    prefixes = ("",) if columns is None else tuple(f"{name}." for name in columns)
    return [leaf for leaf, path in enumerate(paths) if f"{path}.".startswith(prefixes)]


def _stored_names(schema: pa.Schema, names: Iterable[str]) -> list[str]:
    """Those of the columns that the file has, as it spells them."""
    return list(dict.fromkeys(".".join(path) for name in names if (path := find_column(schema, name))))


def parquet_parts(file: File, options: ReadOptions, request: Request) -> list[Part]:
    if file.codec:
        raise TokenizerError(f"{file.name}: Parquet cannot be read inside {file.codec}. Decompress the file first.")
    with reading_errors(file, "Parquet"), file.open() as handle:
        reader = pq.ParquetFile(handle)
        footer, schema = reader.metadata, with_checked_names(reader.schema_arrow)
        groups = [footer.row_group(group) for group in range(footer.num_row_groups)]
        options = request.options_for(options, schema.names)
        by_leaf = [
            planned_sizes(handle, footer, leaf) for leaf in _leaves(footer, _stored_names(schema, [options.column]))
        ]
    rows = [group.num_rows for group in groups]
    part = partial(ParquetPart, file=file, options=options, schema=schema)
    return _gather(part, [sum(sizes) for sizes in zip(rows, *by_leaf, strict=True)], rows, request)


def _gather(part: Callable[..., Part], sizes: list[int], rows: list[int], request: Request) -> list[Part]:
    """Join a file's row groups into parts."""
    parts: list[Part] = []
    start = first_row = size = 0
    enough = part_bytes(sum(sizes), request)
    for stop, group_size in enumerate(sizes or [0], 1):
        size += group_size
        if size >= enough or stop >= len(sizes):
            count = sum(rows[start:stop])
            parts.append(part(size=size, start=start, stop=stop, first_row=first_row, rows=count))
            start, first_row, size = stop, first_row + count, 0
    return parts


@dataclass(frozen=True, kw_only=True)
class ParquetPart(Part):
    file: File
    rows: int

    def chunks(self, request: Request) -> Iterator[Chunk]:
        if not self.rows:
            return
        with reading_errors(self.file, "Parquet"), self.file.open() as handle:
            row = self.first_row
            for batch in self._batches(handle, request):
                yield self.chunk_of(batch, request, partial(add, row), self.size * len(batch) // self.rows)
                row += len(batch)

    def _batches(self, handle: pa.NativeFile, request: Request) -> Iterator[pa.RecordBatch]:
        """Batches have one number of rows, unless that would make some of them large."""
        footer = _footer(self.file)
        even_rows = self._even_rows(footer, request)
        if even_rows > _DELTA_ROWS and self._is_delta_coded(footer, request):
            return regroup(self._read(handle, request, [_DELTA_ROWS]), self.options.column, request.chunk_bytes)
        reach = self._reach(handle, footer, request, even_rows)
        even_sizes = np.diff(reach.at(np.arange(0, self.rows + even_rows, even_rows)))
        if even_sizes.max() <= _LARGE_BATCH:
            return self._read(handle, request, [even_rows])
        return self._read(handle, request, batch_lengths(reach, request.chunk_bytes))

    def _read(self, handle: pa.NativeFile, request: Request, lengths: list[int]) -> Iterator[pa.RecordBatch]:
        """The last of `lengths` holds for all further batches."""
        # Without a read buffer a whole row group, which may be gigabytes, would be fetched at once.
        file = pq.ParquetFile(
            handle,
            metadata=_footer(self.file),
            pre_buffer=False,
            buffer_size=_READ_BUFFER * (8 if self.file.scheme else 1),
            page_checksum_verification=True,
        )
        ends, done = np.cumsum(lengths), 0
        groups = range(self.start, self.stop)
        batches = file.iter_batches(lengths[0], groups, self._columns(request), use_threads=False)
        for batch in batches:
            done += len(batch)
            if done >= self.rows:  # At its end the reader frees its pages, which may be larger than the batch.
                yield from (batch, *batches)
                return
            if done < ends[-1]:  # Arrow may give a batch in pieces, so go by the rows that have come.
                file.reader.set_batch_size(int(ends[ends.searchsorted(done, "right")]) - done)
            yield batch

    def _even_rows(self, footer: Any, request: Request) -> int:
        size = self.size
        if request.others != ():  # They may dwarf the text, as images do.
            all_columns = sum(footer.row_group(group).total_byte_size for group in range(self.start, self.stop))
            size = max(size, int(all_columns * _OTHERS_WEIGHT))
        batches = max(round(size / request.chunk_bytes), 1)  # A short last one would cost as much Python.
        return min(-(-self.rows // batches), MAX_CHUNK_ROWS)

    def _is_delta_coded(self, footer: Any, request: Request) -> bool:
        """Then a text that repeats the one before it takes no room, and no header tells. Words are short anyway."""
        if request.falls_back(self.options, self.schema.names):
            return False
        groups, leaves = (
            range(self.start, self.stop),
            _leaves(footer, _stored_names(self.schema, [self.options.column])),
        )
        columns = (footer.row_group(group).column(leaf) for group in groups for leaf in leaves)
        return any("DELTA_BYTE_ARRAY" in column.encodings for column in columns)

    def _reach(self, handle: pa.NativeFile, footer: Any, request: Request, even_rows: int) -> Reach:
        text_leaves, leaves = (
            _leaves(footer, _stored_names(self.schema, [self.options.column])),
            _leaves(footer, self._columns(request)),
        )

        def of_column(group: int, leaf: int) -> Reach:
            rows = footer.row_group(group).num_rows
            stored = footer.row_group(group).column(leaf).total_uncompressed_size
            if stored * min(rows, even_rows) <= _HARMLESS_REPEATS:  # No value is larger than all that is stored.
                return Reach.even(rows, stored)
            # In an object store, each page's header would cost a request.
            all_pages = stored > _LARGE_BATCH and not self.file.scheme
            return ColumnSizes(handle, footer, group, leaf).reach(all_pages=all_pages, harmless=_HARMLESS_REPEATS)

        def of_group(group: int) -> Reach:
            weights = {leaf: 1 if leaf in text_leaves else _OTHERS_WEIGHT for leaf in leaves}
            return side_by_side([(of_column(group, leaf), weight) for leaf, weight in weights.items()])

        return one_after_another([of_group(group) for group in range(self.start, self.stop)])

    def _columns(self, request: Request) -> list[str] | None:
        """Those to read; None means all."""
        if request.others is None:
            return None
        companions = request.object_lists.companions if request.object_lists else ()
        tested = self.options.tested_columns
        return _stored_names(self.schema, (self.options.column, *companions, *self.wanted(request), *tested))
