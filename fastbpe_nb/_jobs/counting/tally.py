"""Count some parts of a source: the task that threads and a cluster's workers both run."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._arrow.buffers import text_buffers
from ..._kernels.corpus.sorted_counts import Counts
from ..._kernels.jit import Int64s
from ..._kernels.workspace import NO_INT64S
from ..._runner.identity import derived
from ..._runner.job import TaskMonitor
from ..._runner.sharing import add_up_rows
from ..._sources.groups import require_few
from ..._sources.parts import BadRow, Part, Rows, text_bytes
from ..._sources.reading import Request
from ..._storage.locations import Location
from ..._text.counter import SharedCounts, WordCounter
from ..._text.word_finder import safe_cut
from ..._threads import unordered_map
from .count_table import Steps, checked_counts, is_count_table
from .markers import Markers, marker_steps, touches_whitespace
from .sample import Sampled
from .sorted_counts import Batches, SortedCounts, added_in_passes, batches_of, in_small_batches, spill
from .weights import GroupWeights

THREAD_BYTES = 42 << 20
"""What a thread holds for itself: its cache and outbox, and the rows that it reads."""
_SORTING_OVERHEAD = 2  # the partitions' bytes, against the peak while they grow or are sorted


@dataclass
class Tally:
    counts: dict[str, list[SortedCounts]] = field(default_factory=dict)  # by group, still to be added up
    sizes: dict[str, int] = field(default_factory=dict)  # each group's bytes of words, repeats included
    rows: int = 0
    text_bytes: int = 0
    bad_rows: list[BadRow] = field(default_factory=list)
    sample: Sampled | None = None  # The tasks of one process share theirs.

    def add(self, other: "Tally") -> "Tally":
        for group, counts in other.counts.items():
            self.counts.setdefault(group, []).extend(counts)
            self.sizes[group] = self.sizes.get(group, 0) + other.sizes[group]
        self.rows += other.rows
        self.text_bytes += other.text_bytes
        self.bad_rows += other.bad_rows
        self.sample = self.sample or other.sample
        if self.sample and other.sample and other.sample is not self.sample:
            self.sample.add(other.sample)
        require_few(len(self.counts))
        return self

    def added_up(self, group: str, scratch: Location) -> Batches:
        """Take a group's counts out, as one sorted stream."""
        return added_in_passes(list(map(batches_of, self.counts.pop(group))), scratch)


def total(tallies: Iterable[Tally]) -> Tally:
    result = Tally()
    for tally in tallies:
        result.add(tally)
    return result


def occurring_bytes(counts: Counts) -> int:
    """The sum of length times count, exactly: it must not depend on how the words were shared out."""
    total_bytes = 0
    for batch in in_small_batches([counts]):
        lengths = np.diff(batch.offsets)
        for shift in (0, 21, 42):  # 21 bits of the counts at a time, so that no sum overflows
            digits = (batch.counts >> shift) & 0x1FFFFF
            total_bytes += int(lengths @ digits) << shift
    return total_bytes


class _TaskCounts:
    """What the threads of a task count into. Past the budget it is sorted and spilled, while they wait."""

    def __init__(self, counting: "Counting", scratch: Location, threads: int) -> None:
        self.words, self._tally = SharedCounts(threads), Tally()
        self._scratch, self._threads, self._with_sizes = scratch, threads, bool(counting.weights.temperature)
        self._most_bytes = threads * max(counting.memory - THREAD_BYTES, counting.memory // 2) // _SORTING_OVERHEAD
        self._numbers: dict[str, int] = {}  # of the groups
        self._lock = threading.Lock()

    def numbered(self, groups: list[tuple[str, Any]], rows: int) -> Int64s:
        """Each row's group as a counter takes it. `groups` are as `GroupWeights.split` gives them."""
        numbers = np.zeros(rows, np.int64)
        with self._lock:
            for group, positions in groups:
                number = self._numbers.setdefault(group, len(self._numbers))
                numbers[slice(None) if positions is None else positions] = number
            require_few(len(self._numbers))
            return numbers if len(self._numbers) > 1 else NO_INT64S

    def keep_to_budget(self) -> None:
        with self._lock:
            if self.words.nbytes > self._most_bytes:
                self._move_out(lambda counts: spill(batches_of(counts), self._scratch))

    def finished(self) -> Tally:
        """A group that has no words is there too."""
        self._move_out(lambda counts: counts)
        return self._tally.add(Tally({group: [] for group in self._numbers}, dict.fromkeys(self._numbers, 0)))

    def _move_out(self, store: Callable[[Counts], SortedCounts]) -> None:
        groups = list(self._numbers)
        for number, counts in self.words.take(self._threads).items():
            size = occurring_bytes(counts) if self._with_sizes else 0
            self._tally.add(Tally({groups[number]: [store(counts)]}, {groups[number]: size}))


class _Share(NamedTuple):
    """A thread's own."""

    counter: WordCounter
    tally: Tally  # of rows only


@dataclass(frozen=True)
class Counting:
    steps: Steps
    weights: GroupWeights
    request: Request = derived()
    memory: int = derived()  # a thread
    sample: Sampled | None = derived()  # takes in the text as well
    markers: Markers = ()
    counts_words: bool = True  # A task whose counts are on record only reads for the sample.

    def __call__(self, parts: Iterable[Part], scratch: Location, threads: int, monitor: TaskMonitor) -> Tally:
        by = (self.weights.by,) if self.weights.by else ()
        cut = None if touches_whitespace(self.markers) else partial(safe_cut, *self.steps)
        request = replace(self.request, cut=cut, others=by)
        counts = _TaskCounts(self, scratch, threads)

        def start() -> _Share:
            return _Share(WordCounter(*self.steps, marker_steps(self.markers), counts.words), Tally())

        shares = add_up_rows(start, partial(self._count, counts), parts, request, threads, monitor)
        tally = total(share.tally for share in shares)
        unordered_map(lambda _: shares.pop().counter.flush(), range(len(shares)), len(shares), monitor.stop)
        pa.default_memory_pool().release_unused()  # It would keep what each thread has read into, for good.
        return replace(tally.add(counts.finished()), sample=self.sample)

    def _count(self, counts: _TaskCounts, share: _Share, part: Part, rows: Rows) -> None:
        tally = share.tally
        if self.counts_words and len(rows.text):
            self._add(part, rows, counts, share.counter)
        if self.sample and len(rows.text):
            rows.attempt(lambda some: text_buffers(some.text))
            self.sample.offer(rows.text, self.weights.split(part, rows), self.markers)
        tally.rows += len(rows.text) - len(rows.refused) - rows.goes_on
        tally.text_bytes += text_bytes(rows.text)
        tally.bad_rows += rows.bad
        counts.keep_to_budget()

    def _add(self, part: Part, rows: Rows, counts: _TaskCounts, counter: WordCounter) -> None:
        given = rows.attempt(checked_counts) if is_count_table(part) else None
        groups = counts.numbered(list(self.weights.split(part, rows)), len(rows.text))
        # Find the bad rows before any row is counted, unless the first one ends the job.
        if rows.on_error == "skip":
            rows.attempt(lambda some: text_buffers(some.text))
        if given is None:
            rows.attempt(lambda some: counter.add(some.text, groups))
        else:
            given[rows.refused] = 0
            rows.attempt(lambda some: counter.add_counts(some.text, given, groups))
