"""A hash table of words, under both the word cache and the word counter.

Entries stand in the order in which their words came, and a small index points at them. Frequent words come early,
so they share few pages of memory, and that decides the speed of a table larger than the processor's cache.

An entry is four int64: two of key, and two for its owner. UTF-8 has no bytes 0xFE and 0xFF. So a word of up to
16 bytes is its own key, filled up with 0xFF. A longer word's key is its hash, then 0xFE << 56 | its place in the
arena, just after its size. Entry 0 is the empty word, which free slots point at.
"""

import numpy as np
from numpy.typing import NDArray

from ..intrinsics import copy16, folded_product, leading_zeros, load64, prefetch, store64
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from ..records import Record
from ..utf8 import copy_bytes
from ..workspace import NEXT, NO_BYTES, NO_INT32S, NeedsPython, Workspace

ENTRY = 4
SHORT = 16
BATCH = 232  # Rows of the scratch space a multiple of 4 KiB apart would compete for the same lines of the cache.
_LONG = -2 << 56
_FILLINGS = np.where(np.arange(16) < np.arange(SHORT + 1)[:, None], 0, 0xFF).astype(np.uint8).view(np.int64).ravel()


class Table(Record):
    slots: NDArray[np.uint32]  # a power of two: an entry's number, under the spare bits of its hash
    entries: Int64s
    seeds: tuple[int, int]  # random, so that no text is slow by design
    arena: Bytes = NO_BYTES
    used: int = 0  # entries that hold a word
    arena_used: int = 0
    owner_bytes: int = 0  # what the owner keeps outside the entries
    most_bytes: int  # of those and the arena together, before the helper is asked
    batch: Int64s  # scratch space of 4 * BATCH

    # A tile's words are looked up a portion at a time, as many as `numbers` holds. These are all of them.
    begins: Int32s = NO_INT32S
    ends: Int32s = NO_INT32S
    done: int = 0  # words before the portion
    portion: int = 0  # its length
    numbers: Int32s  # the entry of each of its words
    new: Int32s  # the places in it of the words that were added
    new_count: int = 0


class Tallies(Record):
    table: Table
    weights: Int64s  # of the words to come; empty for 1 each


@inline
def _hash(table: Table, first: int, second: int) -> int:
    return folded_product(first ^ table.seeds[0], second ^ table.seeds[1])


@inline
def _hash_long(table: Table, text: Bytes, begin: int, end: int) -> int:
    mixed = end - begin
    while begin + 16 < end:
        mixed = _hash(table, mixed ^ load64(text, begin), load64(text, begin + 8))
        begin += 16
    return _hash(table, mixed ^ load64(text, end - 16), load64(text, end - 8))


@inline
def _is_long(key: int) -> bool:
    return key >> 56 == _LONG >> 56


@inline
def _arena_holds(arena: Bytes, place: int, text: Bytes, begin: int, size: int) -> bool:
    if load64(arena, place - 8) != size:
        return False
    differing, k = load64(arena, place + size - 8) ^ load64(text, begin + size - 8), 0
    while k + 8 < size and differing == 0:
        differing, k = load64(arena, place + k) ^ load64(text, begin + k), k + 8
    return differing == 0


@inline
def _find_or_add(table: Table, first: int, second: int, hashed: int, text: Bytes, begin: int, end: int) -> int:
    entries, wrap, slot = table.entries, len(table.slots) - 1, hashed
    tag = hashed & 0xFFFFFFFF & ~wrap
    while table.slots[slot & wrap] != 0:
        number = i64(table.slots[slot & wrap]) ^ tag
        if number <= wrap and entries[ENTRY * number] == first:
            key = entries[ENTRY * number + 1]
            if second != _LONG:
                if key == second:
                    return number
            elif _is_long(key) and _arena_holds(table.arena, key ^ _LONG, text, begin, end - begin):
                return number
        slot += 1
    if second == _LONG:
        place = table.arena_used + 8
        store64(table.arena, place - 8, end - begin)
        second, table.arena_used = _LONG | place, copy_bytes(table.arena, place, text, begin, end)
    table.used = number = table.used + 1
    table.slots[slot & wrap] = tag | number
    entries[ENTRY * number], entries[ENTRY * number + 1] = first, second
    entries[ENTRY * number + 2] = entries[ENTRY * number + 3] = 0
    return number


@inline
def _find_words(table: Table, text: Bytes, all_begins: Int32s, all_ends: Int32s) -> int:
    """Write the number of each word's entry, adding those that are missing. Return how many were added.

    A batch goes through short loops that hardly branch, and each prefetches for the next.
    """
    slots, entries, batch, numbers = table.slots, table.entries, table.batch, table.numbers[: len(all_begins)]
    added, wrap, (first_seed, second_seed) = 0, len(slots) - 1, table.seeds
    for low in range(0, len(numbers), BATCH):
        begins, ends, found = all_begins[low:], all_ends[low:], numbers[low : low + BATCH]
        for k in range(len(found)):
            begin = i64(begins[k])
            size = ends[k] - begin
            if size <= SHORT:
                first = load64(text, begin) | _FILLINGS[2 * size]
                second = load64(text, begin + 8) | _FILLINGS[2 * size + 1]
            else:
                first, second = _hash_long(table, text, begin, begin + size), _LONG
            batch[k], batch[BATCH + k] = first, second
            batch[2 * BATCH + k] = hashed = folded_product(first ^ first_seed, second ^ second_seed)
            prefetch(slots, hashed & wrap)
        for k in range(len(found)):
            found[k] = number = i64(slots[batch[2 * BATCH + k] & wrap]) & wrap
            prefetch(entries, ENTRY * number)
        unsettled, waiting = batch[3 * BATCH :], 0  # the words that their first slot does not hold
        for k in range(len(found)):
            place = ENTRY * found[k]
            unsettled[waiting] = k
            waiting += i64((entries[place] ^ batch[k]) | (entries[place + 1] ^ batch[BATCH + k]) != 0)
        for k in unsettled[:waiting]:
            known, begin, end = table.used, i64(begins[k]), i64(ends[k])
            found[k] = _find_or_add(table, batch[k], batch[BATCH + k], batch[2 * BATCH + k], text, begin, end)
            table.new[added] = low + k
            added += table.used - known
    return added


@kernel
def look_up(table: Table, work: Workspace) -> int:
    """Find the entries of the next portion of the words. A later step ends with `finish_portion`."""
    if table.done == 0:
        table.begins, table.ends = work.begins, work.ends
    stop = table.done + len(table.numbers)
    begins, ends = table.begins[table.done : stop], table.ends[table.done : stop]
    table.portion = count = len(begins)
    work.culprit = extent = ends[count - 1] - begins[0] if count else 0
    # Not much over half full, and never quite full even if all the words are new: it would be probed for ever.
    crowded = 8 * table.used > 5 * len(table.slots) or 8 * (table.used + count) >= 7 * len(table.slots)
    cramped = ENTRY * (table.used + count) >= len(table.entries) or table.arena_used + 2 * extent + 32 > len(
        table.arena
    )
    if crowded or cramped or table.arena_used + table.owner_bytes > table.most_bytes:
        raise NeedsPython
    table.new_count = _find_words(table, work.text, begins, ends)
    return NEXT


@inline
def finish_portion(table: Table, work: Workspace) -> bool:
    """Return whether that was the last. Then the workspace has all the words again."""
    table.done += table.portion
    if table.done < len(table.begins):
        return False
    work.begins, work.ends, table.done = table.begins, table.ends, 0
    return True


@kernel
def tally(tallies: Tallies, work: Workspace) -> int:
    """Follow `look_up`, and count each word in the third int64 of its entry."""
    table, weights = tallies.table, tallies.weights
    entries, numbers = table.entries, table.numbers[: table.portion]
    for w in range(len(numbers)):
        entries[ENTRY * numbers[w] + 2] += weights[w] if len(weights) else 1
    tallies.weights = weights[len(numbers) :]
    return NEXT if finish_portion(table, work) else -1


@kernel
def index_entries(table: Table) -> None:
    """Fill an empty index."""
    wrap = len(table.slots) - 1
    for number in range(1, table.used + 1):
        second = table.entries[ENTRY * number + 1]
        slot = hashed = _hash(table, table.entries[ENTRY * number], _LONG if _is_long(second) else second)
        while table.slots[slot & wrap] != 0:
            slot += 1
        table.slots[slot & wrap] = hashed & ~wrap | number


@kernel
def spell_entries(table: Table, text: Bytes, offsets: Int64s) -> None:
    at = offsets[0] = 0
    for number in range(1, table.used + 1):
        first, second = table.entries[ENTRY * number], table.entries[ENTRY * number + 1]
        if _is_long(second):
            place = second ^ _LONG
            at = copy_bytes(text, at, table.arena, place, place + load64(table.arena, place - 8))
        else:
            copy16(text, at, table.entries, ENTRY * number)
            at += SHORT - (leading_zeros(~second) >> 3) - (leading_zeros(~first) >> 3) * i64(second == -1)
        offsets[number] = at
