"""Tokenizing as a job."""

import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count, islice
from secrets import randbits
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._arrow.buffers import LARGE_CHUNK_BYTES
from ..._arrow.id_rows import IdRows
from ..._chat.batch import uses_clock
from ..._dataset.dataset import TOKEN_DATASET, TOKENIZER, TokenDataset
from ..._dataset.fim_rows import in_rows
from ..._dataset.keys import hashes_of, keys_of, seed_for
from ..._dataset.layout import PAIR_COLUMNS
from ..._dataset.packing import RowBlock, packed
from ..._errors import RowError, TokenizerError, warn
from ..._runner.corpus_job import CorpusJob, CorpusTask, plan_tasks
from ..._runner.folder import JobFolder
from ..._runner.identity import derived, described, fingerprint
from ..._runner.job import NewShard, TaskOutput
from ..._runner.manifest import Manifest, Receipt
from ..._runner.runner import Runner
from ..._sources.corpus import Corpus
from ..._sources.parts import Chunk, Part
from ..._storage.locations import Location
from ..._threads import unordered_map
from ..._tokenizer import Tokenizer, tokenizer_bytes
from .encoding import ChunkEncoder
from .kept_columns import kept_schema
from .options import TokenizeOptions
from .survey import Shapes, Survey, column_types, is_settled, numbered, require_foreseen, shapes_found

TOTALS = ("rows", "tokens", "documents", "skipped", "text_bytes", "truncated", "untrained", "without_reasoning")
_READ_AHEAD_BYTES = 1 << 30
_LLMC_STEP_BYTES = 4 << 20  # of text, which give more tokens than llm.c's usual step


class _PartChunk(NamedTuple):
    part: Part
    chunk: Chunk


@dataclass(frozen=True)
class Tokenizing(CorpusJob):
    kind, label = TOKEN_DATASET, "Tokenizing"
    figures = (*TOTALS, "cut_to_nothing", "input_rows", "input_chunks")
    tokenizer: Tokenizer
    options: TokenizeOptions
    kept: pa.Schema = derived(pa.schema([]))
    surveyed_rows: dict[int, int] | None = derived()  # by task
    may_guess: bool = derived(False)  # the types in JSON Lines. Then the caller must expect WrongGuess (survey.py).
    guess: Shapes | None = derived()
    columns: str = derived("")  # the fingerprint of `kept`
    not_carried: Collection[str] = derived(())

    def settled(self, folder: JobFolder) -> "Tokenizing":
        """Draw a seed and read the clock, where the job needs them. If it is in the folder, it has done so before."""
        options, seed = self.options, folder.option("seed")
        if options.sampling is not None and options.seed is None:
            options = replace(options, seed=seed if isinstance(seed, int) else randbits(53))
        if options.conversations and uses_clock(self.tokenizer):
            options = replace(options, now=folder.option("now") or datetime.now().isoformat(timespec="seconds"))
        return replace(self, options=options)

    @property
    def _least_bytes(self) -> int:
        """In a shard. A shorter one joins its neighbour, since llm.c aborts on one that does not hold a step."""
        return min(self.options.shard_size // 2, _LLMC_STEP_BYTES) if self.options.format == "llmc" else 0

    def tasks(self) -> Iterator[CorpusTask]:
        return numbered(plan_tasks(self.inputs, self.options.shard_size, self._least_bytes), self.surveyed_rows or {})

    def prepared(self, runner: Runner, folder: Location | None) -> "Tokenizing":
        """Read the files that do not state what the job must know."""
        corpus = self.inputs
        files = replace(corpus, pieces=[piece for piece in corpus.pieces if isinstance(piece, Part)])
        survey = Survey(self._carrying.request, self.options.is_random, list(replace(self, inputs=files).tasks()))
        can_start_again = self.may_guess and len(files.pieces) == len(corpus.pieces)  # A stream comes only once.
        if folder and can_start_again and survey.tasks() and not survey.rows_needed:
            guess = shapes_found(runner.run(replace(survey, first_rows_only=True)).results, self._left_out)
            if all(map(is_settled, guess.values())):
                with suppress(TokenizerError):  # A column that is missed may come later.
                    job = replace(self._with_columns(guess), guess=guess)
                    if all(map(job.can_keep, JobFolder(folder, self.kind).receipts())):  # Or it has proved wrong.
                        return job
        found = runner.run(survey).results if survey.tasks() else []
        rows = {surveyed.task: surveyed.rows for surveyed in found}
        return replace(self._with_columns(shapes_found(found, self._left_out)), surveyed_rows=rows)

    @property
    def _carrying(self) -> Corpus:
        return replace(self.inputs, request=replace(self.inputs.request, others=self.options.keep, needed=()))

    @property
    def _left_out(self) -> set[str]:
        """The columns that are read only to be tokenized."""
        tokenized = {*(piece.options.column for piece in self.inputs.inputs), *self.options.more_inputs}
        return tokenized - set(self.options.keep or ())

    def _with_columns(self, shapes: Shapes) -> "Tokenizing":
        options, corpus = self.options, self.inputs
        types, as_json = column_types(shapes, options.format)
        kept = kept_schema(self._carrying, types, options.format, self._left_out)
        if options.keep is None and options.labels and "labels" in kept.names:
            warn("The input's own column 'labels' is left out, since the labels to train on take that name.")
            kept = kept.remove(kept.get_field_index("labels"))
        if taken := [name for name in options.schema.names if name in kept.names]:
            raise TokenizerError(f"The input already has a column {taken[0]!r}. Name the others to carry with keep=.")

        columns = fingerprint([as_json, [(field.name, str(field.type)) for field in kept]])
        inputs = replace(corpus, request=replace(corpus.request, as_json=as_json))
        return replace(self, inputs=inputs, kept=kept, columns=columns, not_carried=self._left_out)

    def can_keep(self, receipt: Receipt) -> bool:
        return receipt.get("columns", self.columns) == self.columns

    def run(self, task: CorpusTask, out: TaskOutput) -> int | None:
        """A task is one shard, unless it is a large file that can be read only from its start."""
        size, chunks = self.options.shard_size, self._chunks(task)
        several = task.size > 1.5 * size
        for _, chunk in islice(chunks, sum(receipt["input_chunks"] for receipt in task.finished)):
            out.monitor.did(chunk.work)
        # For threads to write several shards at once, each shard's text is read into memory.
        writers = max(min(out.threads, _READ_AHEAD_BYTES // size), 1) if several else 1
        first_row = task.first_row + sum(receipt["input_rows"] for receipt in task.finished)
        cutter = _Cutter(chunks, first_row, size if several else math.inf, self._least_bytes)

        def shards() -> Iterator[tuple[int, int, Iterable[_PartChunk]]]:
            for number in count(len(task.finished)):
                yield (
                    number,
                    cutter.row,
                    cutter.shard(number) if writers == 1 else _drained(deque(cutter.shard(number))),
                )
                if cutter.last is not None:
                    return

        def write(planned: tuple[int, int, Iterable[_PartChunk]]) -> None:
            number, first_row, own = planned
            with out.shard(number if several else None) as shard:
                blocks = self._encoded(own, shard, first_row, 1 if several else out.threads, out)
                blocks = self._packed(blocks) if self.options.pack else blocks
                TokenDataset.write(shard, self.options, blocks, self.kept)
                shard.last, shard.figures["columns"] = cutter.last == number, self.columns
            if writers > 1:  # The pool would keep several times the text that one thread reads for the others.
                pa.default_memory_pool().release_unused()

        unordered_map(write, shards(), writers, out.monitor.stop)
        return None

    def _packed(self, blocks: Iterable[RowBlock]) -> Iterator[RowBlock]:
        options = self.options

        def with_whole_middles(block: RowBlock) -> RowBlock:
            assert options.fim and options.pack and block.origins is not None
            seeds = keys_of(block.origins["hash"], seed_for(options.seed or 0, "fim"))
            return block._replace(pieces=in_rows(block.pieces, options.fim.markers, options.eos, options.pack, seeds))

        blocks = map(with_whole_middles, blocks) if options.fim else blocks
        return packed(blocks, options, whole=options.labels or options.fim is not None)

    def _chunks(self, task: CorpusTask) -> Iterator[_PartChunk]:
        """Python's time goes by the chunk, and caps the useful threads. So a large corpus has large chunks."""
        request, wanted = self.inputs.request, min(self.options.shard_size // 8, LARGE_CHUNK_BYTES)
        request = replace(request, chunk_bytes=max(request.chunk_bytes, wanted))
        return (_PartChunk(part, chunk) for part in task.parts for chunk in part.chunks(request))

    def _encoded(
        self, chunks: Iterable[_PartChunk], shard: NewShard, first_row: int, threads: int, out: TaskOutput
    ) -> Iterator[RowBlock]:
        encoder = ChunkEncoder(self.tokenizer, self.options, self.kept, shard, first_row, threads)
        bad_rows, inputs = [], shard.figures.setdefault("inputs", [])
        for part, chunk in chunks:
            rows = chunk.load()
            if self.guess is not None and not part.typed:
                require_foreseen(rows, self.guess, self.not_carried)
            yield encoder.encode(rows)
            bad_rows += rows.bad
            for name in rows.names or [rows.name]:
                if not inputs or (inputs[-1]["source"], inputs[-1]["name"]) != (part.origin, name):
                    inputs.append({"source": part.origin, "name": name, "rows": 0})
                inputs[-1]["rows"] += 1 if rows.names else len(rows.text)
            shard.add(input_chunks=1)
            out.monitor.did(chunk.work)
        shard.figures["bad_rows"] = [bad._asdict() for bad in sorted(bad_rows)]

    def totals(self, receipts: list[Receipt]) -> dict[str, Any]:
        totals = super().totals(receipts)
        if not any(receipt["files"] for receipt in receipts):
            for bad in (bad for receipt in receipts for bad in receipt["bad_rows"]):
                raise TokenizerError(f"No row is left. {RowError(bad['row'], bad['problem'], bad['file'])}")
            if self.options.limit and (skipped := totals["skipped"]):
                option = self.options.limit.option
                raise TokenizerError(f"No row is left: all {skipped:,} are null, bad or too long. Raise {option}.")
            names = ", ".join(file.name for file in self.inputs.files[:3]) or "the source"
            raise TokenizerError(f"The corpus is empty: there is no text in {names}. Check the source and its column.")
        return totals

    def sidecars(self) -> dict[str, bytes]:
        return {TOKENIZER: tokenizer_bytes(self.tokenizer)}

    def made(self, folder: Location, manifest: Manifest, runner: Runner) -> bool:
        """Tokenize again without writing, and compare the documents."""
        stored, ours = TokenDataset.open(folder), described(self.options)
        recorded, sizes = stored.manifest["options"], [file.size for file in self.inputs.files]
        if any(recorded[name] != ours[name] for name in ("format", "dtype", "pack", "counts_only", "keep", "pairs")):
            return False
        if [file["bytes"] for file in manifest["inputs"]["files"] if file["name"]] != sizes:
            return False
        # The oldest conversations have no `labels`, and masks by other rules.
        with_labels = manifest["version"] > 1 or "chat_rules" in recorded or "prompt" in recorded
        options = replace(self.options, pack=None, keep=())
        again = _Summing(self.inputs, self.tokenizer, options, with_labels=with_labels)
        names = ["token_count"] if options.counts_only else PAIR_COLUMNS if options.pairs else ["input_ids"]
        blocks = (block for shard in stored.shards for name in names for block in stored.read(shard, name))
        return sum(again.sum_of(block.pieces) for block in blocks) == sum(runner.run(again).results)


@dataclass(frozen=True)
class _Summing(Tokenizing):
    """Adds up a hash of each document, so that the sum does not depend on shards or on packing."""

    label = "Comparing"
    with_labels: bool = True

    def run(self, task: CorpusTask, out: TaskOutput) -> int:
        shard, total = NewShard("", dict.fromkeys(self.figures, 0)), 0
        for block in self._encoded(self._chunks(task), shard, task.first_row, 1, out):
            columns = [block.pieces, *block.answers]
            if self.options.counts_only:
                counts = block.pieces.lengths[slice(None) if block.valid is None else block.valid]
                columns = [IdRows(counts.astype(np.int32), np.arange(len(counts) + 1))]
            total += sum(map(self.sum_of, columns))
        return total

    def sum_of(self, rows: IdRows) -> int:
        if self.with_labels and self.options.labels and rows.mask is not None:
            rows = rows._replace(ids=np.where(rows.mask, rows.ids, ~rows.ids))
        return sum(hashes_of(rows, rows.lengths, 0)[rows.lengths > 0].tolist())


class _Cutter:
    """Cuts a task's chunks into shards of about `size` bytes. A rest of under `least` joins the shard before it."""

    def __init__(self, chunks: Iterator[_PartChunk], first_row: int, size: float, least: int) -> None:
        self._chunks, self.row, self._size, self._least = chunks, first_row, size, max(least, 1)
        self._ahead: deque[_PartChunk] = deque()
        self.last: int | None = None  # the number of the last shard, once it is cut

    def shard(self, number: int) -> Iterator[_PartChunk]:
        filled = 0
        while (has_enough := self._read_ahead()) or self._ahead:
            chunk = self._ahead[0].chunk
            if filled and filled + chunk.size / 2 > self._size and has_enough:
                return
            filled, self.row = filled + chunk.size, self.row + chunk.rows
            yield self._ahead.popleft()
        self.last = number

    def _read_ahead(self) -> bool:
        """Return whether enough is left for another shard."""
        while sum(each.chunk.size for each in self._ahead) < self._least:
            if (following := next(self._chunks, None)) is None:
                return False
            self._ahead.append(following)
        return True


def _drained(chunks: deque[_PartChunk]) -> Iterator[_PartChunk]:
    """Let go of each chunk as it is used."""
    while chunks:
        yield chunks.popleft()
