"""Count the words of text, in memory that follows the number of distinct words. The kernel explains the method."""

import os
import struct
import threading
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from .. import _spec as spec
from .._arrow.buffers import CHUNK_BYTES, as_text, string_array, text_buffers, text_chunks
from .._errors import RowError, TokenizerError
from .._kernels.corpus.sorted_counts import Counts
from .._kernels.jit import Int64s
from .._kernels.text.word_counts import (
    ENTRY,
    SCRATCH,
    Partition,
    Recent,
    add_tray,
    count_tile,
    empty_cache,
    index_partition,
)
from .._kernels.text.word_keys import FLAGS
from .._kernels.workspace import NO_INT64S, Workspace
from .._memory import HUGE_PAGE, zeros
from .program import AGAIN, Program, Step
from .segments import Segments
from .word_finder import word_steps
from .word_order import empty_counts, sorted_groups

CACHE_BITS = 17
OUTBOX_ENTRIES, LEAST_TRAY = 1 << 15, 1 << 12
ARENA_BYTES = 1 << 21
_PARTITION_BITS = range(2, 7)
_LEAST_ROOM = 3 << 20  # in bytes
_MAX_TOTAL = 2.0**62


def _empty_partition() -> Partition:
    return Partition(slots=np.zeros(1, np.uint32))


class SharedCounts:
    """The partitions that some threads count into. A word is counted apart for each group that it occurs in."""

    def __init__(self, threads: int = 1) -> None:
        self.bits = min(max((threads - 1).bit_length(), _PARTITION_BITS[0]), _PARTITION_BITS[-1])
        self.seeds = struct.unpack("qq", os.urandom(16))
        self._partitions = [_empty_partition() for _ in range(1 << self.bits)]
        self._locks = [threading.Lock() for _ in self._partitions]
        self._given = 0.0

    @property
    def nbytes(self) -> int:
        """The slots take up to half as much as the entries."""
        return sum(12 * ENTRY * partition.used + partition.arena_used for partition in self._partitions)

    def expect(self, counts: Int64s) -> None:
        """Refuse given counts before their sum can wrap. No text is long enough for that."""
        with self._locks[0]:
            self._given += float(np.sum(counts, dtype=np.float64))
        if self._given > _MAX_TOTAL:
            raise TokenizerError("The counts add up to more than fits 64 bits. Scale the counts or the weights down.")

    def receive(self, recent: Recent) -> None:
        """Empty a thread's outbox. The partitions that other threads hold come last."""
        busy = [number for number in range(len(self._locks)) if not self._add(recent, number, wait=False)]
        for number in busy:
            self._add(recent, number, wait=True)
        recent.fullest = 0

    def _add(self, recent: Recent, number: int, *, wait: bool) -> bool:
        lock = self._locks[number]
        if not wait and lock.locked():
            return False
        with lock:
            partition = self._partitions[number]
            while not add_tray(partition, recent, number):
                _make_room(partition, int(recent.filled[number]), recent.arena_used)
        return True

    def take(self, threads: int = 1) -> dict[int, Counts]:
        """Hand over each group's words, sorted by their bytes. Threads may go on counting meanwhile."""
        taken = []
        for number, lock in enumerate(self._locks):
            with lock:
                taken.append(self._partitions[number])
                self._partitions[number] = _empty_partition()
        return sorted_groups(taken, threads)


def _make_room(partition: Partition, words: int, size: int) -> None:
    most = partition.used + words
    if 2 * most >= len(partition.slots):
        partition.slots = zeros(2 << most.bit_length(), np.uint32, HUGE_PAGE)
        index_partition(partition)
    partition.entries = _with_room(partition.entries, ENTRY * partition.used, ENTRY * words)
    partition.arena = _with_room(partition.arena, partition.arena_used, size + 32)


def _with_room(array: np.ndarray, used: int, more: int) -> np.ndarray:
    """Fresh pages cost more than counting does, so it grows seldom, and its spare pages are small while it is."""
    if used + more <= len(array):
        return array
    larger = zeros(4 * used + max(more, _LEAST_ROOM // array.itemsize), array.dtype, 4 * HUGE_PAGE)
    larger[:used] = array[:used]
    return larger


class WordCounter:
    """One thread's way into some counts: shared ones, or else its own."""

    def __init__(
        self,
        normalizers: tuple[spec.Normalizer, ...],
        pre_tokenizers: tuple[spec.PreTokenizer, ...],
        marker_steps: Sequence[Step] = (),
        shared: SharedCounts | None = None,
    ) -> None:
        self._steps = {
            "texts": word_steps(normalizers, pre_tokenizers, first=marker_steps),
            "words": word_steps((), ()),
        }
        self._work, self._programs = Workspace(), dict[str, Program]()
        self._shared = shared = shared or SharedCounts()
        tray_size = max(OUTBOX_ENTRIES >> shared.bits, LEAST_TRAY)
        entries = zeros(ENTRY * ((1 << CACHE_BITS) + (tray_size << shared.bits)), np.int64)
        self._recent = Recent(
            seeds=shared.seeds,
            cache=entries[: ENTRY << CACHE_BITS],
            slot_shift=64 - CACHE_BITS,
            outbox=entries[ENTRY << CACHE_BITS :],
            tray_shift=64 - shared.bits,
            tray_size=tray_size,
            filled=np.zeros(1 << shared.bits, np.int64),
            arena=np.empty(ARENA_BYTES, np.uint8),
            scratch=np.empty(SCRATCH, np.int64),
            flags=np.empty(FLAGS, np.uint8),
        )

    def add(self, texts: pa.Array, groups: Int64s = NO_INT64S) -> None:
        """Count the words of each row. After a RowError, some of the rows before the bad one have been counted."""
        self._count("texts", texts, groups, NO_INT64S)

    def add_counts(self, words: pa.Array, counts: Int64s, groups: Int64s = NO_INT64S) -> None:
        """Add words as they are. Counts are not negative. An empty word is no word, nor is one with the count 0."""
        self._shared.expect(counts)
        self._count("words", words, groups, np.array(counts, np.int64))

    def _count(self, kind: str, texts: pa.Array, groups: Int64s, weights: Int64s) -> None:
        if kind not in self._programs:
            counting = Step(count_tile, self._recent, partial(_pass_on, self._shared, self._recent))
            self._programs[kind] = Program([*self._steps[kind], counting], self._work)
        for first, chunk in text_chunks(as_text(texts), 8 * CHUNK_BYTES):
            try:
                rows = Segments(*text_buffers(chunk))
            except RowError as error:
                raise error.located(first) from None
            self._recent.groups, self._recent.weights = groups[first:], weights[first:]
            self._programs[kind].run(rows)
            self._programs[kind].release()

    def flush(self) -> None:
        """Until then, the shared counts lack what this thread has met last."""
        _flush(self._shared, self._recent)

    def take(self) -> tuple[pa.LargeStringArray, Int64s]:
        """Return the words, sorted by their bytes, with their counts, and start again from none."""
        self.flush()
        counts = self._shared.take().get(0) or empty_counts(0, 0)
        return string_array(counts.text, counts.offsets), counts.counts


def _flush(shared: SharedCounts, recent: Recent) -> None:
    at = 0
    while at < len(recent.cache):
        at = empty_cache(recent, at)
        shared.receive(recent)
    recent.arena_used = 0


def _pass_on(shared: SharedCounts, recent: Recent, work: Workspace) -> int:
    if recent.arena_used + work.culprit <= len(recent.arena):
        shared.receive(recent)
    else:
        _flush(shared, recent)
        recent.arena = np.empty(ARENA_BYTES + work.culprit, np.uint8) if work.culprit > ARENA_BYTES else recent.arena
    return AGAIN
