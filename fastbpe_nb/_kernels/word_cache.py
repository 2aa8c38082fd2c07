"""Ids in the entries of a word table.

The owner's half of an entry is four int32. Up to INLINE ids stand there themselves; more go to the spill
array, and the first int32 says where. Their number is the last int32 >> COUNT_SHIFT, above any id, or SPILLED.
"""

from .intrinsics import copy16, prefetch
from .jit import Int32s, Int64s, i64, inline, kernel
from .word_table import ENTRY

INLINE = 4
_COUNT_SHIFT, _SPILLED = 56, 5
_AHEAD = 16
COPY_MARGIN = 16


@inline
def copy_ids(out: Int32s, at: int, ids: Int32s, begin: int, count: int) -> int:
    """Append ids and return the position after them. It reads and writes up to COPY_MARGIN ids too many."""
    done = 0
    while done < count:
        for _ in range(COPY_MARGIN // 4):
            copy16(out, at + done, ids, begin + done)
            done += 4
    return at + count


@kernel
def store_ids(entries: Int64s, numbers: Int32s, ids: Int32s, id_ends: Int32s, spill: Int32s, spilled: int) -> int:
    """Give each entry its ids. Return how much of `spill` is used now."""
    begin = 0
    for w in range(len(numbers)):
        place, count = ENTRY * numbers[w], id_ends[w] - begin
        if count <= INLINE:
            copy16(entries, place + 2, ids, begin)
            entries[place + 3] = entries[place + 3] & (1 << _COUNT_SHIFT) - 1 | count << _COUNT_SHIFT
        else:
            entries[place + 2], entries[place + 3] = spilled, _SPILLED << _COUNT_SHIFT | count
            spilled = copy_ids(spill, spilled, ids, begin, count)
        begin += count
    return spilled


@kernel
def gather_ids(entries: Int64s, numbers: Int32s, spill: Int32s, out: Int32s, at: int, id_ends: Int32s) -> int:
    """Append the ids of these entries. Return how many words were done: fewer than all if `out` is full."""
    for w in range(len(numbers)):
        if w + _AHEAD < len(numbers):
            prefetch(entries, ENTRY * numbers[w + _AHEAD])
        place = ENTRY * numbers[w]
        last = entries[place + 3]
        count = last >> _COUNT_SHIFT
        if count <= INLINE:
            if at + COPY_MARGIN + INLINE > len(out):
                return w
            copy16(out, at, entries, place + 2)
            out[at + 3] = last >> 32 & 0xFFFFFF
            at += count
        else:
            count = last & 0xFFFFFFFF
            if at + COPY_MARGIN + count > len(out):
                return w
            at = copy_ids(out, at, spill, entries[place + 2], count)
        id_ends[w] = at
    return len(numbers)


@kernel
def copy_runs(source: Int32s, begins: Int64s, out: Int32s, offsets: Int64s) -> None:
    """Fill out[offsets[k] : offsets[k + 1]] from source[begins[k]:], for each run k."""
    for k in range(len(begins)):
        run, into = source[begins[k] :], out[offsets[k] : offsets[k + 1]]
        for i in range(len(into)):
            into[i] = i64(run[i])
