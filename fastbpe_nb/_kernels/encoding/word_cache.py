"""Ids in the entries of a word table.

Up to INLINE ids stand in the owner's half of an entry, and their number in its top byte, which no id reaches.
More go to the spill array: then the entry holds their place there, and _SPILLED above their number.
"""

from ..intrinsics import copy16, prefetch, store64
from ..jit import Int32s, Int64s, i64, inline, kernel
from ..text.word_table import ENTRY

INLINE = 4
_COUNT_SHIFT, _SPILLED = 56, 5
_BELOW_COUNT = (1 << _COUNT_SHIFT) - 1
_BATCH, _AHEAD = 128, 64
COPY_MARGIN = 16
GATHER_MARGIN = _BATCH * INLINE + COPY_MARGIN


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
            entries[place + 3] = entries[place + 3] & _BELOW_COUNT | count << _COUNT_SHIFT
        else:
            entries[place + 2], entries[place + 3] = spilled, _SPILLED << _COUNT_SHIFT | count
            spilled = copy_ids(spill, spilled, ids, begin, count)
        begin += count
    return spilled


@kernel
def gather_ids(entries: Int64s, numbers: Int32s, spill: Int32s, out: Int32s, at: int, id_ends: Int32s) -> int:
    """Append the ids of these entries. Return how many words were done: fewer than all if `out` is full."""
    limit = len(out) - GATHER_MARGIN
    for low in range(0, len(numbers), _BATCH):
        if at > limit:
            return low
        ahead = _AHEAD if low + _BATCH + _AHEAD <= len(numbers) else 0
        for w in range(low, min(low + _BATCH, len(numbers))):
            prefetch(entries, ENTRY * numbers[w + ahead])
            first, last = entries[ENTRY * numbers[w] + 2], entries[ENTRY * numbers[w] + 3]
            count = last >> _COUNT_SHIFT
            if count <= INLINE:
                store64(out, at, first)
                store64(out, at + 2, last & _BELOW_COUNT)
                at += count
            elif at + (last & _BELOW_COUNT) > limit:
                return w
            else:
                at = copy_ids(out, at, spill, first, last & _BELOW_COUNT)
            id_ends[w] = at
    return len(numbers)


@kernel
def copy_slices(source: Int32s, begins: Int64s, out: Int32s, offsets: Int64s) -> None:
    """Fill out[offsets[k] : offsets[k + 1]] from source[begins[k]:], for each k."""
    for k in range(len(begins)):
        part, into = source[begins[k] :], out[offsets[k] : offsets[k + 1]]
        for i in range(len(into)):
            into[i] = i64(part[i])
