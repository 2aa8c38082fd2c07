"""A hash table of words, under both the word cache and the word counter.

An entry is four int64: two of key, and two for its owner. A word of up to 15 bytes is its own key, with its size
in the last byte. A longer word's key is its hash, then LONG | its place in the arena / 8 << SIZE_BITS | its size.
The second int64 of a free entry is 0.
"""

from typing import NamedTuple

import numpy as np

from .intrinsics import load64, prefetch, shift_right, store64
from .jit import Bytes, Int32s, Int64s, i64, inline, kernel
from .utf8 import copy_bytes
from .words import Words

ENTRY = 4
SHORT = 15
LONG = -1 << 63
SIZE_BITS = 31
BATCH = 64
_LOW_BYTES = np.array([(1 << 8 * size) - 1 if size < 8 else -1 for size in range(16)], np.int64)
_HIGH_BYTES = np.array([(1 << 8 * max(size - 8, 0)) - 1 for size in range(16)], np.int64)
_FACTOR, _MIXER = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


class Table(NamedTuple):
    entries: Int64s  # ENTRY for each of a power of two of slots
    shift: int  # 64 - log2(slots)
    seed: int  # odd and random, so that no text is slow by design
    arena: Bytes  # long words, each at a multiple of 8
    arena_used: Int64s  # one number
    batch: Int64s  # scratch space for 2 * BATCH keys


@inline
def _mix(seed: int, first: int, second: int) -> int:
    mixed = first * seed + second * _FACTOR
    return (mixed ^ shift_right(mixed, 32)) * _MIXER


@inline
def _home(table: Table, first: int, second: int) -> int:
    return ENTRY * shift_right(_mix(table.seed, first, second), table.shift)


@inline
def _hash_long(seed: int, text: Bytes, begin: int, end: int) -> int:
    mixed = end - begin
    while begin + 16 < end:
        mixed = _mix(seed, mixed ^ load64(text, begin), load64(text, begin + 8))
        begin += 16
    return _mix(seed, mixed ^ load64(text, end - 16), load64(text, end - 8))


@inline
def long_place(key: int) -> int:
    return shift_right(key & ~LONG, SIZE_BITS) * 8


@inline
def word_size(key: int) -> int:
    return key >> 56 if key >= 0 else key & (1 << SIZE_BITS) - 1


@inline
def _holds_long(table: Table, key: int, text: Bytes, begin: int, size: int) -> bool:
    if key >= 0 or word_size(key) != size:
        return False
    place = long_place(key)
    differing, k = load64(table.arena, place + size - 8) ^ load64(text, begin + size - 8), 0
    while k + 8 < size and differing == 0:
        differing, k = load64(table.arena, place + k) ^ load64(text, begin + k), k + 8
    return differing == 0


@kernel
def find_words(table: Table, words: Words, places: Int64s, new: Int32s) -> int:
    """Write where each word's entry is, adding those that are missing. List these in `new` and return their number.

    The table must have room for all the words. Each batch is hashed and prefetched before it is looked up.
    """
    entries, batch, (text, begins, ends) = table.entries, table.batch, words
    added, wrap = 0, len(entries) - 1
    for low in range(0, len(begins), BATCH):
        high = min(low + BATCH, len(begins))
        for w in range(low, high):
            begin = i64(begins[w])
            size = ends[w] - begin
            if size <= SHORT:
                first = load64(text, begin) & _LOW_BYTES[size]
                second = load64(text, begin + 8) & _HIGH_BYTES[size] | size << 56
            else:
                first, second = _hash_long(table.seed, text, begin, begin + size), LONG
            places[w] = place = _home(table, first, second)
            batch[2 * (w - low)], batch[2 * (w - low) + 1] = first, second
            prefetch(entries, place)
        for w in range(low, high):
            first, second, place = batch[2 * (w - low)], batch[2 * (w - low) + 1], places[w]
            if (entries[place] ^ first) | (entries[place + 1] ^ second) == 0:
                continue
            begin, end = i64(begins[w]), i64(ends[w])
            key = entries[place + 1]
            while key != 0:
                if entries[place] == first and (key == second or _holds_long(table, key, text, begin, end - begin)):
                    break
                place = place + ENTRY & wrap
                key = entries[place + 1]
            if key == 0:
                if second == LONG:
                    second |= table.arena_used[0] >> 3 << SIZE_BITS | end - begin
                    table.arena_used[0] = copy_bytes(table.arena, table.arena_used[0], text, begin, end) + 7 & -8
                entries[place], entries[place + 1], new[added] = first, second, w
                added += 1
            places[w] = place
    return added


@kernel
def move_entries(old: Int64s, table: Table) -> None:
    """Put the entries of a smaller table, with the same seed and arena, into an empty one."""
    entries = table.entries
    for at in range(0, len(old), ENTRY):
        if old[at + 1] != 0:
            place = _home(table, old[at], max(old[at + 1], 0) | old[at + 1] & LONG)
            while entries[place + 1] != 0:
                place = place + ENTRY & len(entries) - 1
            for k in range(ENTRY):
                entries[place + k] = old[at + k]


@kernel
def add_counts(entries: Int64s, places: Int64s, counts: Int64s) -> bool:
    """Add to each word's count, 1 if `counts` is empty. Return False on overflow."""
    signs = 0
    for w in range(len(places)):
        entries[places[w] + 2] += counts[w] if len(counts) else 1
        signs |= entries[places[w] + 2]
    return signs >= 0


@kernel
def list_words(table: Table, text: Bytes, offsets: Int64s, counts: Int64s) -> None:
    """Write out every word and its count."""
    entries = table.entries
    n = at = offsets[0] = 0
    for place in range(0, len(entries), ENTRY):
        key = entries[place + 1]
        if key < 0:
            copy_bytes(text, at, table.arena, long_place(key), long_place(key) + word_size(key))
        elif key > 0:
            store64(text, at, entries[place])
            store64(text, at + 8, key)
        else:
            continue
        at += word_size(key)
        counts[n], offsets[n + 1] = entries[place + 2], at
        n += 1
