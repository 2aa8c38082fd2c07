"""Normalizing in two moves: a step lists its edits, and `splice` makes them. Text without edits is never copied.

Edits are sorted and do not overlap. One is four numbers of a flat array: text[begin:end] becomes
pool[source : source + size]. A kernel that runs out of room returns FULL, and its caller brings larger arrays.
"""

from ..intrinsics import copy16, store64
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from ..utf8 import PADDING, copy_bytes, read_char, starts_char

EDIT = 4
FULL = -1
FIRST, LAST, NEXT = range(3)
"""Where new text comes from: the first or the last byte that it replaces. If it replaces nothing, it comes from the
byte before it, or with NEXT from the byte after it."""


@inline
def add_edit(edits: Int32s, count: int, begin: int, end: int, source: int, size: int) -> int:
    store64(edits, EDIT * count, begin | end << 32)
    store64(edits, EDIT * count + 2, source | size << 32)
    return count + 1


@kernel
def splice(
    text: Bytes, offsets: Int64s, edits: Int32s, count: int, anchor: int, pool: Bytes, out: Bytes, out_offsets: Int64s
) -> int:
    """Make the edits, and return the new size. What is inserted at a bound joins the segment that it comes from."""
    read = write = out_offsets[0] = 0
    size, limit = offsets[len(offsets) - 1], len(out) - PADDING
    segment, bound = 1, offsets[1]  # the first whose new offset is still unknown
    reach = i64(anchor == NEXT)
    for k in range(0, EDIT * count, EDIT):
        begin, end, source, new = i64(edits[k]), i64(edits[k + 1]), i64(edits[k + 2]), i64(edits[k + 3])
        if (begin - read) | new < 16 and end + reach <= bound and write <= limit:  # the usual case, kept short
            copy16(out, write, text, read)
            write += begin - read
            copy16(out, write, pool, source)
            read, write = end, write + new
            continue
        while bound < end + reach:
            out_offsets[segment] = bound + write - read
            segment += 1
            bound = offsets[segment]
        if write + begin - read + new > limit:
            return FULL
        write = copy_bytes(out, write, text, read, begin)
        write = copy_bytes(out, write, pool, source, source + new)
        read = end
    if write + size - read > limit:
        return FULL
    for rest in range(segment, len(offsets)):
        out_offsets[rest] = offsets[rest] + write - read
    return copy_bytes(out, write, text, read, size)


@kernel
def trace_edits(origins: Int32s, edits: Int32s, count: int, anchor: int, out: Int32s) -> None:
    """Carry origins through `splice`."""
    read = write = 0
    for k in range(count + 1):
        begin = i64(edits[EDIT * k]) if k < count else len(origins)
        for at in range(read, begin):
            out[write, 0], out[write, 1] = origins[at, 0], origins[at, 1]
            write += 1
        if k < count:
            read = i64(edits[EDIT * k + 1])
            at = begin if anchor == NEXT or (anchor == FIRST and begin < read) else read - 1
            for _ in range(edits[EDIT * k + 3]):
                out[write, 0], out[write, 1] = origins[max(at, 0), 0], origins[max(at, 0), 1]
                write += 1


@kernel
def find_starts(offsets: Int64s, size: int, edits: Int32s) -> int:
    """Insert the first `size` bytes of the pool before each segment that is not empty."""
    count = 0
    for segment in range(len(offsets) - 1):
        if offsets[segment] < offsets[segment + 1]:
            count = add_edit(edits, count, offsets[segment], offsets[segment], 0, size)
    return count


@inline
def char_before(text: Bytes, at: int) -> int:
    at -= 1
    while not starts_char(text[at]):
        at -= 1
    return at


@kernel
def find_margins(spaces: Bytes, left: bool, right: bool, text: Bytes, offsets: Int64s, edits: Int32s) -> int:
    """Remove the characters marked in `spaces` from the ends of each segment."""
    count = 0
    for segment in range(len(offsets) - 1):
        begin, end = offsets[segment], offsets[segment + 1]
        while left and begin < end and spaces[read_char(text, begin)[0]]:
            begin = read_char(text, begin)[1]
        while right and begin < end and spaces[read_char(text, char_before(text, end))[0]]:
            end = char_before(text, end)
        if begin > offsets[segment]:
            count = add_edit(edits, count, offsets[segment], begin, 0, 0)
        if end < offsets[segment + 1]:
            count = add_edit(edits, count, end, offsets[segment + 1], 0, 0)
    return count
