"""Write Parquet whose id columns we encode ourselves: Arrow's writer would take longer than the tokenizing.

Arrow works out two levels for every id, and packs dictionary codes into odd numbers of bits, which hides
repeated phrases from zstd. We write levels as runs, and codes in whole bytes, the most frequent id first.
Both are plain Parquet. All else is Arrow's work: it writes each row group with nulls in place of the ids,
and we copy its other columns and amend its footer. Field numbers are those of `parquet.thrift`.
"""

import io
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .._kernels.corpus.parquet_pages import LEVEL_BYTES, tally_ids, write_codes, write_levels
from .._kernels.jit import Int32s, read_only
from . import thrift
from .buffers import valid_rows, value_offsets
from .thrift import I32, I64, LIST, STRUCT, Struct

_MAGIC = b"PAR1"
_ROW_GROUP_BYTES = 8 << 20
_SMALL_PAGE = 1 << 18
_MAX_PAGE_IDS = 1 << 28  # A page's size is an int32. Arrow writes what is larger, which only one huge row can be.

_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8  # Encoding
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2  # PageType
_DATA_HEADER, _DICTIONARY_HEADER = 5, 7  # PageHeader
_ROWS, _ROW_GROUPS = 3, 4  # FileMetaData; the first also RowGroup
_COLUMNS, _GROUP_BYTES, _GROUP_AT, _GROUP_STORED, _ORDINAL = 1, 2, 5, 6, 7  # RowGroup
_CHUNK_AT, _METADATA = 2, 3  # ColumnChunk
_TYPE, _ENCODINGS, _PATH, _CODEC, _VALUES, _BYTES, _STORED = range(1, 8)  # ColumnMetaData
_DATA_AT, _DICTIONARY_AT = 9, 11  # ColumnMetaData


def write_parquet(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch], id_columns: list[str]) -> None:
    """`id_columns` hold large lists of ids. Only a whole list may be null, and then it is empty."""
    file.write(_MAGIC)
    groups = list(map(partial(_write_row_group, file, id_columns), _row_groups(batches)))
    _, footer = written_by_arrow(pa.Table.from_batches([], schema))
    footer[_ROWS] = I64, sum(group[_ROWS][1] for group in groups)
    footer[_ROW_GROUPS] = LIST, (STRUCT, groups)
    data = thrift.write(footer)
    file.write(data + len(data).to_bytes(4, "little") + _MAGIC)


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def written_by_arrow(table: pa.Table) -> tuple[memoryview, Struct]:
    """Return a file of one row group, and its footer."""
    sink = pa.BufferOutputStream()
    # A page index would point at places that `_copy_column` moves.
    pq.write_table(table, sink, row_group_size=max(len(table), 1), compression="zstd", write_page_index=False)
    data = memoryview(sink.getvalue())
    return data, thrift.read(io.BytesIO(data[-8 - int.from_bytes(data[-8:-4], "little") : -8]))


def _write_row_group(file: BinaryIO, id_columns: list[str], table: pa.Table) -> Struct:
    if table.nbytes < _SMALL_PAGE * table.column(0).num_chunks:  # as from many tiny files
        table = table.combine_chunks()
    ours, others = {}, table
    for place, field in enumerate(table.schema):
        lists = table.column(place).chunks
        if field.name in id_columns and all(len(some.values) < _MAX_PAGE_IDS for some in lists):
            ours[field.name.encode()] = lists
            others = others.set_column(place, field, pa.nulls(len(table), field.type))
    data, footer = written_by_arrow(others)
    (group,) = footer[_ROW_GROUPS][1][1]
    group.pop(_ORDINAL, None)
    group[_GROUP_AT] = I64, file.tell()
    columns = []
    for chunk in group[_COLUMNS][1][1]:
        column = chunk[_METADATA][1]
        name = column[_PATH][1][1][0]
        columns.append(_write_ids(file, column, ours[name]) if name in ours else _copy_column(file, column, data))
        chunk[_METADATA], chunk[_CHUNK_AT] = (STRUCT, columns[-1]), (I64, 0)
    group[_GROUP_BYTES] = I64, sum(column[_BYTES][1] for column in columns)
    group[_GROUP_STORED] = I64, sum(column[_STORED][1] for column in columns)
    return group


def _copy_column(file: BinaryIO, column: Struct, data: memoryview) -> Struct:
    places = {field: column[field][1] for field in (_DATA_AT, _DICTIONARY_AT) if field in column}
    begin, here = min(places.values()), file.tell()
    file.write(data[begin : begin + column[_STORED][1]])
    return column | {field: (I64, place - begin + here) for field, place in places.items()}


def _write_ids(file: BinaryIO, placeholder: Struct, lists: list[pa.LargeListArray]) -> Struct:
    """Write a dictionary page, and a data page for each array of lists."""
    pages = list(map(_ids_of, lists))
    highest = max(int(ids.view(np.uint32).max(initial=0)) for ids in pages)
    if highest >= 2**31:
        raise ValueError("An id is negative.")
    counts = np.zeros(highest + 1, np.int64)
    for ids in pages:
        tally_ids(ids, counts)
    used = np.flatnonzero(counts) if counts.any() else np.zeros(1, np.int64)
    # Ids of like frequency stay in order, and so the dictionary compresses well too.
    dictionary = used[np.argsort(-np.frexp(counts[used])[1].astype(np.int8), kind="stable")]
    code_of = np.zeros(len(counts), np.int32)
    code_of[dictionary] = np.arange(len(dictionary))
    width = max((len(dictionary) - 1).bit_length() + 7 >> 3, 1)

    begin, values = file.tell(), 0
    stored = dictionary.astype("<i8" if lists[0].type.value_type == pa.int64() else "<i4").view(np.uint8)
    size = _write_page(file, _DICTIONARY_PAGE, _DICTIONARY_HEADER, [len(dictionary), _PLAIN], stored)
    data_begin = file.tell()
    for some, ids in zip(lists, pages, strict=True):
        levels, page = _data_page(some, ids, code_of, width)
        size += _write_page(file, _DATA_PAGE, _DATA_HEADER, [levels, _RLE_DICTIONARY, _RLE, _RLE], page)
        values += levels
    figures = {_VALUES: values, _BYTES: size, _STORED: file.tell() - begin, _DATA_AT: data_begin, _DICTIONARY_AT: begin}
    column = {field: placeholder[field] for field in (_TYPE, _PATH, _CODEC)}
    column[_ENCODINGS] = LIST, (I32, [_PLAIN, _RLE, _RLE_DICTIONARY])
    return column | {field: (I64, figure) for field, figure in figures.items()}


def _ids_of(lists: pa.LargeListArray) -> Int32s:
    offsets, values = value_offsets(lists), lists.values
    stored = np.frombuffer(values.buffers()[1] or b"", str(values.type), values.offset + int(offsets[-1]))
    return read_only(stored[values.offset + offsets[0] :].astype(np.int32, copy=False))


def _data_page(lists: pa.LargeListArray, ids: Int32s, code_of: Int32s, width: int) -> tuple[int, Any]:
    """Return the number of levels, and the page: both kinds of level, then all codes as one bit-packed run."""
    lengths = np.diff(value_offsets(lists))
    if lists.null_count:
        lengths[~valid_rows(lists)] = -1
    levels = np.empty((2, LEVEL_BYTES * len(lengths)), np.uint8)
    sizes = write_levels(lengths, levels[0], levels[1])
    eights = len(ids) + 7 >> 3
    head = b"".join(
        size.to_bytes(4, "little") + runs[:size].tobytes() for runs, size in zip(levels, sizes, strict=True)
    )
    head += bytes([8 * width]) + (thrift.varint(eights << 1 | 1) if eights else b"")
    page = np.empty(len(head) + 8 * eights * width + 8, np.uint8)
    page[: len(head)] = np.frombuffer(head, np.uint8)
    write_codes(ids, code_of, width, page[len(head) :])
    page[len(head) + len(ids) * width :] = 0
    return int(lengths.clip(1).sum()), page[:-8]


def _write_page(file: BinaryIO, kind: int, details_field: int, details: list[int], page: Any) -> int:
    """Return the page's size before compression, with its header."""
    packed = pa.Codec("zstd", 1).compress(page)
    header = thrift.write(_integers([kind, len(page), packed.size]) | {details_field: (STRUCT, _integers(details))})
    file.write(header)
    file.write(packed)
    return len(header) + len(page)


def _integers(values: list[int]) -> Struct:
    return {field: (I32, value) for field, value in enumerate(values, 1)}
