"""Many rows on many threads, into one Arrow array."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from .._arrow.buffers import (
    CHUNK_BYTES,
    LARGE_CHUNK_BYTES,
    LARGE_INPUT_BYTES,
    as_text,
    byte_size,
    text_batches,
    text_buffers,
    text_chunks,
    valid_rows,
)
from .._arrow.id_rows import IdRows
from .._arrow.lazy import pa
from .._errors import RowError, TokenizerError
from .._kernels.jit import Int32s, Int64s
from .._kernels.utf8 import PADDING
from .._text.program import Pool
from .._text.segments import Segments
from .._text.word_finder import safe_cut
from .._threads import ordered_map
from .encoder import Encoder, LocatedRows
from .options import EncodeOptions

_FIRST_ROWS = 64
_MOST_RESERVED = 1 << 30
_CHUNKS_PER_THREAD = 8


class TextInput:
    """The texts of a batch: Arrow text, anything that exports it, or Python strings."""

    def __init__(self, texts: Any) -> None:
        if isinstance(texts, pa.Table | pa.RecordBatch | dict) or getattr(texts, "columns", None) is not None:
            raise TokenizerError("Expected one column of texts, not a table. Pick the column, as in table['text'].")
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise TokenizerError(f"Expected a list or an Arrow array of texts, not {type(texts).__name__}.")
        if not isinstance(texts, pa.Array | pa.ChunkedArray) and hasattr(texts, "__arrow_c_stream__"):
            texts = pa.chunked_array(texts)
        self.texts = texts if isinstance(texts, pa.Array | pa.ChunkedArray | list) else list(texts)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def has_nulls(self) -> bool:
        if isinstance(self.texts, list):
            return NoneType in map(type, self.texts)
        return any(array.null_count for array in self._arrays)

    @cached_property
    def size(self) -> int:
        """Roughly, in bytes."""
        if not isinstance(self.texts, list):
            return byte_size(self.texts)
        sample = self.texts[:: len(self) // 256 + 1]
        return 2 * len(self) * sum(len(text) + 1 for text in sample if isinstance(text, str)) // max(len(sample), 1)

    def chunks(self, size: int) -> Iterator[tuple[int, pa.Array]]:
        """Slices of about `size` bytes, each with the number of its first row."""
        first_row = 0
        is_list = isinstance(self.texts, list)
        for array in text_batches(self.texts, size, first=_FIRST_ROWS, growth=16) if is_list else self._arrays:
            for low, chunk in text_chunks(array, size):
                yield first_row + low, chunk
            first_row += len(array)

    @cached_property
    def _arrays(self) -> list[pa.Array]:
        arrays = list(map(as_text, self.texts.chunks if isinstance(self.texts, pa.ChunkedArray) else [self.texts]))
        if len(arrays) > 1 and self.size < len(arrays) * CHUNK_BYTES // 8:
            return [pa.concat_arrays([array.cast(pa.large_binary()) for array in arrays])]
        return arrays


class _Task(NamedTuple):
    first_row: int
    rows: pa.Array
    part: Segments | None = None  # of the one long row in `rows`
    starts_row: bool = True
    ends_row: bool = True


class _Columns(NamedTuple):
    """Rows of ids and, for spans, of their starts, ends and words."""

    offsets: Int64s
    columns: list[Int32s]


_EncodeTask = Callable[[_Task, Segments, Int32s], _Columns]
"""Encodes a task's text. The third argument is room for the columns."""


def _chunk_bytes(size: int, threads: int) -> int:
    """Large chunks keep Python's share small, and many keep all threads busy to the end."""
    share = size if threads == 1 else size // (_CHUNKS_PER_THREAD * threads)
    return min(max(share, CHUNK_BYTES // 4), LARGE_CHUNK_BYTES if size > LARGE_INPUT_BYTES else 4 * CHUNK_BYTES)


def _tasks(encoder: Encoder, rows: TextInput, chunk_bytes: int, may_cut: bool) -> Iterator[_Task]:
    for first_row, chunk in rows.chunks(chunk_bytes):
        if may_cut and len(chunk) == 1 and byte_size(chunk) > 4 * CHUNK_BYTES and not chunk.null_count:
            yield from _parts(encoder, first_row, chunk)
        else:
            yield _Task(first_row, chunk)


def _parts(encoder: Encoder, first_row: int, row: pa.Array) -> Iterator[_Task]:
    """Cut a long document where that changes no word, so that threads can share it."""
    try:
        text, offsets = text_buffers(row)
    except RowError as error:
        raise error.located(first_row) from None
    begin, size, spec = 0, int(offsets[1]), encoder.spec
    while begin < size:
        cut = safe_cut(spec.normalizers, spec.pre_tokenizers, text[:size].data, begin + CHUNK_BYTES)
        end, resume = cut or (size, size)
        part = Segments(text[begin : end + PADDING], np.array([0, end - begin]))
        yield _Task(first_row, row, part, starts_row=begin == 0, ends_row=cut is None)
        begin = resume


class _Result:
    """Columns that chunks are added to in order. Their places are settled first, so that any thread can copy them."""

    def __init__(self, rows: TextInput, width: int) -> None:
        self._width, self._reserve = width, min(rows.size + 4 * len(rows), _MOST_RESERVED)
        self._blocks: list[list[Int32s]] = []  # nearly always just one
        self._used: list[int] = []
        self.offsets, self._count = np.zeros(len(rows) + 1, np.int64), 0
        self.valid: Any = None

    def place(self, task: _Task, encoded: _Columns) -> list[Int32s]:
        """Return where the task's columns belong."""
        low, high, length = task.first_row, task.first_row + len(task.rows), len(encoded.columns[0])
        np.add(encoded.offsets[1:], self._count, out=self.offsets[low + 1 : high + 1])
        if task.rows.null_count:
            self.valid = np.ones(len(self.offsets) - 1, bool) if self.valid is None else self.valid
            self.valid[low:high] = valid_rows(task.rows)
        if not self._blocks or self._used[-1] + length > len(self._blocks[-1][0]):
            # Memory that is reserved and never written costs nothing.
            self._blocks.append([np.empty(max(self._reserve, length), np.int32) for _ in range(self._width)])
            self._used.append(0)
        self._count += length
        self._used[-1] += length
        return [column[self._used[-1] - length : self._used[-1]] for column in self._blocks[-1]]

    def finished(self) -> _Columns:
        for block, used in zip(self._blocks, self._used, strict=True):
            for column in block:
                column.resize(used, refcheck=False)  # Gives the reserved addresses back.
        if len(self._blocks) == 1:
            return _Columns(self.offsets, self._blocks[0])
        empty = [np.zeros(0, np.int32)] * self._width
        return _Columns(self.offsets, list(map(np.concatenate, zip(empty, *self._blocks, strict=True))))


def _encode_chunks(
    encoder: Encoder, rows: TextInput, encode: _EncodeTask, *, width: int, threads: int, may_cut: bool
) -> tuple[_Columns, Any]:
    """Return all the rows' columns, and which rows are not null."""
    chunk_bytes = _chunk_bytes(rows.size, threads)
    # A thread writes to room that has been used before, and so is in the cache and needs no fresh pages.
    rooms = Pool(lambda: np.empty((width, min(rows.size, 2 * chunk_bytes)), np.int32))

    def run(task: _Task) -> tuple[_Task, _Columns, Int32s]:
        room = rooms.take()
        try:
            return task, encode(task, task.part or Segments(*text_buffers(task.rows)), room), room
        except RowError as error:
            raise error.located(task.first_row) from None

    def copy(placed: tuple[list[Int32s], _Columns, Int32s]) -> None:
        places, encoded, room = placed
        for place, column in zip(places, encoded.columns, strict=True):
            place[:] = column
        rooms.idle.append(room)

    tasks = _tasks(encoder, rows, chunk_bytes, may_cut)
    first = list(islice(tasks, 2))
    if len(first) == 1:
        _, (offsets, columns), _ = run(first[0])
        return _Columns(offsets, [column.copy() for column in columns]), valid_rows(first[0].rows)
    result, threads = _Result(rows, width), threads if rows.size > CHUNK_BYTES // 2 else 1
    done = ordered_map(run, chain(first, tasks), threads)
    placed = ((result.place(task, encoded), encoded, room) for task, encoded, room in done)
    # Fresh pages cost a third as much as encoding, which is more than the calling thread could keep up with.
    for _ in ordered_map(copy, placed, (threads + 1) // 2):
        pass
    return result.finished(), result.valid


def encode_rows(
    encoder: Encoder,
    rows: TextInput,
    options: EncodeOptions,
    first_row: int,
    threads: int,
    add_special_tokens: bool | None,
) -> tuple[IdRows, Any]:
    """Return the rows' ids, and which rows are not null. With `add_special_tokens=None` no template is applied.

    A RowError counts within `rows`; `first_row` is for the samplers' seeds.
    """
    frame, adds = encoder.pipeline.frame, bool(add_special_tokens)

    def encode(task: _Task, text: Segments, room: Int32s) -> _Columns:
        framed = bool(frame) and not task.rows.null_count  # or else the template is left to `finish`
        is_whole = task.starts_row and task.ends_row
        encoded = encoder.encode_text(
            text, options, first_row + task.first_row, framed=framed and adds and is_whole, room=room
        )
        if frame and adds and not is_whole:
            before, after = (
                frame.before[: len(frame.before) * task.starts_row],
                frame.after[: len(frame.after) * task.ends_row],
            )
            ids = np.concatenate([before, encoded.ids, after])
            return _Columns(np.array([0, len(ids)]), [ids])
        if add_special_tokens is not None and not framed:
            encoded = encoder.finish([encoded], adds, valid_rows(task.rows))
        return _Columns(encoded.offsets, [encoded.ids])

    # Added tokens could span a cut, and a sampler counts the words of a row.
    may_cut = bool(frame) and not (options.sampler or options.parse_special or encoder.has_plain_added_tokens)
    (offsets, (ids,)), valid = _encode_chunks(encoder, rows, encode, width=1, threads=threads, may_cut=may_cut)
    return IdRows(ids, offsets), valid


def locate_rows(
    encoder: Encoder, rows: TextInput, options: EncodeOptions, threads: int, *, framed: bool = False
) -> tuple[LocatedRows, Any]:
    """Return the rows' ids with their spans in characters and their words, and which rows are not null."""

    def locate(task: _Task, text: Segments, room: Int32s) -> _Columns:
        ids, offsets, starts, ends, words = encoder.locate(
            text, options, task.first_row, characters=True, framed=framed, room=room
        )
        return _Columns(offsets, [ids, starts, ends, words])

    (offsets, (ids, *others)), valid = _encode_chunks(encoder, rows, locate, width=4, threads=threads, may_cut=False)
    return LocatedRows(ids, offsets, *others), valid
