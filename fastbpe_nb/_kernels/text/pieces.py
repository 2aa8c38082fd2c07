"""The steps around the scanner: make pieces of the segments, put marks before pieces, and list them as words."""

import numpy as np

from ..intrinsics import bytes_between, load64, store64
from ..jit import Int32s, Int64s, i64, inline, kernel
from ..records import Record
from ..utf8 import PADDING, copy_bytes
from ..workspace import NEXT, TEXT, Workspace, take
from .edits import require_size
from .masks import LIST_MARGIN, bit_at, clear, count_set, fill_bits, list_bits, mask_length, previous, set_bit
from .tiles import span_begin, text_size

NEVER, FIRST, ALWAYS = range(3)


class Marking(Record):
    mark: int  # its bytes, little-endian
    mark_size: int
    prepend: int  # which pieces get a mark in front: NEVER, a row's FIRST, or ALWAYS


@kernel
def open_pieces(_: Record, work: Workspace) -> int:
    """Make a piece of each segment, and drop those that are added tokens."""
    offsets, tokens, blocks = work.offsets, work.tokens, mask_length(text_size(work))
    has_tokens = len(offsets) > len(work.row_starts)
    starts, dropped = take(work, blocks, np.int64), take(work, blocks if has_tokens else 0, np.int64)
    clear(starts)
    clear(dropped)
    for offset in offsets:
        set_bit(starts, offset)
    for segment in range(len(tokens)):
        if tokens[segment] != TEXT:
            fill_bits(dropped, offsets[segment], offsets[segment + 1])
    work.starts, work.dropped = starts, dropped
    return NEXT


@inline
def _positions(work: Workspace, mask: Int64s) -> tuple[Int32s, int]:
    positions = take(work, count_set(mask) + LIST_MARGIN, np.int32)
    return positions, list_bits(mask, positions)


@kernel
def list_words(_: Record, work: Workspace) -> int:
    """The words are the pieces that are not dropped."""
    starts, dropped, size = work.starts, work.dropped, text_size(work)
    if not len(dropped):
        bounds, count = _positions(work, starts)
        work.begins, work.ends = bounds[: count - 1], bounds[1:count]
        return NEXT
    firsts, afters = take(work, len(starts), np.int64), take(work, len(starts), np.int64)
    earlier = 0
    for block in range(len(starts)):
        kept = ~dropped[block]
        firsts[block], afters[block] = starts[block] & kept, starts[block] & previous(kept, earlier)
        earlier = kept
    firsts[size >> 6] &= ~(1 << (size & 63))
    begins, count = _positions(work, firsts)
    ends, count = _positions(work, afters)
    work.begins, work.ends = begins[:count], ends[:count]
    return NEXT


@kernel
def note_words(_: Record, work: Workspace) -> int:
    """Remember the pieces as they are, before a step cuts them for its own ends."""
    work.word_starts = work.starts
    return NEXT


@kernel
def cut_at_spaces(_: Record, work: Workspace) -> int:
    """Start a piece at each space, so that `add_marks` need only look at the first byte of a piece."""
    text, size, old_starts = work.text, text_size(work), work.starts
    starts = take(work, len(old_starts), np.int64)
    for block in range(len(starts)):
        inside = -1 if size - block * 64 >= 64 else (1 << (size & 63)) - 1
        starts[block] = old_starts[block] | bytes_between(text, block * 64, 32, 32) & inside
    work.starts = starts
    return NEXT


@inline
def _starts_row(work: Workspace, row: int, at: int) -> bool:
    if len(work.origins):
        return span_begin(work.origins[at]) == work.row_origins[row]
    return at == work.offsets[work.row_starts[row]]


@kernel
def add_marks(marking: Marking, work: Workspace) -> int:
    """Copy the words. One that starts with a space gets the mark in its place, and any other may get it in front.

    The pieces are then those of `word_starts` again.
    """
    text, offsets, origins, row_starts = work.text, work.offsets, work.origins, work.row_starts
    begins, ends, word_starts = work.begins, work.ends, work.word_starts
    mark, mark_size, prepend = marking.mark, marking.mark_size, marking.prepend
    room = text_size(work) + mark_size * len(begins)
    out, out_offsets = take(work, room + PADDING, np.uint8), take(work, len(offsets), np.int64)
    out_origins = take(work, room if len(origins) else 0, np.int64)
    starts = take(work, mask_length(room), np.int64)
    clear(starts)
    mark_bits = (1 << 8 * mark_size) - 1
    at = w = out_offsets[0] = 0
    for row in range(len(row_starts) - 1):
        for segment in range(row_starts[row], row_starts[row + 1]):
            bound = offsets[segment + 1]
            while w < len(begins) and begins[w] < bound:
                begin, end, head = i64(begins[w]), i64(ends[w]), load64(text, begins[w])
                is_space, is_marked = i64(head & 0xFF == 32), head & mark_bits == mark
                wanted = prepend == ALWAYS or (prepend == FIRST and _starts_row(work, row, begin))
                added = mark_size * (is_space | i64(wanted & (not is_marked)))
                starts[at >> 6] |= bit_at(word_starts, begin) << (at & 63)
                store64(out, at, mark)
                after = copy_bytes(out, at + added, text, begin + is_space, end)
                if len(origins):
                    for place in range(at, after):
                        out_origins[place] = origins[max(begin, end - (after - place))]
                at, w = after, w + 1
            out_offsets[segment + 1] = at
    require_size(work, at)
    set_bit(starts, at)
    work.text, work.offsets, work.origins = out[: at + PADDING], out_offsets, out_origins[:at]
    work.starts, work.dropped = starts[: mask_length(at)], starts[:0]
    return NEXT
