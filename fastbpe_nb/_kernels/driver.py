"""Run a table of steps over rows of text. `workspace` says what a step is."""

from .dispatch import call_at
from .jit import Bytes, Int32Matrix, Int32s, Int64s, i64, inline, kernel
from .records import Record
from .workspace import NeedsPython, Workspace

LINE_BYTES = 1 << 14
"""The longest text that `run_line` takes."""


class StepTable(Record):
    kernels: Int64s  # the address of each step's kernel
    tables: Int64s  # and of its record
    work: Workspace
    # Room for one short text and its results, so that a call need make no array.
    line: Bytes
    line_offsets: Int64s  # the line's two, and then its result's
    line_ids: Int32s
    line_starts: Int32s
    line_ends: Int32s
    line_words: Int32s


@inline
def _run(steps: StepTable) -> int:
    work, kernels, tables = steps.work, steps.kernels, steps.tables
    while True:
        while work.step < len(kernels):
            work.scratch_before_step = work.scratch_used
            move = call_at(kernels[work.step], (tables[work.step], work))
            work.step += move
        if work.next_row == len(work.source_offsets) - 1:
            return work.out_count
        work.step = 0


@kernel
def run_steps(steps: StepTable) -> int:
    """Go on from the workspace's step until the last row is done. Return the number of ids."""
    return _run(steps)


@kernel
def run_rows(
    steps: StepTable,
    text: Bytes,
    offsets: Int64s,
    literal: Int64s,
    room: Int32Matrix,
    out_offsets: Int64s,
    adds_template: bool,
) -> int:
    """Start a call, and run it. `room` has a row for the ids, and for spans three more."""
    work, has_spans = steps.work, i64(len(room) > 1)
    work.source, work.source_offsets, work.literal = text, offsets, literal
    work.out_ids, work.out_offsets = room[0], out_offsets
    work.out_starts, work.out_ends, work.out_words = room[has_spans], room[2 * has_spans], room[3 * has_spans]
    work.step = work.next_row = work.out_count = 0
    work.adds_template = adds_template
    return _run(steps)


@kernel
def run_line(steps: StepTable, data: bytes, adds_template: bool) -> int:
    """Start a call on one row of valid UTF-8, and run it."""
    work, line = steps.work, steps.line
    for at in range(len(data)):
        line[at] = data[at]
    steps.line_offsets[1] = len(data)
    work.source, work.source_offsets, work.literal = line, steps.line_offsets[:2], steps.line_offsets[:0]
    work.out_ids, work.out_offsets = steps.line_ids, steps.line_offsets[2:]
    work.out_starts, work.out_ends, work.out_words = steps.line_starts, steps.line_ends, steps.line_words
    work.step = work.next_row = work.out_count = 0
    work.adds_template = adds_template
    return _run(steps)


@kernel
def ask_python(_: Record, work: Workspace) -> int:
    """A step that leaves everything to its helper."""
    if work.step >= 0:  # Always. Without the test Numba would find no type for the result.
        raise NeedsPython
    return 0
