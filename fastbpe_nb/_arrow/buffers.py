"""Arrow arrays to and from the flat NumPy arrays that kernels take."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import RowError, TokenizerError
from .._kernels.jit import Bytes, Int64s, read_only
from .._kernels.utf8 import PADDING
from .._kernels.validity import count_from_zero, is_utf8
from .._spec import MAX_DOCUMENT_BYTES
from .lazy import pa

CHUNK_BYTES = 1 << 20
"""Text is worked on in chunks of about this size: in smaller ones the Python between the kernels shows."""
LARGE_INPUT_BYTES, LARGE_CHUNK_BYTES = 1 << 29, 1 << 23
"""The Python for each chunk holds the GIL, and so limits the threads. A large input is worth larger chunks' memory."""
MAX_CHUNK_ROWS = 1 << 15

_ZEROS = np.zeros(PADDING, np.uint8)
_PAGE = 1 << 12  # No system has smaller ones.
_WORTH_NO_COPY = 1 << 16


class _TypeIds(NamedTuple):
    """Types are told by their ids: comparing or hashing a type itself takes microseconds, for each chunk."""

    wide: set[int]
    casts: dict[int, pa.DataType]
    text: set[int]


@cache
def _type_ids() -> _TypeIds:
    string, binary = pa.large_string(), pa.large_binary()
    casts = {pa.string_view().id: string, pa.binary_view().id: binary, pa.null().id: string}
    text = {pa.string().id, pa.binary().id, string.id, binary.id, *casts}
    return _TypeIds({string.id, binary.id, pa.large_list(pa.null()).id}, casts, text)


def is_text(kind: pa.DataType) -> bool:
    return is_text(kind.value_type) if pa.types.is_dictionary(kind) else kind.id in _type_ids().text


def is_list(kind: pa.DataType) -> bool:
    return isinstance(
        kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    )


def as_text(array: pa.Array) -> pa.Array:
    """Return any kind of text array as one that has offsets and one data buffer."""
    if not is_text(array.type):
        raise TokenizerError(f"Expected text, but the values are of type {array.type}. Cast them to strings first.")
    if pa.types.is_dictionary(array.type):
        return as_text(array.dictionary).cast(pa.large_binary()).take(array.indices)
    return array if (kind := _type_ids().casts.get(array.type.id)) is None else array.cast(kind)


def byte_size(data: pa.Array | pa.ChunkedArray | pa.RecordBatch | pa.Table) -> int:
    try:
        return data.nbytes
    except pa.ArrowTypeError:  # Before version 24, Arrow cannot tell which part of their buffers views use.
        return data.get_total_buffer_size()


def utf8(text: str) -> bytes:
    """Encode a Python string. Surrogates in a pair become their character, and a lone one U+FFFD."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace").encode()


def text_array(texts: Sequence[str | None]) -> pa.Array:
    try:
        return pa.array(texts, pa.large_string())
    except (UnicodeError, pa.ArrowException):
        for row, text in enumerate(texts):
            if text is not None and not isinstance(text, str):
                raise RowError(row, f"expected a string or None, not {type(text).__name__}.") from None
        return pa.array([text if text is None else utf8(text) for text in texts], pa.large_binary())


def text_batches(texts: Iterable[Any], size: int, *, first: int, growth: int, source: str = "") -> Iterator[pa.Array]:
    """Turn Python strings into arrays of about `size` bytes, one at a time, so that converting overlaps with the work.

    The first array has `first` rows. Each has at most `growth` times those of the last: later strings may be longer.
    """
    texts, row, wanted = iter(texts), 0, first
    while some := list(islice(texts, wanted)):
        try:
            array = text_array(some)
        except RowError as error:
            raise error.located(row, source) from None
        yield array
        row += len(some)
        rows_that_fit = max(size * len(some) // array.nbytes, 1)
        wanted = min(rows_that_fit, growth * wanted, MAX_CHUNK_ROWS)


def value_offsets(array: pa.Array) -> Any:
    """View the offsets of a text or list array, as they stand in its buffer."""
    if not len(array):
        return np.zeros(1, np.int64)
    kind = np.int64 if array.type.id in _type_ids().wide else np.int32
    return np.frombuffer(array.buffers()[1], kind, array.offset + len(array) + 1)[array.offset :]


def text_buffers(array: pa.Array) -> tuple[Bytes, Int64s]:
    """Check an `as_text` array, and return its padded bytes and its offsets from 0. A null is empty.

    The bytes are Arrow's own, unless they lie too near the end of their memory.
    """
    stored, buffer = value_offsets(array), array.buffers()[2]
    data = np.frombuffer(buffer or b"", np.uint8)
    offsets = stored.astype(np.int64)
    longest = count_from_zero(offsets, len(data))
    if longest < 0:
        raise TokenizerError("The Arrow data is damaged: its offsets lie outside its text. Write it again.")
    if array.null_count:
        return text_buffers(array.fill_null(""))  # A null's slot may hold any bytes.
    if longest > MAX_DOCUMENT_BYTES:
        row = int((np.diff(offsets) > MAX_DOCUMENT_BYTES).argmax())
        raise RowError(row, "the document is over the limit of 1 GiB. Cut it into several rows.")
    begin, end = stored.item(0), stored.item(-1)
    if end + PADDING <= len(data):
        text = read_only(data[begin : end + PADDING])
    elif end - begin >= _WORTH_NO_COPY and -(buffer.address + end) % _PAGE >= PADDING:
        # The padding lies on the page of the last byte, and so can be read. No result depends on what it holds.
        text = read_only(
            np.frombuffer(pa.foreign_buffer(buffer.address + begin, end - begin + PADDING, buffer), np.uint8)
        )
    else:
        text = padded(data[begin:end], pooled(end - begin + PADDING, np.uint8))
    if not is_utf8(text, offsets):
        rows = range(len(offsets) - 1)
        row = bisect_left(rows, True, key=lambda row: not is_utf8(text, offsets[: row + 2]))
        raise RowError(row, "the text is not valid UTF-8. Convert it to UTF-8, or remove the row.")
    return text, offsets


def padded(data: bytes | Bytes, out: Bytes | None = None) -> Bytes:
    return read_only(np.concatenate([np.frombuffer(data, np.uint8), _ZEROS], out=out))  # It releases the GIL.


def pooled(length: int, dtype: Any) -> Any:
    """An empty array from Arrow's pool, which reuses large blocks. NumPy's would take fresh pages for each chunk."""
    return np.frombuffer(pa.allocate_buffer(length * np.dtype(dtype).itemsize), dtype)


def pack(items: Iterable[bytes]) -> tuple[Bytes, Int64s]:
    """Join byte strings, such as a vocabulary's, into padded bytes and offsets."""
    items = list(items)
    offsets = np.zeros(len(items) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=offsets[1:])
    return padded(b"".join(items)), offsets


def code_points_of(text: str) -> NDArray[np.int32]:
    """Surrogates pass. The codec for UTF-32 would call its error handler for each."""
    return np.array([text]).view(np.int32)[: len(text)]


def pack_strings(strings: Collection[str]) -> tuple[Bytes, Int64s]:
    """`pack` for the UTF-8 of strings. Encoding them all at once is twice as fast as one by one."""
    text = padded(data := "".join(strings).encode())
    char_offsets = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=char_offsets[1:])
    char_starts = np.flatnonzero(text[: len(data)] & 0xC0 != 0x80)
    return text, np.append(char_starts, len(data))[char_offsets]


def _validity(valid: Any) -> pa.Buffer | None:
    return None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))


def _from_zero(offsets: Int64s) -> tuple[int, Int64s]:
    """pyarrow 20 writes wrong rows to an IPC file, without an error, if the first offset is not 0."""
    first = int(offsets[0])
    return first, offsets - first if first else offsets


def string_array(data: Bytes, offsets: Int64s, valid: Any = None) -> pa.LargeStringArray:
    """Hand UTF-8 bytes to Arrow without a copy. `valid` is a bool for each row, or None if no row is null."""
    first, offsets = _from_zero(offsets)
    buffers = [_validity(valid), pa.py_buffer(offsets), pa.py_buffer(data).slice(first)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def id_lists(values: Any, offsets: Int64s, valid: Any = None, valid_values: Any = None) -> pa.LargeListArray:
    """Hand lists of ids, or of other numbers, to Arrow without a copy."""
    first, offsets = _from_zero(offsets)
    inner = number_array(values, valid_values).slice(first)
    buffers = [_validity(valid), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.large_list(inner.type), len(offsets) - 1, buffers, children=[inner])


def number_array(values: Any, valid: Any = None) -> pa.Array:
    """Unlike `pa.array`, this does not import pandas."""
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), [_validity(valid), pa.py_buffer(values)]
    )


def numbers_of(array: pa.Array) -> Any:
    """View an array of integers in NumPy. Unlike `to_numpy`, this does not import pandas. A null may be any number."""
    stored = np.frombuffer(array.buffers()[1] or b"", str(array.type), array.offset + len(array))
    return stored[array.offset :]


def arrow_column(values: list[Any], kind: pa.DataType) -> pa.Array:
    """Strings, int64 or float64. `pa.array` would import pandas, which outlasts a small corpus."""
    parts: list[Any] = [np.packbits(np.array([value is not None for value in values], bool), bitorder="little")]
    if kind == pa.string():
        text, offsets = pack(utf8(value or "") for value in values)
        parts += [offsets.astype(np.int32), text]
    else:
        parts.append(np.array([value or 0 for value in values], np.int64 if kind == pa.int64() else np.float64))
    return pa.Array.from_buffers(kind, len(values), list(map(pa.py_buffer, parts)))


def table_of(rows: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    """`pa.Table.from_pylist`, likewise."""
    return pa.table(
        [arrow_column([row.get(field.name) for row in rows], field.type) for field in schema], schema=schema
    )


def sorted_set(values: Any) -> Any:
    """Unless it counts too, `np.unique` imports `numpy.ma`, which takes 15 ms."""
    return np.unique(values, return_counts=True)[0]


def valid_rows(array: pa.Array | pa.ChunkedArray) -> Any:
    return array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None


def cut_rows(offsets: Any, size: int) -> list[tuple[int, int]]:
    """Group rows into slices of about `size` units. A larger row stands alone; a row counts for at least one unit."""
    reach = offsets.astype(np.int64) + np.arange(len(offsets))
    crossing = np.searchsorted(reach, np.arange(reach[0] + size, reach[-1], size))
    large = np.flatnonzero(np.diff(reach) > size)
    cuts = sorted({0, len(offsets) - 1, *crossing.tolist(), *large.tolist()})
    return list(pairwise(cuts))


def text_chunks(array: pa.Array, size: int) -> list[tuple[int, pa.Array]]:
    """Slice an `as_text` array into chunks of about `size` bytes, each with the number of its first row."""
    offsets = value_offsets(array)
    if int(offsets[-1] - offsets[0]) + len(array) <= size * 5 // 4:
        return [(0, array)]
    return [(low, array[low:high]) for low, high in cut_rows(offsets, size)]
