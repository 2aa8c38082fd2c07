"""Many rows on many threads, into one Arrow array."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._arrow.buffers import CHUNK_BYTES, as_text, id_lists, text_array, text_buffers, text_chunks, valid_rows
from .._arrow.id_rows import IdRows
from .._errors import RowError, TokenizerError
from .._kernels.jit import Int32s
from .._kernels.utf8 import PADDING
from .._text.cuts import safe_cut
from .._text.segments import Segments
from .._text.word_table import grown
from .._threads import ordered_map
from .encoder import EncodeOptions, Encoder
from .located import LocatedRows

_FIRST_ROWS, _MOST_RESERVED = 64, 1 << 30


class _Task(NamedTuple):
    first_row: int
    rows: pa.Array
    part: Segments | None = None  # of the one long row in `rows`
    ends_row: bool = True


class TextInput:
    """Arrow text, anything that exports it, or Python strings."""

    def __init__(self, texts: Any) -> None:
        if isinstance(texts, pa.Table | pa.RecordBatch | dict) or getattr(texts, "columns", None) is not None:
            raise TokenizerError("Expected one column of texts, not a table. Pick the column, as in table['text'].")
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise TokenizerError(f"Expected a list or an Arrow array of texts, not {type(texts).__name__}.")
        if not isinstance(texts, pa.Array | pa.ChunkedArray) and hasattr(texts, "__arrow_c_stream__"):
            texts = pa.chunked_array(texts)
        self._texts = texts if isinstance(texts, pa.Array | pa.ChunkedArray | list) else list(texts)

    def __len__(self) -> int:
        return len(self._texts)

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        if not isinstance(self._texts, list):
            return self._texts.nbytes
        sample = self._texts[:: len(self) // 256 + 1]
        return 2 * len(self) * sum(len(text) + 1 for text in sample if isinstance(text, str)) // max(len(sample), 1)

    def chunks(self) -> Iterator[tuple[int, pa.Array]]:
        first_row = 0
        for array in self._converted() if isinstance(self._texts, list) else self._arrays():
            yield from ((first_row + low, chunk) for low, chunk in text_chunks(array))
            first_row += len(array)

    def _arrays(self) -> list[pa.Array]:
        arrays = list(map(as_text, self._texts.chunks if isinstance(self._texts, pa.ChunkedArray) else [self._texts]))
        if len(arrays) > 1 and self.size < len(arrays) * CHUNK_BYTES // 8:
            return [pa.concat_arrays([array.cast(pa.large_binary()) for array in arrays])]
        return arrays

    def _converted(self) -> Iterator[pa.Array]:
        """A chunk at a time, so that converting overlaps with encoding."""
        texts, done, count = iter(self._texts), 0, _FIRST_ROWS
        while some := list(islice(texts, count)):
            try:
                array = text_array(some)
            except RowError as error:
                raise error.located(done) from None
            yield array
            done, count = done + count, min(16 * count, count * CHUNK_BYTES // array.nbytes + 1)


def _tasks(encoder: Encoder, rows: TextInput, options: EncodeOptions) -> Iterator[_Task]:
    # Added tokens could span a cut, and a sampler counts the words of a row.
    may_cut = not (options.sampler or options.parse_special or encoder.has_plain_added_tokens)
    for first_row, chunk in rows.chunks():
        if may_cut and len(chunk) == 1 and chunk.nbytes > 4 * CHUNK_BYTES:
            try:
                text, offsets = text_buffers(chunk)
            except RowError as error:
                raise error.located(first_row) from None
            begin, size, spec = 0, int(offsets[1]), encoder.spec
            while begin < size:
                cut = safe_cut(spec.normalizers, spec.pre_tokenizers, text[:size].data, begin + CHUNK_BYTES)
                end, resume = cut or (size, size)
                part = Segments(text[begin : end + PADDING], np.array([0, end - begin]))
                yield _Task(first_row, chunk, part, ends_row=cut is None)
                begin = resume
            if size:
                continue
        yield _Task(first_row, chunk)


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

    def finish(encoded: IdRows, array: pa.Array) -> IdRows:
        if add_special_tokens is None:
            return encoded
        return encoder.finish([encoded], add_special_tokens, valid_rows(array))

    def run(task: _Task) -> tuple[_Task, IdRows]:
        try:
            text = task.part or Segments(*text_buffers(task.rows))
            encoded = encoder.encode_text(text, options, first_row + task.first_row)
        except RowError as error:
            raise error.located(task.first_row) from None
        return task, encoded if task.part else finish(encoded, task.rows)

    tasks = _tasks(encoder, rows, options)
    first = list(islice(tasks, 1))
    if first and len(first[0].rows) == len(rows) and not first[0].part:  # One chunk needs no threads and no copy.
        return run(first[0])[1], valid_rows(first[0].rows)
    # Memory that is reserved and never written costs nothing.
    ids, offsets = np.empty(min(rows.size, _MOST_RESERVED), np.int32), np.zeros(len(rows) + 1, np.int64)
    count, valid, parts = 0, None, list[Int32s]()
    for task, encoded in ordered_map(run, chain(first, tasks), threads if rows.size > CHUNK_BYTES else 1):
        if task.part:
            parts.append(encoded.ids)
            if not task.ends_row:
                continue
            encoded = finish(IdRows(np.concatenate(parts), np.array([0, sum(map(len, parts))])), task.rows)
            parts.clear()
        low, high = task.first_row, task.first_row + len(task.rows)
        ids = grown(ids, count, count + len(encoded.ids))
        ids[count : count + len(encoded.ids)] = encoded.ids
        np.add(encoded.offsets, count, out=offsets[low : high + 1])
        count += len(encoded.ids)
        if task.rows.null_count:
            valid = np.ones(len(rows), bool) if valid is None else valid
            valid[low:high] = valid_rows(task.rows)
    if ids.flags.owndata:
        ids.resize(count, refcheck=False)  # Gives the reserved addresses back.
    return IdRows(ids[:count], offsets), valid


def encode_texts(
    encoder: Encoder, texts: Any, pair: Any, options: EncodeOptions, first_row: int, threads: int
) -> tuple[list[IdRows], Any]:
    """Encode the first texts and, if there are any, the second ones, without the template."""
    columns = [TextInput(texts)] if pair is None else [TextInput(texts), TextInput(pair)]
    if any(len(first) != len(second) for first, second in pairwise(columns)):
        raise TokenizerError(f"There are {len(columns[0])} texts but {len(columns[1])} in pair=. Give one for each.")
    results = [
        encode_rows(encoder, rows, each, first_row, threads, None)
        for rows, each in zip(columns, (options, for_second_text(options)), strict=False)
    ]
    masks = [valid for _, valid in results if valid is not None]
    return [encoded for encoded, _ in results], np.logical_and.reduce(masks) if masks else None


def locate_rows(encoder: Encoder, rows: TextInput, options: EncodeOptions, threads: int) -> tuple[LocatedRows, Any]:
    """Return the rows' ids with their spans in characters and their words, and which rows are not null."""

    def locate(chunk: tuple[int, pa.Array]) -> tuple[LocatedRows, Any]:
        first_row, array = chunk
        try:
            located = encoder.locate(Segments(*text_buffers(array)), options, first_row, characters=True)
        except RowError as error:
            raise error.located(first_row) from None
        return located, np.ones(len(array), bool) if (valid := valid_rows(array)) is None else valid

    chunks = chain(rows.chunks(), [(0, text_array([]))])
    parts, masks = zip(*ordered_map(locate, chunks, threads), strict=True)
    ids, _, starts, ends, words = map(np.concatenate, zip(*parts, strict=True))
    offsets = np.append(0, np.cumsum(np.concatenate([np.diff(part.offsets) for part in parts])))
    valid = np.concatenate(masks)
    return LocatedRows(ids, offsets, starts, ends, words), None if valid.all() else valid


def for_second_text(options: EncodeOptions) -> EncodeOptions:
    return options._replace(seed=~options.seed)


def id_array(
    encoder: Encoder,
    texts: Any,
    pair: Any,
    add_special_tokens: bool,
    options: EncodeOptions,
    first_row: int,
    threads: int,
) -> pa.LargeListArray:
    try:
        if pair is None:
            encoded, valid = encode_rows(
                encoder, TextInput(texts), options, first_row, threads, bool(add_special_tokens)
            )
        else:
            both, valid = encode_texts(encoder, texts, pair, options, first_row, threads)
            encoded = encoder.finish(both, add_special_tokens, valid)
    except RowError as error:
        raise error.located(first_row) from None
    # Arrow would keep the spare room of a single chunk's ids alive.
    ids = encoded.ids if encoded.ids.nbytes > 8 * CHUNK_BYTES else encoded.ids.copy()
    return id_lists(ids, encoded.offsets, valid)
