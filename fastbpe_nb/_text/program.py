"""A pipeline as a table of compiled steps, which one kernel runs from start to end.

Python comes in only when a step asks for it: for more memory, or for its helper. `_kernels.workspace` has the rules.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

from .._errors import TokenizerError
from .._kernels.dispatch import addresses_of, specialized
from .._kernels.driver import LINE_BYTES, StepTable, ask_python, run_line, run_rows, run_steps
from .._kernels.jit import Int32s, Int64s
from .._kernels.records import Record
from .._kernels.text.edits import Splicing, splice
from .._kernels.text.tiles import FREE_BYTES, MAX_EXPANSION, Tiling, Tracing, open_tile, start_tracing
from .._kernels.utf8 import PADDING
from .._kernels.workspace import NO_BYTES, NO_INT64S, NeedsPython, NoRoom, Workspace
from .segments import Segments

TILE_BYTES = 1 << 15
"""With what the steps make of it, this much text fits the processor's second cache."""
ONE_TILE = 1 << 62
MAX_TEXT_BYTES = (1 << 31) - 4 * PADDING  # Positions are int32.
_LEAST_SCRATCH, _KEPT_SCRATCH = 1 << 21, 1 << 23
_MOST_SPARE = 1 << 26
_CACHE_LINE = 64
_NO_ROWS, _NO_ROOM = np.zeros(1, np.int64), np.zeros((1, 0), np.int32)

Helper = Callable[[Workspace], int]
"""Runs when its step raises NeedsPython. Like the step it returns how far to move on, and AGAIN to repeat the step."""
AGAIN = 0
Borrowed = TypeVar("Borrowed")
NO_TABLES = Record()


class Step:
    """A kernel with its tables. Threads share it, unless the kernel writes to its tables."""

    def __init__(self, kernel: Any, tables: Record = NO_TABLES, helper: Helper | None = None) -> None:
        self.kernel, self.tables, self.helper = kernel, tables, helper


def in_python(helper: Helper) -> Step:
    return Step(ask_python, NO_TABLES, helper)


def tracing(*, characters: bool = False) -> Step:
    """From this step on, the workspace keeps where each byte came from."""
    return Step(start_tracing, Tracing(characters=characters))


def aligned(length: int, dtype: Any) -> Any:
    """An empty array that starts a cache line. Memory that is never written costs nothing."""
    array = np.empty(length + _CACHE_LINE, dtype)
    bytes_to_line = -array.ctypes.data % _CACHE_LINE
    return array[bytes_to_line // array.itemsize :][:length]


def segments_of(work: Workspace) -> Segments:
    """Copy the tile out of the workspace."""
    text, origins = work.text.copy(), work.origins.copy()
    text.setflags(write=False)
    return Segments(text, work.offsets.copy(), origins.view(np.int32).reshape(-1, 2) if len(origins) else None)


class Program:
    """One thread's steps. After an exception their tables may be half written, and must be thrown away."""

    def __init__(self, steps: Sequence[Step], work: Workspace | None = None, tile_bytes: int | None = None) -> None:
        tiling = Tiling(tile_bytes=tile_bytes or TILE_BYTES, max_text_bytes=MAX_TEXT_BYTES)
        self.steps, self.work = [Step(open_tile, tiling), *steps], work or Workspace()
        ids, starts, ends, words = np.empty((4, 2 * LINE_BYTES), np.int32)
        self.table = StepTable(
            kernels=np.array(addresses_of((step.kernel, step.tables, self.work) for step in self.steps)),
            tables=np.array([step.tables.address for step in self.steps]),
            work=self.work,
            line=np.empty(LINE_BYTES + PADDING, np.uint8),
            line_offsets=np.zeros(4, np.int64),
            line_ids=ids,
            line_starts=starts,
            line_ends=ends,
            line_words=words,
        )
        self.line_ids, self.line_starts, self.line_ends = ids.data, starts.data, ends.data
        self._old_scratch: list[Any] = []
        self._rows: Segments | None = None  # The workspace points into them.

    def run_line(self, table: StepTable, data: bytes, adds_template: bool) -> int:
        """Start on one short text. If that raises NoRoom or NeedsPython, `resume` goes on."""
        # Not set before: an attribute that held this method would keep a dropped program's memory in a cycle.
        vars(self)["run_line"] = specialized(run_line, table, data, False)
        return self.run_line(table, data, adds_template)

    def run(
        self,
        rows: Segments,
        literal: Int64s = NO_INT64S,
        room: Int32s = _NO_ROOM,
        out_offsets: Int64s = NO_INT64S,
        adds_template: bool = False,
    ) -> int:
        """Run all rows through the steps, and return the workspace's `out_count`. See `run_rows`."""
        self._rows = rows
        try:
            return run_rows(self.table, rows.text, rows.offsets, literal, room, out_offsets, adds_template)
        except (NoRoom, NeedsPython) as stopped:
            pause = stopped.with_traceback(None)
        return self.resume(pause)

    def run_tile(self) -> None:
        """Run the steps on a tile that the caller has put in the workspace."""
        work = self.work
        work.source_offsets, work.step = _NO_ROWS, 1
        work.next_row = work.scratch_used = 0
        self.resume()

    def resume(self, pause: Exception | None = None) -> int:
        while True:
            if isinstance(pause, NoRoom):
                self._add_scratch()
            elif pause is not None:
                helper = self.steps[self.work.step].helper
                assert helper is not None
                self.work.step += helper(self.work)
            try:
                return run_steps(self.table)
            except (NoRoom, NeedsPython) as stopped:
                pause = stopped.with_traceback(None)

    def _add_scratch(self) -> None:
        """Arrays that earlier steps took stay where they are. Their memory is freed once no field points into it."""
        work = self.work
        old, wanted = work.assigned["scratch"], work.scratch_used - work.scratch_before_step
        doubled = min(2 * len(old), _KEPT_SCRATCH - _CACHE_LINE)
        work.scratch, work.scratch_used = NO_BYTES, 0
        cells = np.concatenate([work.cells, *(_all_cells(step.tables) for step in self.steps)])
        self._old_scratch = [block for block in (*self._old_scratch, old) if _points_into(cells, block)]
        del old  # For a huge document, there may be no room for it beside the next.
        work.scratch = aligned(max(wanted + min(wanted, _MOST_SPARE), doubled, _LEAST_SCRATCH), np.uint8)

    def release(self) -> None:
        """End a call: let go of its text, and of the scratch memory that a long document needed."""
        work = self.work
        self._rows, self._old_scratch = None, []
        if len(work.assigned["scratch"]) > _KEPT_SCRATCH:
            work.scratch = NO_BYTES


def _all_cells(record: Record) -> Any:
    inner = [_all_cells(value) for value in record.assigned.values() if isinstance(value, Record)]
    return np.concatenate([record.cells, *inner]) if inner else record.cells


def _points_into(cells: Any, block: Any) -> bool:
    start = block.ctypes.data
    return bool(((start <= cells) & (cells <= start + len(block))).any())


class Pool(Generic[Borrowed]):
    """Lends each thread an object that no other holds. One that an exception passes is not taken back."""

    def __init__(self, make: Callable[[], Borrowed]) -> None:
        self._make, self.idle = make, list[Borrowed]()

    def take(self) -> Borrowed:
        """The caller appends it to `idle` when it is done."""
        try:
            return self.idle.pop()
        except IndexError:
            pass
        return self._make()

    @contextmanager
    def borrowed(self) -> Iterator[Borrowed]:
        lent = self.take()
        yield lent
        self.idle.append(lent)


def check_expansion(before: int, after: int) -> None:
    """Replacements that feed each other would fill the memory from one short text."""
    if after > FREE_BYTES + MAX_EXPANSION * before:
        _refuse_expansion()


def _refuse_expansion() -> NoReturn:
    raise TokenizerError(
        f"The tokenizer's replacements make text more than {MAX_EXPANSION} times as long, which is the limit. "
        "Check the steps in its file."
    )


def refuse_size(work: Workspace) -> NoReturn:
    """The helper of every step that can make the text longer."""
    if work.size_limit < MAX_TEXT_BYTES:
        _refuse_expansion()
    raise TokenizerError("Normalizing makes a document larger than the limit of 2 GiB. Cut it into several rows.")


SPLICE = Step(splice, Splicing(from_next=False), refuse_size)
"""Makes the edits that a normalizing step has listed, within limits on how far text may grow."""
