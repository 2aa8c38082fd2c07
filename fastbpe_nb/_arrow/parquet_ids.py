"""Write Parquet whose id columns we encode ourselves: Arrow's writer would take longer than the tokenizing.

All else is Arrow's work: it writes each row group with nulls in place of the ids, and we copy its other
columns and amend its footer.
"""

import io
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from . import thrift
from .parquet_fields import ColumnChunk, ColumnMetaData, FileMetaData, RowGroup
from .parquet_pages import IdColumn, IdLists
from .thrift import I64, LIST, STRUCT, Struct

_MAGIC = b"PAR1"
_ROW_GROUP_BYTES = 16 << 20  # once it is read
_MAX_PAGE_IDS = 1 << 28  # A page's size is an int32. Arrow writes what is larger, which only one huge row can be.

Batch = Sequence[pa.Array | IdLists]
"""Some rows, by column."""


def as_arrays(batch: Batch, schema: pa.Schema) -> pa.RecordBatch:
    typed = zip(batch, schema.types, strict=True)
    arrays = [column.as_array(kind) if isinstance(column, IdLists) else column for column, kind in typed]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def write_parquet(
    file: BinaryIO, schema: pa.Schema, batches: Iterable[Batch], id_columns: list[str], group_each_batch: bool = False
) -> None:
    """`id_columns` hold lists of ids or labels, and come as `IdLists`."""
    writer, enough = _Writer(file, schema, id_columns), 0 if group_each_batch else _ROW_GROUP_BYTES
    for batch in batches:
        writer.add(batch, enough)
        del batch  # before the next is made
    writer.close()


class _Writer:
    def __init__(self, file: BinaryIO, schema: pa.Schema, id_columns: list[str]) -> None:
        self._file, self._schema = file, schema
        self._ours = {k: IdColumn(field.type.value_type) for k, field in enumerate(schema) if field.name in id_columns}
        self._others: dict[int, list[pa.Array]] = {k: [] for k in range(len(schema)) if k not in self._ours}
        self._rows = self._size = 0
        self._groups: list[Struct] = []
        self._footer: Struct = {}
        file.write(_MAGIC)

    def add(self, batch: Batch, enough: int) -> None:
        if any(len(batch[k].ids) >= _MAX_PAGE_IDS for k in self._ours):
            self._end_group()
            self._write_group(pa.Table.from_batches([as_arrays(batch, self._schema)]), {})
            return
        for k, column in self._ours.items():
            column.add(batch[k])
            self._size += batch[k].ids.nbytes + batch[k].offsets.nbytes
        for k, held in self._others.items():
            held.append(batch[k].as_array(self._schema.types[k]) if isinstance(batch[k], IdLists) else batch[k])
            self._size += held[-1].nbytes
        self._rows += len(batch[0].offsets) - 1 if isinstance(batch[0], IdLists) else len(batch[0])
        if self._size >= enough or any(column.is_full for column in self._ours.values()):
            self._end_group()

    def close(self) -> None:
        self._end_group()
        footer = self._footer or written_by_arrow(pa.Table.from_batches([], self._schema))[1]
        footer[FileMetaData.ROWS] = I64, sum(thrift.value(group, RowGroup.ROWS) for group in self._groups)
        footer[FileMetaData.ROW_GROUPS] = LIST, (STRUCT, self._groups)
        data = thrift.write(footer)
        self._file.write(data + len(data).to_bytes(4, "little") + _MAGIC)

    def _end_group(self) -> None:
        if not self._rows:
            return
        columns = [
            pa.nulls(self._rows, kind) if k in self._ours else pa.chunked_array(self._others[k], kind)
            for k, kind in enumerate(self._schema.types)
        ]
        names = self._schema.names
        ours = {names[k].encode(): column for k, column in self._ours.items()}
        self._write_group(pa.Table.from_arrays(columns, schema=self._schema), ours)
        self._others, self._rows, self._size = {k: [] for k in self._others}, 0, 0

    def _write_group(self, table: pa.Table, ours: dict[bytes, IdColumn]) -> None:
        file, (data, self._footer) = self._file, written_by_arrow(table)
        (group,) = thrift.items(self._footer, FileMetaData.ROW_GROUPS)
        group.pop(RowGroup.ORDINAL, None)
        group[RowGroup.OFFSET] = I64, file.tell()
        size = compressed_size = 0
        for chunk in thrift.items(group, RowGroup.COLUMNS):
            column = thrift.value(chunk, ColumnChunk.METADATA)
            name = thrift.items(column, ColumnMetaData.PATH)[0]
            column = ours[name].write(file, column) if name in ours else _copy_column(file, column, data)
            chunk[ColumnChunk.METADATA] = STRUCT, column
            chunk[ColumnChunk.OFFSET] = I64, 0
            size += thrift.value(column, ColumnMetaData.SIZE)
            compressed_size += thrift.value(column, ColumnMetaData.COMPRESSED_SIZE)
        group[RowGroup.SIZE] = I64, size
        group[RowGroup.COMPRESSED_SIZE] = I64, compressed_size
        self._groups.append(group)


def written_by_arrow(table: pa.Table) -> tuple[memoryview, Struct]:
    """Return a file of one row group, and its footer."""
    sink = pa.BufferOutputStream()
    # A page index would point at places that `_copy_column` moves.
    pq.write_table(table, sink, row_group_size=max(len(table), 1), compression="zstd", write_page_index=False)
    data = memoryview(sink.getvalue())
    footer_end = len(data) - 4 - len(_MAGIC)  # The footer's size follows it.
    footer_size = int.from_bytes(data[footer_end : footer_end + 4], "little")
    return data, thrift.read(io.BytesIO(data[footer_end - footer_size : footer_end]))


def _copy_column(file: BinaryIO, column: Struct, data: memoryview) -> Struct:
    """Copy a column's pages from the file that Arrow wrote, and return its metadata with their new offsets."""
    fields = [field for field in (ColumnMetaData.DATA_OFFSET, ColumnMetaData.DICTIONARY_OFFSET) if field in column]
    offsets = {field: thrift.value(column, field) for field in fields}
    begin = min(offsets.values())
    moved_by = file.tell() - begin
    file.write(data[begin : begin + thrift.value(column, ColumnMetaData.COMPRESSED_SIZE)])
    return column | {field: (I64, offset + moved_by) for field, offset in offsets.items()}
