"""Count some parts of a source: the task that threads and a cluster's workers both run."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..._arrow.buffers import number_array, text_buffers
from ..._arrow.parts import BadRow, Chunk, Part, Rows, text_bytes
from ..._arrow.reading import Reading
from ..._errors import TokenizerError
from ..._kernels.corpus.sorted_counts import Counts
from ..._storage.locations import Location
from ..._text.counter import WordCounter
from ..._text.cuts import safe_cut
from ..runner.sharing import TaskMonitor, on_threads
from .count_columns import COUNT, WORD
from .count_table import Steps, checked_counts
from .sorted_counts import Run, read_run, sorted_run, spill
from .weights import MAX_GROUPS, GroupWeights

_SORTING_OVERHEAD = 3  # a table's bytes, against the peak while it grows or is sorted


@dataclass
class Tally:
    runs: dict[str, list[Run]] = field(default_factory=dict)  # by group
    sizes: dict[str, int] = field(default_factory=dict)  # each group's bytes of words, repeats included
    rows: int = 0
    text_bytes: int = 0
    bad_rows: list[BadRow] = field(default_factory=list)

    def add(self, other: "Tally") -> "Tally":
        for group, runs in other.runs.items():
            self.runs.setdefault(group, []).extend(runs)
            self.sizes[group] = self.sizes.get(group, 0) + other.sizes[group]
        self.rows += other.rows
        self.text_bytes += other.text_bytes
        self.bad_rows += other.bad_rows
        _require_few(len(self.runs))
        return self


def total(tallies: Iterable[Tally]) -> Tally:
    result = Tally()
    for tally in tallies:
        result.add(tally)
    return result


def occurring_bytes(counts: Counts) -> int:
    """The sum of length times count, exactly: it must not depend on how the words were shared out."""
    lengths = np.diff(counts.offsets)
    return sum(int(lengths @ (counts.counts >> shift & 0x1FFFFF)) << shift for shift in (0, 21, 42))


def _require_few(groups: int) -> None:
    if groups > MAX_GROUPS:
        raise TokenizerError(f"There are over {MAX_GROUPS:,} groups to weigh. Use a column with fewer values as by=.")


@dataclass(frozen=True, kw_only=True)
class _CountTablePart(Part):
    inner: Part

    def chunks(self, reading: Reading) -> Iterable[Chunk]:  # type: ignore[override]
        return self.inner.chunks(replace(reading, column=WORD, others=(COUNT, *(reading.others or ()))))


@dataclass(frozen=True)
class Counting:
    reading: Reading
    steps: Steps
    mixing: GroupWeights
    memory: int  # a thread

    def __call__(self, parts: Iterable[Part], scratch: Location, threads: int, watch: TaskMonitor) -> Tally:
        # A file that is skipped for a bad byte must be skipped whole, so it cannot come in pieces.
        cut = partial(safe_cut, *self.steps) if self.reading.on_error == "stop" else None
        reading = replace(self.reading, cut=cut, others=(self.mixing.by,) if self.mixing.by else ())
        return total(on_threads(partial(self._count, scratch), map(self._marked, parts), reading, threads, watch))

    def _marked(self, part: Part) -> Part:
        if not self.reading.takes_stand_in(part.schema.names):
            return part
        return _CountTablePart(
            file=part.file, size=part.size, schema=part.schema, typed=part.typed, origin=part.origin, inner=part
        )

    def _count(self, scratch: Location, chunks: Iterable[tuple[Part, Rows]]) -> Tally:
        tally = Tally()
        counters: dict[str, WordCounter] = {}
        for part, rows in chunks:
            self._add(part, rows, counters)
            tally.add(Tally({}, {}, len(rows.text) - len(rows.refused), text_bytes(rows.text), rows.bad))
            while sum(counter.nbytes for counter in counters.values()) * _SORTING_OVERHEAD > self.memory:
                fullest = max(counters, key=lambda group: counters[group].nbytes)
                tally.add(self._emptied(fullest, counters.pop(fullest), scratch))
        while counters:
            tally.add(self._emptied(*counters.popitem(), None))
        return tally

    def _add(self, part: Part, rows: Rows, counters: dict[str, WordCounter]) -> None:
        counted = isinstance(part, _CountTablePart)
        counts = rows.attempt(checked_counts, self.reading) if counted else np.empty(0, np.int64)
        groups = list(self.mixing.split(part, rows)) if len(rows.text) else []
        # Find the bad rows before any row is counted, unless the first one ends the job.
        if counted or self.reading.on_error == "skip" or len(groups) > 1:
            rows.attempt(lambda some: text_buffers(some.text), self.reading)
            if counted:
                counts[rows.refused] = 0
        _require_few(len(groups))
        for group, positions in groups:
            counter = counters.get(group)
            if counter is None:
                counter = counters[group] = WordCounter(*self.steps)
            if counted:
                kept = np.flatnonzero(counts) if positions is None else positions[counts[positions] > 0]
                words = rows.text if len(kept) == len(counts) else rows.text.take(number_array(kept))
                counter.add_counts(words, counts[kept])
            elif positions is None:
                rows.attempt(partial(_add_text, counter), self.reading)
            else:
                counter.add(rows.text.take(number_array(positions)))

    def _emptied(self, group: str, counter: WordCounter, scratch: Location | None) -> Tally:
        run = sorted_run(*counter.take())
        size = occurring_bytes(run) if self.mixing.temperature else 0
        return Tally({group: [spill(read_run(run), scratch) if scratch else run]}, {group: size})


def _add_text(counter: WordCounter, rows: Rows) -> None:
    counter.add(rows.text)
