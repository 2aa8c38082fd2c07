"""Write a Parquet column of id lists: a dictionary page, and then data pages that hold each id's code in it.

Arrow works out two levels for every id, and packs the codes into odd numbers of bits, which hides repeated
phrases from zstd. We write levels as runs, and codes in whole bytes, the most frequent id first.
Both are plain Parquet.
"""

from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from .._kernels.corpus.parquet_pages import LOWEST, ROW_BYTES, SPARE_BYTES, start_dictionary, write_page
from .._kernels.jit import Bytes, Int32s, Int64s, read_only
from .._kernels.workspace import NO_BYTES, NeedsPython
from . import thrift
from .buffers import id_lists, number_array, pooled
from .id_rows import Flags, offsets_of
from .parquet_fields import ColumnMetaData, DataPageHeader, DictionaryPageHeader, PageEncoding, PageHeader, PageType
from .thrift import I32, I64, LIST, STRUCT, Struct

_TWO_BYTES = 1 << 16  # codes
_SMALL_PAGE = 1 << 16  # ids. Lists from many tiny files wait for each other.


class IdLists(NamedTuple):
    """List r is ids[offsets[r] : offsets[r + 1]]. Only a whole list may be null, and then it is empty."""

    ids: Int32s
    offsets: Int64s
    valid: Flags | None = None

    def as_array(self, kind: pa.DataType) -> pa.Array:
        ids = self.ids.astype(str(kind.value_type), copy=False)
        if pa.types.is_large_list(kind):
            return id_lists(ids, self.offsets, self.valid)
        return pa.ListArray.from_arrays(number_array(self.offsets.astype(np.int32)), number_array(ids))


def _joined(parts: list[IdLists]) -> IdLists:
    if len(parts) == 1:
        return parts[0]
    lengths = np.concatenate([np.diff(part.offsets) for part in parts])
    valid = [np.ones(len(part.offsets) - 1, bool) if part.valid is None else part.valid for part in parts]
    return IdLists(np.concatenate([part.ids for part in parts]), offsets_of(lengths), np.concatenate(valid))


class IdColumn:
    """Lists become a finished page as they come, so a row group waits for its end in compressed form."""

    def __init__(self, id_type: pa.DataType) -> None:
        self._stored = "<i8" if id_type == pa.int64() else "<i4"
        self._code_of, self._values = np.empty((2, _TWO_BYTES), np.int32)
        self._used, self._zstd = np.zeros(1, np.int64), pa.Codec("zstd", 1)
        self._waiting: list[IdLists] = []
        self._pages: list[bytes] = []  # each after its header
        self._waiting_ids = self._size = self._levels = 0
        self.is_full = False
        """Another page like the last would probably make the codes longer."""

    def add(self, lists: IdLists) -> None:
        self._waiting.append(lists)
        self._waiting_ids += len(lists.ids)
        if self._waiting_ids >= _SMALL_PAGE:
            self._make_page()

    def write(self, file: BinaryIO, placeholder: Struct) -> Struct:
        """Write the column of a row group, return its metadata, and start on the next.

        `placeholder` is what Arrow says of the same column, when it holds only nulls.
        """
        if self._waiting:
            self._make_page()
        values = self._values[: self._used.item()].astype(self._stored, copy=False)
        details = {DictionaryPageHeader.ENTRIES: len(values), DictionaryPageHeader.ENCODING: PageEncoding.PLAIN}
        dictionary = self._finished(PageType.DICTIONARY, PageHeader.DICTIONARY_PAGE, details, values.view(np.uint8))
        start = file.tell()
        file.writelines([*dictionary, *self._pages])
        kept = (ColumnMetaData.TYPE, ColumnMetaData.PATH, ColumnMetaData.CODEC)
        encodings = [PageEncoding.PLAIN, PageEncoding.RLE, PageEncoding.RLE_DICTIONARY]
        metadata = {field: placeholder[field] for field in kept} | {
            ColumnMetaData.ENCODINGS: (LIST, (I32, encodings)),
            ColumnMetaData.VALUES: (I64, self._levels),
            ColumnMetaData.SIZE: (I64, self._size),
            ColumnMetaData.COMPRESSED_SIZE: (I64, file.tell() - start),
            ColumnMetaData.DATA_OFFSET: (I64, start + sum(map(len, dictionary))),
            ColumnMetaData.DICTIONARY_OFFSET: (I64, start),
        }
        self._pages, self.is_full = [], False
        self._used[0] = self._size = self._levels = 0
        return metadata

    def _make_page(self) -> None:
        lists, codes_before = _joined(self._waiting), self._used.item()
        self._waiting, self._waiting_ids = [], 0
        try:
            page, levels = self._coded(lists)
        except NeedsPython:
            self._make_room(lists.ids)
            page, levels = self._coded(lists)
        details = {
            DataPageHeader.VALUES: levels,
            DataPageHeader.ENCODING: PageEncoding.RLE_DICTIONARY,
            DataPageHeader.DEFINITION_ENCODING: PageEncoding.RLE,
            DataPageHeader.REPETITION_ENCODING: PageEncoding.RLE,
        }
        self._pages += self._finished(PageType.DATA, PageHeader.DATA_PAGE, details, page)
        self._levels += levels
        codes = self._used.item()
        self.is_full = codes + (codes - codes_before) // 2 > _TWO_BYTES < len(self._code_of)

    def _coded(self, lists: IdLists) -> tuple[Bytes, int]:
        ids, tables = read_only(lists.ids), (self._code_of, self._values)
        if not self._used.item():
            self._used[0] = start_dictionary(ids, *tables, np.empty(65, np.int64))
        width = ((len(self._code_of) - 1).bit_length() + 7) // 8
        page = pooled(width * len(ids) + ROW_BYTES * len(lists.offsets) + SPARE_BYTES, np.uint8)
        nulls = NO_BYTES if lists.valid is None else (~lists.valid).view(np.uint8)
        size, levels = write_page(ids, read_only(lists.offsets), nulls, *tables, self._used, page)
        return page[:size], levels

    def _make_room(self, ids: Int32s) -> None:
        if ids.min() < LOWEST:
            raise ValueError(f"An id is below {LOWEST}.")
        tables = np.full((2, 1 << (int(ids.max()) - LOWEST).bit_length()), -1, np.int32)
        tables[:, : len(self._values)] = self._code_of, self._values
        self._code_of, self._values = tables

    def _finished(self, page_type: int, details_field: int, details: dict[int, int], page: Bytes) -> list[bytes]:
        compressed = self._zstd.compress(page)
        figures = {PageHeader.TYPE: page_type, PageHeader.SIZE: len(page), PageHeader.COMPRESSED_SIZE: compressed.size}
        header = thrift.write(_int32_fields(figures) | {details_field: (STRUCT, _int32_fields(details))})
        self._size += len(header) + len(page)
        return [header, compressed]


def _int32_fields(values: dict[int, int]) -> Struct:
    return {field: (I32, value) for field, value in values.items()}
