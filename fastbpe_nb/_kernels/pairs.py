"""BPE's merges by their pair of ids, in a cuckoo table: a look-up is two loads and no branch."""

from typing import NamedTuple

from .intrinsics import select, shift_right
from .jit import Int32s, Int64s, i64, inline, kernel

NO_MERGE = (1 << 63) - 1
RANK_SHIFT = 32
MERGED_ID = (1 << 24) - 1


class Pairs(NamedTuple):
    """Slot s is entries[2s], its pair or -1, and entries[2s + 1], its merge: rank << RANK_SHIFT | merged id."""

    entries: Int64s
    shift: int  # 64 - log2(slots)
    first_factor: int
    second_factor: int


@inline
def _places(pairs: Pairs, key: int) -> tuple[int, int]:
    mixed = key * pairs.first_factor
    other = (mixed ^ shift_right(mixed, 32)) * pairs.second_factor
    return 2 * shift_right(mixed, pairs.shift), 2 * shift_right(other, pairs.shift)


@inline
def find_merge(pairs: Pairs, left: int, right: int) -> int:
    """Return a pair's merge, or NO_MERGE. Merges compare as their ranks do."""
    key, entries = i64(left) << 24 | right, pairs.entries
    first, second = _places(pairs, key)
    return select(
        entries[first] == key, entries[first + 1], select(entries[second] == key, entries[second + 1], NO_MERGE)
    )


@kernel
def fill_pairs(pairs: Pairs, lefts: Int32s, rights: Int32s, merges: Int64s) -> bool:
    """Insert the merges; of a repeated pair the last counts. Return False if these factors cannot place them all."""
    entries = pairs.entries
    for m in range(len(merges)):
        key, merge = i64(lefts[m]) << 24 | rights[m], merges[m]
        place, second = _places(pairs, key)
        if entries[second] == key:
            place = second
        evictions = 0
        while entries[place] != key and entries[place] >= 0:
            entries[place], key = key, entries[place]
            entries[place + 1], merge = merge, entries[place + 1]
            first, second = _places(pairs, key)
            place = first + second - place
            evictions += 1
            if evictions > 500:
                return False
        entries[place], entries[place + 1] = key, merge
    return True


@kernel
def merge_of(pairs: Pairs, left: int, right: int) -> int:
    """`find_merge` for Python."""
    return find_merge(pairs, left, right)
