"""BPE's merges by their pair of ids, under a perfect hash: a look-up has no branch and reads one entry.

A pair's hash picks a bucket, whose pilot sends the bucket's few pairs to free slots (Pibiri and Trani 2021, PTHash).
Beside the pilot stands a bit for each of them, which turns most other pairs away before they touch a cold entry.
"""

from typing import NamedTuple

from ..intrinsics import select, shift_right
from ..jit import Int32s, Int64s, i64, inline, kernel

MAX_RANK = (1 << 23) - 1
RANK_SHIFT = 32
MERGED_ID = (1 << 24) - 1
NO_MERGE = MAX_RANK << RANK_SHIFT
_FILTER, _PILOTS = 1 << 16, 1 << 31


class Pairs(NamedTuple):
    """Slot s is entries[2s], its pair or -1, and entries[2s + 1], its merge: rank << RANK_SHIFT | merged id."""

    entries: Int64s
    slots: int
    buckets: Int32s  # the pilots, whose low 16 bits are the filter
    shift: int  # 60 - log2(buckets)
    factor: int


@inline
def pair_key(left: int, right: int) -> int:
    return i64(left) << 24 | right


@inline
def _hash(pairs: Pairs, key: int) -> tuple[int, int, int]:
    """Return the mixed key, its bucket and its bit in the filter."""
    mixed = key * pairs.factor
    top = shift_right(mixed, pairs.shift)
    return mixed, top >> 4, 1 << (top & 15)


@inline
def _place(pairs: Pairs, mixed: int, pilot: int) -> int:
    fraction = shift_right(mixed * pilot, 32)  # of 2 ** 32: scaling it is cheaper than a remainder
    slot = (fraction * pairs.slots) >> 32
    return 2 * slot


@inline
def place_of(pairs: Pairs, key: int) -> int:
    """The only place in `entries` at which a pair can stand, or else 0."""
    mixed, bucket, bit = _hash(pairs, key)
    pilot = i64(pairs.buckets[bucket])
    return select(pilot & bit, _place(pairs, mixed, pilot), 0)


@inline
def merge_at(pairs: Pairs, place: int, key: int) -> int:
    return select(pairs.entries[place] == key, pairs.entries[place + 1], NO_MERGE)


@kernel
def find_merge(pairs: Pairs, left: int, right: int) -> int:
    """Return a pair's merge, or NO_MERGE. Merges compare as their ranks do."""
    key = pair_key(left, right)
    return merge_at(pairs, place_of(pairs, key), key)


@kernel
def fill_pairs(pairs: Pairs, keys: Int64s, merges: Int64s, lists: Int32s) -> bool:
    """Insert the merges, the fullest buckets first. Return False if a bucket finds no room.

    Of a repeated pair the last counts. `lists` starts as -1. It holds each merge's next in its bucket,
    then each bucket's first merge, then each bucket's size - 1.
    """
    entries = pairs.entries
    firsts = lists[len(keys) :]
    sizes = firsts[len(pairs.buckets) :]
    fullest = 0
    for m in range(len(keys) - 1, -1, -1):
        _, bucket, bit = _hash(pairs, keys[m])
        other = i64(firsts[bucket])
        while other >= 0 and keys[other] != keys[m]:
            other = i64(lists[other])
        if other < 0:
            lists[m], firsts[bucket] = firsts[bucket], m
            sizes[bucket] += 1
            pairs.buckets[bucket] |= bit
            fullest = max(fullest, sizes[bucket])
    for size in range(fullest, -1, -1):
        for bucket in range(len(pairs.buckets)):
            pilot = i64(pairs.buckets[bucket])
            m = i64(firsts[bucket]) if sizes[bucket] == size else -1
            while m >= 0:
                place = _place(pairs, _hash(pairs, keys[m])[0], pilot)
                if entries[place] < 0:
                    entries[place], entries[place + 1] = keys[m], merges[m]
                    m = i64(lists[m])
                    continue
                # The slot is taken: take the bucket's pairs out again, and try the next pilot.
                placed = i64(firsts[bucket])
                while placed != m:
                    entries[_place(pairs, _hash(pairs, keys[placed])[0], pilot)] = -1
                    placed = i64(lists[placed])
                pilot, m = pilot + _FILTER, i64(firsts[bucket])
                if pilot >= _PILOTS:
                    return False
            pairs.buckets[bucket] = pilot
    return True
