"""Own the arrays of a word table, and keep room in them."""

import mmap
import os
from typing import Any

import numpy as np

from .._kernels.jit import Int32s, Int64s
from .._kernels.word_table import BATCH, ENTRY, Table, find_words
from .._kernels.words import Words

WORDS_AT_ONCE = 1 << 17
"""A table keeps room for this many new words, so callers hand it no more at a time."""
_HUGE_PAGE = 2 << 20


def grown(array: Any, used: int, needed: int) -> Any:
    """Return the array if it is large enough, and else one of twice the need that starts alike."""
    if needed <= len(array):
        return array
    larger = np.empty(2 * needed, array.dtype)
    larger[:used] = array[:used]
    return larger


def runs_of(words: Words) -> list[tuple[slice, Words]]:
    runs = [slice(low, low + WORDS_AT_ONCE) for low in range(0, len(words.begins), WORDS_AT_ONCE)]
    return [(run, Words(words.text, words.begins[run], words.ends[run])) for run in runs]


def _empty_entries(slots: int) -> Int64s:
    """Aligned, so that no entry straddles two cache lines and large tables lie on huge pages."""
    alignment = _HUGE_PAGE if slots * ENTRY * 8 > _HUGE_PAGE else mmap.PAGESIZE
    memory = np.zeros(slots * ENTRY + alignment // 8, np.int64)
    return memory[-memory.ctypes.data % alignment // 8 :][: slots * ENTRY]


class WordTable:
    def __init__(self) -> None:
        seed, arena = int.from_bytes(os.urandom(8)) >> 1 | 1, np.empty(0, np.uint8)
        self.arrays = Table(np.empty(0, np.int64), 0, seed, arena, np.zeros(1, np.int64), np.empty(2 * BATCH, np.int64))
        self.slots = self.used = 0

    @property
    def arena_used(self) -> int:
        return int(self.arrays.arena_used[0])

    def has_room(self, words: int) -> bool:
        """At most half full, and never quite full even if all the words are new."""
        return 2 * self.used <= self.slots and 8 * (self.used + words) < 7 * self.slots

    def replace_entries(self, slots: int) -> Int64s:
        """Take at least this many empty slots, and return the old entries."""
        old, bits = self.arrays.entries, (slots - 1).bit_length()
        self.arrays, self.slots = self.arrays._replace(entries=_empty_entries(1 << bits), shift=64 - bits), 1 << bits
        return old

    def find(self, words: Words) -> tuple[Int64s, Int32s]:
        """Return the place of each word's entry, and which words are new. The words are in order and have room."""
        extent = int(words.ends[-1] - words.begins[0])
        arena = grown(self.arrays.arena, self.arena_used, self.arena_used + extent * 3 // 2 + 32)
        if arena is not self.arrays.arena:
            self.arrays = self.arrays._replace(arena=arena)
        places, new = np.empty(len(words.begins), np.int64), np.empty(len(words.begins), np.int32)
        added = find_words(self.arrays, words, places, new)
        self.used += added
        return places, new[:added]
