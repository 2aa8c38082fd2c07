"""A hash table of words, under both the word cache and the word counter.

Entries stand in the order in which their words came, and a small index points at them. Frequent words come early,
so they share few pages of memory, and that decides the speed of a table larger than the processor's cache.

An entry is four int64: two of key, and two for its owner. A word of up to 15 bytes is its own key, with its size in
the last byte. A longer word's key is its hash, then LONG | its place in the arena / 8 << SIZE_BITS | its size.
Entry 0 holds zeros, and stands for no word.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .intrinsics import copy16, load64, prefetch, shift_right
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
    slots: NDArray[np.uint32]  # a power of two of slots: an entry's number, under the spare bits of its hash
    entries: Int64s
    seed: int  # odd and random, so that no text is slow by design
    arena: Bytes  # long words, each at a multiple of 8
    used: Int64s  # how many entries hold a word, and how many bytes of the arena
    batch: Int64s  # scratch space of 3 * BATCH


@inline
def _mix(seed: int, first: int, second: int) -> int:
    mixed = first * seed + second * _FACTOR
    return (mixed ^ shift_right(mixed, 32)) * _MIXER


@inline
def _hash(table: Table, first: int, second: int) -> int:
    return shift_right(_mix(table.seed, first, second), 32)


@inline
def _hash_long(seed: int, text: Bytes, begin: int, end: int) -> int:
    mixed = end - begin
    while begin + 16 < end:
        mixed = _mix(seed, mixed ^ load64(text, begin), load64(text, begin + 8))
        begin += 16
    return _mix(seed, mixed ^ load64(text, end - 16), load64(text, end - 8))


@inline
def _long_place(key: int) -> int:
    return shift_right(key & ~LONG, SIZE_BITS) * 8


@inline
def _word_size(key: int) -> int:
    return key >> 56 if key >= 0 else key & (1 << SIZE_BITS) - 1


@inline
def _holds_long(table: Table, key: int, text: Bytes, begin: int, size: int) -> bool:
    if key >= 0 or _word_size(key) != size:
        return False
    place = _long_place(key)
    differing, k = load64(table.arena, place + size - 8) ^ load64(text, begin + size - 8), 0
    while k + 8 < size and differing == 0:
        differing, k = load64(table.arena, place + k) ^ load64(text, begin + k), k + 8
    return differing == 0


@inline
def _find_or_add(table: Table, first: int, second: int, hashed: int, text: Bytes, begin: int, end: int) -> int:
    entries, wrap, slot = table.entries, len(table.slots) - 1, hashed
    while table.slots[slot & wrap] != 0:
        number = i64(table.slots[slot & wrap]) ^ hashed & ~wrap
        if number <= wrap and entries[ENTRY * number] == first:
            key = entries[ENTRY * number + 1]
            if key == second or _holds_long(table, key, text, begin, end - begin):
                return number
        slot += 1
    if second == LONG:
        second |= table.used[1] >> 3 << SIZE_BITS | end - begin
        table.used[1] = copy_bytes(table.arena, table.used[1], text, begin, end) + 7 & -8
    table.used[0] = number = table.used[0] + 1
    table.slots[slot & wrap] = hashed & ~wrap | number
    entries[ENTRY * number], entries[ENTRY * number + 1] = first, second
    entries[ENTRY * number + 2] = entries[ENTRY * number + 3] = 0
    return number


@kernel
def find_words(table: Table, words: Words, numbers: Int32s, new: Int32s) -> int:
    """Write the number of each word's entry, adding those that are missing. List these in `new`, and say how many.

    The table must have room for all the words. A batch goes through three loops, and each prefetches for the next.
    """
    slots, entries, batch, (text, begins, ends) = table.slots, table.entries, table.batch, words
    added, wrap = 0, len(slots) - 1
    for low in range(0, len(begins), BATCH):
        size = min(BATCH, len(begins) - low)
        for k in range(size):
            begin = i64(begins[low + k])
            length = ends[low + k] - begin
            if length <= SHORT:
                first = load64(text, begin) & _LOW_BYTES[length]
                second = load64(text, begin + 8) & _HIGH_BYTES[length] | length << 56
            else:
                first, second = _hash_long(table.seed, text, begin, begin + length), LONG
            hashed = _hash(table, first, second)
            batch[k], batch[BATCH + k], batch[2 * BATCH + k] = first, second, hashed
            prefetch(slots, hashed & wrap)
        for k in range(size):
            numbers[low + k] = number = i64(slots[batch[2 * BATCH + k] & wrap]) & wrap
            prefetch(entries, ENTRY * number)
        for k in range(size):
            first, second, place = batch[k], batch[BATCH + k], ENTRY * numbers[low + k]
            if (entries[place] ^ first) | (entries[place + 1] ^ second):
                begin, end, known = i64(begins[low + k]), i64(ends[low + k]), table.used[0]
                numbers[low + k] = _find_or_add(table, first, second, batch[2 * BATCH + k], text, begin, end)
                new[added] = low + k
                added += table.used[0] - known
    return added


@kernel
def index_entries(table: Table) -> None:
    """Fill an empty index."""
    wrap = len(table.slots) - 1
    for number in range(1, table.used[0] + 1):
        second = table.entries[ENTRY * number + 1]
        slot = hashed = _hash(table, table.entries[ENTRY * number], second if second >= 0 else LONG)
        while table.slots[slot & wrap] != 0:
            slot += 1
        table.slots[slot & wrap] = hashed & ~wrap | number


@kernel
def add_counts(entries: Int64s, numbers: Int32s, counts: Int64s) -> bool:
    """Add to each word's count, 1 if `counts` is empty. Return False on overflow."""
    signs = 0
    for w in range(len(numbers)):
        place = ENTRY * numbers[w] + 2
        entries[place] = count = entries[place] + (counts[w] if len(counts) else 1)
        signs |= count
    return signs >= 0


@kernel
def list_words(table: Table, text: Bytes, offsets: Int64s) -> None:
    at = offsets[0] = 0
    for number in range(1, table.used[0] + 1):
        key = table.entries[ENTRY * number + 1]
        if key < 0:
            copy_bytes(text, at, table.arena, _long_place(key), _long_place(key) + _word_size(key))
        else:
            copy16(text, at, table.entries, ENTRY * number)
        offsets[number] = at = at + _word_size(key)
