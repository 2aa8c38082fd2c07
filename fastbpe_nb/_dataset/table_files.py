"""Parquet and Arrow shards, as blocks of rows: their row groups, or their batches."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .._arrow.buffers import number_array, valid_rows, value_offsets
from .._arrow.id_rows import Flags, IdRows, offsets_of
from .._arrow.parquet_id_reader import read_id_column
from .._arrow.parquet_ids import Batch, as_arrays, write_parquet
from .._arrow.parquet_pages import IdLists
from .._kernels.corpus.mixing import IGNORED
from .._storage.locations import Location
from .layout import Layout
from .packing import RowBlock


def write_table(path: Path, layout: Layout, kept: pa.Schema, blocks: Iterable[RowBlock]) -> None:
    schema = pa.schema([*kept, *layout.schema])
    batches = map(partial(_columns, layout), blocks)  # A generator would hold each block until the next is made.
    if layout.format == "parquet":
        with path.open("wb") as file:
            write_parquet(file, schema, batches, list(layout.id_types), group_each_batch=not layout.large_lists)
        return
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, schema) as writer:
        for batch in batches:
            writer.write(as_arrays(batch, schema))


def _columns(layout: Layout, block: RowBlock) -> Batch:
    pieces = block.pieces
    if layout.counts_only:
        return [*block.kept, number_array(pieces.lengths, block.valid)]
    offsets = pieces.offsets if block.first is None else pieces.offsets[block.first]
    lists = [(pieces.ids, offsets), *((answer.ids, answer.offsets) for answer in block.answers)]
    if layout.labels:
        lists.append((pieces.ids if pieces.mask is None else np.where(pieces.mask, pieces.ids, IGNORED), offsets))
    if layout.pack and block.first is not None:
        lists.append((pieces.lengths.astype(np.int32), block.first))
    valid = block.valid if layout.large_lists else None
    return [*block.kept, *(IdLists(values.astype(np.int32, copy=False), ends, valid) for values, ends in lists)]


class TableFile:
    def __init__(self, handle: pa.NativeFile, format: str) -> None:
        self._handle, self._parquet = handle, format == "parquet"
        self._reader = pq.ParquetFile(handle, pre_buffer=False) if self._parquet else pa.ipc.open_file(handle)

    def __len__(self) -> int:
        return int(self._reader.num_row_groups if self._parquet else self._reader.num_record_batches)

    @property
    def schema(self) -> pa.Schema:
        return self._reader.schema_arrow if self._parquet else self._reader.schema

    def rows_in(self, block: int) -> int:
        return int((self._reader.metadata.row_group if self._parquet else self._reader.get_batch)(block).num_rows)

    def lists(self, block: int, name: str, dtype: Any = np.int32) -> tuple[IdRows, Flags | None]:
        """Read a column of lists of numbers. Return it, and if any row is null, which are not."""
        if self._parquet and name != "seq_lengths":
            group, schema = self._reader.metadata.row_group(block), self._reader.schema
            leaf = [schema.column(each).path.partition(".")[0] for each in range(len(schema))].index(name)
            if found := read_id_column(self._handle, group.column(leaf), group.num_rows, dtype):
                ids, lengths = found
                return IdRows(ids, offsets_of(lengths.clip(0))), lengths >= 0 if lengths.min(initial=0) < 0 else None
        (lists,) = self.read(block, [name])
        lists.validate(full=True)
        offsets = value_offsets(lists).astype(np.int64)
        values = np.from_dlpack(lists.values[int(offsets[0]) : int(offsets[-1])])
        return IdRows(values.astype(dtype, copy=False), offsets - offsets[0]), valid_rows(lists)

    def read(self, block: int, columns: Sequence[str]) -> list[pa.Array]:
        if not self._parquet:
            return self._reader.get_batch(block).select(columns).columns
        table = self._reader.read_row_group(block, columns, use_threads=False)
        return [
            table[name].chunk(0) if table[name].num_chunks == 1 else table[name].combine_chunks() for name in columns
        ]


@contextmanager
def opened_table(file: Location, format: str) -> Iterator[TableFile]:
    with file.filesystem.open_input_file(file.path) as handle:
        yield TableFile(handle, format)


def as_pieces(rows: IdRows, seq_lengths: IdRows) -> RowBlock:
    """Cut packed rows into their pieces. The kernel that spreads them trusts what this checks."""
    offsets = offsets_of(seq_lengths.ids)
    if seq_lengths.ids.min(initial=1) < 1 or not np.array_equal(offsets[seq_lengths.offsets], rows.offsets):
        raise ValueError("its seq_lengths are not those of its rows")
    return RowBlock(rows._replace(offsets=offsets), first=seq_lengths.offsets)
