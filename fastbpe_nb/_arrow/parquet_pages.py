"""Write a Parquet column of id lists: a dictionary page, and then data pages that hold each id's code in it.

Arrow works out two levels for every id, and packs the codes into odd numbers of bits, which hides repeated
phrases from zstd. We write levels as runs, and codes in whole bytes, the most frequent id first.
Both are plain Parquet.
"""

from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from .._kernels.corpus.parquet_pages import LEVEL_BYTES, LOWEST, tally_ids, write_codes, write_levels
from .._kernels.jit import Bytes, Int32s, Int64s, read_only
from . import thrift
from .buffers import valid_rows, value_offsets
from .parquet_fields import ColumnMetaData, DataPageHeader, DictionaryPageHeader, PageEncoding, PageHeader, PageType
from .thrift import I32, I64, LIST, STRUCT, Struct

_SPARE_BYTES = 8  # that `write_codes` may write past the last code


class _Dictionary(NamedTuple):
    ids: Int64s  # in the order of their codes
    code_of: Int32s  # by id, counted from LOWEST
    width: int  # bytes a code


def write_id_column(file: BinaryIO, placeholder: Struct, lists: list[pa.LargeListArray]) -> Struct:
    """Write a data page for each array of lists, and return the column's metadata.

    `placeholder` is what Arrow says of the same column, when it holds only nulls.
    """
    ids_by_page = list(map(_ids_of, lists))
    dictionary = _dictionary_of(ids_by_page)
    dictionary_offset = file.tell()
    size = _write_dictionary_page(file, dictionary, lists[0].type.value_type)
    data_offset, values = file.tell(), 0
    for some, ids in zip(lists, ids_by_page, strict=True):
        lengths = _list_lengths(some)
        levels = int(lengths.clip(1).sum())  # A list with no ids has a level too.
        size += _write_data_page(file, levels, _data_page(lengths, ids, dictionary))
        values += levels
    kept = (ColumnMetaData.TYPE, ColumnMetaData.PATH, ColumnMetaData.CODEC)
    encodings = [PageEncoding.PLAIN, PageEncoding.RLE, PageEncoding.RLE_DICTIONARY]
    return {field: placeholder[field] for field in kept} | {
        ColumnMetaData.ENCODINGS: (LIST, (I32, encodings)),
        ColumnMetaData.VALUES: (I64, values),
        ColumnMetaData.SIZE: (I64, size),
        ColumnMetaData.COMPRESSED_SIZE: (I64, file.tell() - dictionary_offset),
        ColumnMetaData.DATA_OFFSET: (I64, data_offset),
        ColumnMetaData.DICTIONARY_OFFSET: (I64, dictionary_offset),
    }


def _ids_of(lists: pa.LargeListArray) -> Int32s:
    offsets, values = value_offsets(lists), lists.values
    begin, end = values.offset + int(offsets[0]), values.offset + int(offsets[-1])
    stored = np.frombuffer(values.buffers()[1] or b"", str(values.type), end)
    return read_only(stored[begin:].astype(np.int32, copy=False))


def _list_lengths(lists: pa.LargeListArray) -> Int64s:
    """A null has the length -1."""
    lengths = np.diff(value_offsets(lists)).astype(np.int64)
    if lists.null_count:
        lengths[~valid_rows(lists)] = -1
    return lengths


def _dictionary_of(ids_by_page: list[Int32s]) -> _Dictionary:
    if any(ids.min(initial=0) < LOWEST for ids in ids_by_page):
        raise ValueError(f"An id is below {LOWEST}.")
    highest = max(int(ids.max(initial=0)) for ids in ids_by_page)
    counts = np.zeros(highest + 1 - LOWEST, np.int64)
    for ids in ids_by_page:
        tally_ids(ids, counts)
    used = np.flatnonzero(counts) if counts.any() else np.array([-LOWEST])
    # Ids whose counts have as many bits stay in order, and so the dictionary compresses well too.
    _, count_bits = np.frexp(counts[used])
    ranked = used[np.argsort(-count_bits.astype(np.int8), kind="stable")]
    code_of = np.zeros(len(counts), np.int32)
    code_of[ranked] = np.arange(len(ranked))
    code_bits = (len(ranked) - 1).bit_length()
    return _Dictionary(ranked + LOWEST, code_of, width=max((code_bits + 7) // 8, 1))


def _data_page(lengths: Int64s, ids: Int32s, dictionary: _Dictionary) -> Bytes:
    """Both kinds of level, the bits of a code, and then all codes as one bit-packed run of groups of eight."""
    groups = (len(ids) + 7) // 8
    run_header = thrift.varint(2 * groups + 1) if groups else b""  # An odd header means bit-packed.
    head = _levels(lengths) + bytes([8 * dictionary.width]) + run_header
    page = np.empty(len(head) + 8 * groups * dictionary.width + _SPARE_BYTES, np.uint8)
    page[: len(head)] = np.frombuffer(head, np.uint8)
    codes = page[len(head) :]
    write_codes(ids, dictionary.code_of, dictionary.width, codes)
    codes[len(ids) * dictionary.width :] = 0
    return page[:-_SPARE_BYTES]


def _levels(lengths: Int64s) -> bytes:
    """The repetition levels and then the definition levels, each behind its size."""
    repetition, definition = np.empty((2, LEVEL_BYTES * len(lengths)), np.uint8)
    repetition_size, definition_size = write_levels(lengths, repetition, definition)
    both = repetition[:repetition_size], definition[:definition_size]
    return b"".join(len(levels).to_bytes(4, "little") + levels.tobytes() for levels in both)


def _write_dictionary_page(file: BinaryIO, dictionary: _Dictionary, id_type: pa.DataType) -> int:
    stored = dictionary.ids.astype("<i8" if id_type == pa.int64() else "<i4")
    details = {DictionaryPageHeader.ENTRIES: len(stored), DictionaryPageHeader.ENCODING: PageEncoding.PLAIN}
    return _write_page(file, PageType.DICTIONARY, PageHeader.DICTIONARY_PAGE, details, stored.view(np.uint8))


def _write_data_page(file: BinaryIO, levels: int, page: Bytes) -> int:
    details = {
        DataPageHeader.VALUES: levels,
        DataPageHeader.ENCODING: PageEncoding.RLE_DICTIONARY,
        DataPageHeader.DEFINITION_ENCODING: PageEncoding.RLE,
        DataPageHeader.REPETITION_ENCODING: PageEncoding.RLE,
    }
    return _write_page(file, PageType.DATA, PageHeader.DATA_PAGE, details, page)


def _write_page(file: BinaryIO, page_type: int, details_field: int, details: dict[int, int], page: Bytes) -> int:
    """Return the page's size before compression, with its header."""
    compressed = pa.Codec("zstd", 1).compress(page)
    figures = {PageHeader.TYPE: page_type, PageHeader.SIZE: len(page), PageHeader.COMPRESSED_SIZE: compressed.size}
    header = thrift.write(_int32_fields(figures) | {details_field: (STRUCT, _int32_fields(details))})
    file.write(header)
    file.write(compressed)
    return len(header) + len(page)


def _int32_fields(values: dict[int, int]) -> Struct:
    return {field: (I32, value) for field, value in values.items()}
