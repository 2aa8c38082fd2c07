"""Count words on many threads, so that each distinct word is held once.

A thread counts in a small cache of its own, with one slot for each hash. The word that a newcomer pushes out goes to
the thread's outbox, with its count so far. The outbox has a tray for each partition, and a partition is the table of
all words with certain hashes. So frequent words seldom leave the cache, and a partition is locked once for a tray.

An entry is four int64: two of key (`word_keys`), a count and a tag. A long word's key holds its place in an arena, just
after its size. The tag is the entry's hash, with the number of its group in the lowest bits.
"""

import numpy as np
from numpy.typing import NDArray

from ..intrinsics import (
    clear_lowest_bit,
    copy16,
    differ16,
    folded_product,
    leading_zeros,
    load64,
    prefetch,
    shift_right,
    store64,
    trailing_zeros,
)
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from ..records import Record
from ..utf8 import copy_bytes
from ..workspace import NEXT, NO_BYTES, NO_INT64S, NeedsPython, Workspace
from .word_keys import BATCH, LONG, SHORT, Seeds, flagged, hash_key, is_long, same_text, write_keys

FIRST, SECOND, COUNT, TAG, ENTRY = range(5)
GROUP_BITS = 14
GROUP = (1 << GROUP_BITS) - 1
_TAGS, _LABELS, _WEIGHTS, SCRATCH = range(2 * BATCH, 6 * BATCH, BATCH)  # rows of the scratch space, after the keys
_AHEAD = 12


class Recent(Record):
    """One thread's cache and outbox. The highest bits of a tag choose its slot, and its partition."""

    seeds: Seeds
    cache: Int64s  # A slot with the count 0 is free.
    slot_shift: int
    outbox: Int64s
    tray_shift: int
    tray_size: int  # in entries
    filled: Int64s  # the entries in each tray
    fullest: int = 0
    arena: Bytes = NO_BYTES  # of both cache and outbox
    arena_used: int = 0
    scratch: Int64s
    flags: Bytes

    # Of each row of the call. If they are empty, all rows are in group 0, and each word counts 1.
    groups: Int64s = NO_INT64S
    weights: Int64s = NO_INT64S
    done: int = 0  # words of the tile
    row: int = 0  # of the tile: the last of those words stands in it


class Partition(Record):
    slots: NDArray[np.uint32]  # a power of two, at most half full: an entry's number + 1, under spare bits of its hash
    entries: Int64s = NO_INT64S
    used: int = 0
    arena: Bytes = NO_BYTES
    arena_used: int = 0


@inline
def in_arena(arena: Bytes, second: int) -> tuple[int, int]:
    """Where a long word begins, and its size."""
    return second ^ LONG, load64(arena, (second ^ LONG) - 8)


@inline
def short_size(first: int, second: int) -> int:
    return SHORT - (leading_zeros(~second) >> 3) - (leading_zeros(~first) >> 3) * i64(second == -1)


@inline
def _spells(arena: Bytes, second: int, text: Bytes, begin: int, size: int) -> bool:
    """Whether a key is that of a long word with this text."""
    if not is_long(second):
        return False
    place, held = in_arena(arena, second)
    return held == size and same_text(arena, place, text, begin, size)


@inline
def _keep(arena: Bytes, used: int, text: Bytes, begin: int, size: int) -> tuple[int, int]:
    """Append a long word. Return the second half of its key, and the bytes now in use."""
    store64(arena, used, size)
    return LONG | used + 8, copy_bytes(arena, used + 8, text, begin, begin + size)


@inline
def _send(recent: Recent, at: int) -> None:
    """Copy an entry from the cache to its tray, unless its slot is free."""
    cache, outbox = recent.cache, recent.outbox
    tray = shift_right(cache[at + TAG], recent.tray_shift)
    filled = recent.filled[tray]
    target = ENTRY * (tray * recent.tray_size + filled)
    copy16(outbox, target, cache, at)
    copy16(outbox, target + 2, cache, at + 2)
    recent.filled[tray] = filled + i64(cache[at + COUNT] != 0)
    recent.fullest = max(recent.fullest, filled + 1)


@inline
def _label_words(recent: Recent, work: Workspace, begins: Int32s) -> None:
    """Note each word's weight, and what its group changes in its tag."""
    labels, weights, row = recent.scratch[_LABELS:], recent.scratch[_WEIGHTS:], recent.row
    for k in range(len(begins)):
        while begins[k] >= work.offsets[work.row_starts[row + 1]]:
            row += 1
        group = recent.groups[work.first_row + row] if len(recent.groups) else 0
        labels[k] = folded_product(group, recent.seeds[0]) & ~GROUP | group
        weights[k] = recent.weights[work.first_row + row] if len(recent.weights) else 1
    recent.row = row


@inline
def _take_in(recent: Recent, k: int, weight: int, text: Bytes, begin: int, size: int) -> None:
    """Count word k of the batch, which is long or was not in the cache when the batch began."""
    cache, scratch = recent.cache, recent.scratch
    first, second, tag = scratch[2 * k], scratch[2 * k + 1], scratch[_TAGS + k]
    at = ENTRY * shift_right(tag, recent.slot_shift)
    alike, held = cache[at + TAG] == tag and cache[at + FIRST] == first, cache[at + SECOND]
    if alike and (held == second if size <= SHORT else _spells(recent.arena, held, text, begin, size)):
        cache[at + COUNT] += weight
        return
    _send(recent, at)
    if size > SHORT:
        second, recent.arena_used = _keep(recent.arena, recent.arena_used, text, begin, size)
    cache[at + FIRST], cache[at + SECOND], cache[at + COUNT], cache[at + TAG] = first, second, weight, tag


@inline
def _count_batch(recent: Recent, text: Bytes, begins: Int32s, ends: Int32s, labelled: bool) -> None:
    """Short loops that do not branch count the words that the cache holds. The last takes in the others."""
    cache, scratch, missed, shift, seeds = recent.cache, recent.scratch, recent.flags, recent.slot_shift, recent.seeds
    write_keys(seeds, text, begins, ends, scratch, missed)
    for k in range(len(begins)):
        tag = hash_key(seeds, scratch[2 * k], scratch[2 * k + 1]) & ~GROUP
        scratch[_TAGS + k] = tag = tag ^ scratch[_LABELS + k] if labelled else tag
        prefetch(cache, ENTRY * shift_right(tag, shift))
    for k in range(len(begins)):
        tag = scratch[_TAGS + k]
        at = ENTRY * shift_right(tag, shift)
        missed[k] = miss = differ16(cache, at, scratch, 2 * k) | i64(cache[at + TAG] != tag)
        cache[at + COUNT] += (1 - miss) * (scratch[_WEIGHTS + k] if labelled else 1)
    for block in range(0, len(begins), 64):
        waiting = flagged(missed, block, len(begins))
        while waiting:
            k, waiting = block + trailing_zeros(waiting), clear_lowest_bit(waiting)
            weight = scratch[_WEIGHTS + k] if labelled else 1
            _take_in(recent, k, weight, text, i64(begins[k]), i64(ends[k] - begins[k]))


@kernel
def count_tile(recent: Recent, work: Workspace) -> int:
    """The step after splitting. It stops when a tray is full, or the arena lacks the bytes in `work.culprit`."""
    while recent.done < len(work.begins):
        begins, ends = work.begins[recent.done : recent.done + BATCH], work.ends[recent.done : recent.done + BATCH]
        work.culprit = ends[len(ends) - 1] - begins[0] + 8 * BATCH + 32
        if recent.fullest + BATCH > recent.tray_size or recent.arena_used + work.culprit > len(recent.arena):
            raise NeedsPython
        if len(recent.groups) or len(recent.weights):
            _label_words(recent, work, begins)
            _count_batch(recent, work.text, begins, ends, True)
        else:
            _count_batch(recent, work.text, begins, ends, False)
        recent.done += len(begins)
    recent.done = recent.row = 0
    return NEXT


@kernel
def empty_cache(recent: Recent, start: int) -> int:
    """Go on from a place in the cache until a tray is full. Return the place that is next."""
    cache = recent.cache
    for at in range(start, len(cache), ENTRY):
        if recent.fullest == recent.tray_size:
            return at
        if cache[at + COUNT]:
            _send(recent, at)
        cache[at + FIRST] = cache[at + SECOND] = cache[at + COUNT] = cache[at + TAG] = 0
    return len(cache)


@inline
def _home(partition: Partition, tag: int) -> tuple[int, int]:
    """A tag's first slot, and the spare bits that its slot holds."""
    wrap = len(partition.slots) - 1
    return tag >> GROUP_BITS & wrap, tag >> GROUP_BITS & 0xFFFFFFFF & ~wrap


@inline
def _add_entry(partition: Partition, tray: Int64s, at: int, text: Bytes) -> None:
    slots, entries, wrap = partition.slots, partition.entries, len(partition.slots) - 1
    first, second, count, tag = tray[at + FIRST], tray[at + SECOND], tray[at + COUNT], tray[at + TAG]
    begin, size = in_arena(text, second) if is_long(second) else (0, 0)
    slot, spare = _home(partition, tag)
    while slots[slot]:
        number = i64(slots[slot]) ^ spare
        held = ENTRY * (number - 1)
        if number <= wrap and entries[held + TAG] == tag and entries[held + FIRST] == first:
            key = entries[held + SECOND]
            if _spells(partition.arena, key, text, begin, size) if size else key == second:
                entries[held + COUNT] += count
                return
        slot = (slot + 1) & wrap
    if size:
        second, partition.arena_used = _keep(partition.arena, partition.arena_used, text, begin, size)
    new = ENTRY * partition.used
    entries[new + FIRST], entries[new + SECOND], entries[new + COUNT], entries[new + TAG] = first, second, count, tag
    partition.used += 1
    slots[slot] = spare | partition.used


@kernel
def add_tray(partition: Partition, recent: Recent, number: int) -> bool:
    """Move a tray's entries to its partition. Do nothing and return False, unless there is room for all as new."""
    size, wrap = recent.filled[number], len(partition.slots) - 1
    most = partition.used + size
    if not size:
        return True
    if 2 * most > wrap or ENTRY * most > len(partition.entries):
        return False
    if partition.arena_used + recent.arena_used + 32 > len(partition.arena):
        return False
    tray = recent.outbox[ENTRY * number * recent.tray_size :]
    for k in range(size):
        prefetch(partition.slots, _home(partition, tray[ENTRY * min(k + 2 * _AHEAD, size - 1) + TAG])[0])
        slot, _ = _home(partition, tray[ENTRY * min(k + _AHEAD, size - 1) + TAG])
        prefetch(partition.entries, ENTRY * ((partition.slots[slot] & wrap) - 1))
        _add_entry(partition, tray, ENTRY * k, recent.arena)
    recent.filled[number] = 0
    return True


@kernel
def index_partition(partition: Partition) -> None:
    """Fill empty slots."""
    slots, entries, last = partition.slots, partition.entries, partition.used - 1
    for number in range(partition.used):
        prefetch(slots, _home(partition, entries[ENTRY * min(number + 2 * _AHEAD, last) + TAG])[0])
        slot, spare = _home(partition, entries[ENTRY * number + TAG])
        while slots[slot]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = spare | number + 1
