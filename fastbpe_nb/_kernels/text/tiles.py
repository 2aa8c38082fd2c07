"""The first steps of a pipeline: take the next rows, and note where each of their bytes stands."""

import numpy as np

from ..intrinsics import bytes_between, select
from ..jit import i64, inline, kernel
from ..records import Record
from ..utf8 import PADDING, char_size, starts_char
from ..workspace import NEXT, TEXT, Workspace, take

MAX_EXPANSION, FREE_BYTES = 64, 1 << 22  # NFKC can make text 11 times as long.
_ROW_BYTES = 16  # what a row counts for in a tile, beside its text


class Tiling(Record):
    tile_bytes: int  # A tile ends with the row that reaches this size.
    max_text_bytes: int


class Tracing(Record):
    characters: bool  # whether spans count characters, or bytes


@inline
def span(begin: int, end: int) -> int:
    return begin | end << 32


@inline
def span_begin(packed: int) -> int:
    return packed & 0xFFFFFFFF


@inline
def span_end(packed: int) -> int:
    return packed >> 32


@inline
def text_size(work: Workspace) -> int:
    return work.offsets[len(work.offsets) - 1]


@kernel
def open_tile(tiling: Tiling, work: Workspace) -> int:
    """Make a segment of each of the next rows."""
    bounds, rows = work.source_offsets[work.next_row :], 0
    base = bounds[0]
    while rows < len(bounds) - 1 and bounds[rows] - base + _ROW_BYTES * rows < tiling.tile_bytes:
        rows += 1
    work.scratch_used = work.scratch_before_step = 0
    offsets, row_starts = take(work, rows + 1, np.int64), take(work, rows + 1, np.int64)
    tokens = take(work, rows + 1, np.int32)
    for row in range(rows + 1):
        offsets[row], row_starts[row], tokens[row] = bounds[row] - base, row, TEXT
    size = offsets[rows]
    work.text, work.offsets = work.source[base : base + size + PADDING], offsets
    work.row_starts, work.tokens = row_starts, tokens[:rows]
    work.origins = work.token_spans = offsets[:0]
    work.size_limit = min(FREE_BYTES + MAX_EXPANSION * (size + PADDING + rows), tiling.max_text_bytes)
    work.first_row, work.next_row = work.next_row, work.next_row + rows
    while len(work.literal) and work.literal[1] <= base:
        work.literal = work.literal[2:]
    return NEXT


@kernel
def start_tracing(tracing: Tracing, work: Workspace) -> int:
    """Give each byte the span of its own character."""
    text, offsets, size, characters = work.text, work.offsets, text_size(work), tracing.characters
    origins, row_origins = take(work, size + 64, np.int64), take(work, len(offsets), np.int64)
    begin = end = 0
    for block in range(0, size, 64):
        if not bytes_between(text, block, 0x80, 0xFF):
            for k in range(64):
                origins[block + k] = span(end, end + 1) + k * span(1, 1)
            end += 64
            continue
        for at in range(block, block + 64):
            is_first = starts_char(text[at])
            begin = select(is_first, end, begin)
            end += i64(is_first) * (1 if characters else char_size(text[at]))
            origins[at] = span(begin, end)
    for row in range(len(offsets)):
        row_origins[row] = span_end(origins[offsets[row] - 1]) if offsets[row] else 0
    work.origins, work.row_origins = origins[:size], row_origins
    return NEXT
