"""Tokenize some parts of a source into shards: the task that threads and a cluster's workers both run."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
import pyarrow as pa

from ..._arrow.buffers import id_lists, is_text, number_array, text_buffers, valid_rows
from ..._arrow.id_rows import IdRows
from ..._arrow.parts import BadRow, Chunk, Rows, text_bytes
from ..._arrow.reading import Reading
from ..._arrow.sinks import SUFFIXES, TABLE_FORMATS, write_binary, write_table
from ..._encoding import batch
from ..._errors import RowError, TokenizerError
from ..._storage.locations import Location
from ..._storage.store import draft
from ..._tokenizer import Tokenizer, encoder_of
from ..runner.folder import Receipt, commit, is_intact, scratch_of
from ..runner.sharing import TaskMonitor, unordered_map
from ..runner.tasks import Task
from .layout import Layout
from .packing import only, packed, with_eos

_READ_AHEAD_BYTES = 1 << 30
_FIGURES = ("rows", "tokens", "documents", "skipped", "text_bytes", "input_rows", "input_chunks")


@dataclass
class _Shard:
    name: str
    first_row: int
    chunks: Iterable[Chunk]
    last: bool = False  # of its task
    figures: dict[str, int] = field(default_factory=dict)
    bad_rows: list[BadRow] = field(default_factory=list)

    def add(self, **figures: int) -> None:
        self.figures = {name: self.figures.get(name, 0) + int(figures.get(name, 0)) for name in _FIGURES}


@dataclass(frozen=True)
class Tokenizing:
    tokenizer: Tokenizer
    reading: Reading
    layout: Layout
    kept: pa.Schema
    shard_size: int
    folder: Location

    def __call__(self, task: Task, threads: int, watch: TaskMonitor) -> list[Receipt]:
        """A task is one shard, unless it is a large file that can be read only from its start."""
        several = task.size > 1.5 * self.shard_size
        name = f"part-{task.number:06d}"
        finished: list[Receipt] = []
        for receipt in task.finished:
            if receipt["name"] != _numbered(name, len(finished), several) or not is_intact(self.folder, receipt):
                break
            finished.append(receipt)
        reused = [receipt | {"resumed": True} for receipt in finished]
        if finished and (not several or finished[-1]["last"]):
            watch.did(task.size)
            return reused
        chunks = (chunk for part in task.parts for chunk in part.chunks(self.reading))
        for chunk in islice(chunks, sum(receipt["input_chunks"] for receipt in finished)):
            watch.did(chunk.work)
        within = 1 if several else threads  # They share a long document.
        # For threads to write several shards at once, each shard's text is read into memory.
        threads = max(min(threads, _READ_AHEAD_BYTES // self.shard_size), 1) if several else 1
        first_row = task.first_row + sum(receipt["input_rows"] for receipt in finished)
        cutter = _Cutter(chunks, first_row, self.shard_size if several else math.inf)
        origin = {"task": task.number, "input": task.digest()}

        def shards() -> Iterator[_Shard]:
            for number in count(len(finished)):
                shard = _Shard(_numbered(name, number, several), cutter.row, ())
                shard.chunks = cutter.shard(shard) if threads == 1 else _drained(list(cutter.shard(shard)))
                yield shard
                if shard.last:
                    return

        return reused + unordered_map(partial(self._write, origin, within, watch), shards(), threads, watch)

    def _write(self, origin: dict[str, Any], threads: int, watch: TaskMonitor, shard: _Shard) -> Receipt:
        layout = self.layout
        shard.add()
        with ExitStack() as stack:
            drafts = {
                shard.name + suffix: stack.enter_context(draft(scratch_of(self.folder)))
                for suffix in SUFFIXES[layout.format]
            }
            paths, encoded = list(drafts.values()), self._encoded(shard, threads, watch)
            if layout.format not in TABLE_FORMATS:
                write_binary(paths, layout.format, layout.dtype, self._flat(shard, encoded))
            else:
                schema = layout.schema(self.kept)
                columns = self._packed(encoded) if layout.pack else self._rows(encoded)
                write_table(paths[0], layout.format, schema, self._batches(shard, schema, columns), layout.id_columns)
            pa.default_memory_pool().release_unused()  # It would keep several times what the readers ever hold.
            empty = not shard.figures["rows" if layout.format in TABLE_FORMATS else "tokens"]
            receipt = {"name": shard.name} | shard.figures | origin
            receipt |= {"last": shard.last, "bad_rows": [bad._asdict() for bad in sorted(shard.bad_rows)]}
            return commit(self.folder, receipt, {} if empty else drafts, watch)

    def _encoded(self, shard: _Shard, threads: int, watch: TaskMonitor) -> Iterator[tuple[Rows, IdRows, Any]]:
        """Yield each chunk's rows, their ids, and which rows are not null."""
        layout = self.layout
        for chunk in shard.chunks:
            rows = chunk.load()
            first_row = shard.first_row + shard.figures["input_rows"]
            rows.attempt(_require_utf8_in_others, self.reading)
            documents = rows.attempt(partial(self._encode, first_row, threads), self.reading)
            valid = valid_rows(rows.text)
            valid = np.ones(len(rows.text), bool) if valid is None else valid
            ending = valid
            if layout.format == "megatron":
                ending = np.diff(documents.offsets) > layout.template_tokens
                documents = only(documents, ending)
            if layout.eos is not None:
                documents = with_eos(documents, layout.eos, ending)
            nulls = rows.text.null_count - len(rows.refused)
            shard.add(tokens=len(documents.ids), documents=valid.sum(), text_bytes=text_bytes(rows.text))
            shard.add(skipped=len(rows.bad) + (0 if layout.keeps_nulls else nulls))
            shard.add(input_rows=chunk.rows, input_chunks=1)
            shard.bad_rows += rows.bad
            yield rows, documents, valid
            watch.did(chunk.work)

    def _encode(self, first_row: int, threads: int, rows: Rows) -> IdRows:
        layout, text = self.layout, rows.text
        if layout.conversations:
            from ..._chat.batch import encode_conversations

            column = [row and json.loads(row) for row in text.to_pylist()] if is_text(text.type) else text
            options: dict[str, Any] = {"sampling": layout.sampling, "seed": layout.seed, "first_row": first_row}
            options |= {"variables": layout.variables, "mask": not layout.counts_only}
            ids, offsets, _, mask = encode_conversations(self.tokenizer, column, **options)
            return IdRows(ids[: offsets[-1]], offsets, mask=None if mask is None else mask[: offsets[-1]])
        encoder = encoder_of(self.tokenizer)
        how = encoder.options(layout.parse_special, layout.sampling, layout.seed)
        encoded, _ = batch.encode_rows(
            encoder, batch.TextInput(text), how, first_row, threads, layout.add_special_tokens
        )
        return IdRows(encoded.ids, encoded.offsets)

    def _flat(self, shard: _Shard, encoded: Iterable[tuple[Rows, IdRows, Any]]) -> Iterator[IdRows]:
        for _, documents, valid in encoded:
            shard.add(rows=valid.sum())
            yield documents._replace(offsets=documents.offsets[np.append(True, valid)])

    def _lists(self, documents: IdRows, valid: Any = None) -> list[pa.Array]:
        ids, offsets, _, mask = documents
        if self.layout.counts_only:
            return [number_array(np.diff(offsets), valid)]
        lists = [ids.astype(self.layout.dtype, copy=False), *([] if mask is None else [mask])]
        return [id_lists(values, offsets, valid) for values in lists]

    def _packed(self, encoded: Iterable[tuple[Rows, IdRows, Any]]) -> Iterator[list[pa.Array]]:
        for rows, starts, offsets in packed((documents for _, documents, _ in encoded), self.layout.pack or 0):
            yield [*self._lists(rows), id_lists(starts, offsets)]

    def _rows(self, encoded: Iterable[tuple[Rows, IdRows, Any]]) -> Iterator[list[pa.Array]]:
        for rows, documents, valid in encoded:
            columns = [_conformed(rows, column) for column in self.kept]
            columns += self._lists(documents, None if valid.all() else valid)
            if rows.refused:
                good = number_array(np.delete(np.arange(len(valid)), rows.refused))
                columns = [column.take(good) for column in columns]
            yield columns

    def _batches(self, shard: _Shard, schema: pa.Schema, columns: Iterable[list[pa.Array]]) -> Iterator[Any]:
        for some in columns:
            if len(some[0]):
                shard.add(rows=len(some[0]))
                yield pa.RecordBatch.from_arrays(some, schema=schema)


class _Cutter:
    """Cuts a task's chunks into shards."""

    def __init__(self, chunks: Iterator[Chunk], first_row: int, size: float) -> None:
        self._chunks, self.row, self._size = chunks, first_row, size
        self._next = next(chunks, None)

    def shard(self, shard: _Shard) -> Iterator[Chunk]:
        filled = 0
        while self._next and (not filled or filled + self._next.size / 2 <= self._size):
            filled, self.row = filled + self._next.size, self.row + self._next.rows
            yield self._next
            self._next = next(self._chunks, None)
        shard.last = self._next is None


def _numbered(name: str, number: int, several: bool) -> str:
    return f"{name}-{number:06d}" if several else name


def _drained(chunks: list[Chunk]) -> Iterator[Chunk]:
    chunks.reverse()
    while chunks:
        yield chunks.pop()


def _require_utf8_in_others(rows: Rows) -> None:
    """Readers of the output would refuse the whole file."""
    for name, values in rows.others.items():
        if values.type in (pa.string(), pa.large_string()):
            try:
                text_buffers(values)
            except RowError as error:
                raise RowError(error.row, f"in the column {name!r}, {error.problem}") from None
        elif pa.types.is_nested(values.type) or pa.types.is_dictionary(values.type):
            try:
                pa.concat_arrays([values]).validate(full=True)  # A slice alone would check all that it is cut from.
            except pa.ArrowInvalid as error:
                raise TokenizerError(
                    f"{rows.name or 'The data'}: the column {name!r} is damaged ({error}). Leave it out with keep=."
                ) from None


def _conformed(rows: Rows, column: pa.Field) -> pa.Array:
    """All shards have one schema, also where the inputs differ in their columns."""
    values = rows.others.get(column.name)
    if values is None:
        return pa.nulls(len(rows.text), column.type)
    try:
        return values if values.type == column.type else values.cast(column.type)
    except pa.ArrowException as error:
        raise TokenizerError(
            f"{rows.name}: the column {column.name!r} does not fit {column.type}, its type in the other inputs "
            f"({error}). Leave it out with keep=."
        ) from None
