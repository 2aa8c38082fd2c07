"""Own the arrays of a word table, and keep room in them."""

import math
import os
import struct
from typing import Any

import numpy as np

from .._kernels.jit import Int32s
from .._kernels.text.word_table import BATCH, ENTRY, NEW_ROWS, Table, find_words, index_entries
from .._kernels.words import Words

WORDS_AT_ONCE = 1 << 18
"""A table keeps room for this many new words, so callers hand it no more at a time."""
_CACHE_LINE = 64


def grown(array: Any, used: int, needed: int) -> Any:
    """Return the array if it is large enough, and else one that starts alike and has room to spare.

    Room that is never written costs no memory. The array starts a cache line, so that no entry straddles two.
    """
    if needed <= len(array):
        return array
    larger = np.empty(3 * needed + _CACHE_LINE, array.dtype)
    bytes_to_line = -larger.ctypes.data % _CACHE_LINE
    larger = larger[bytes_to_line // larger.itemsize :]
    larger[:used] = array[:used]
    return larger


def in_portions(words: Words) -> list[tuple[slice, Words]]:
    """Cut a list of words into equal portions of at most WORDS_AT_ONCE."""
    count = len(words.begins)
    size = math.ceil(count / (count // WORDS_AT_ONCE + 1)) or 1
    portions = [slice(low, low + size) for low in range(0, count, size)]
    return [(portion, Words(words.text, words.begins[portion], words.ends[portion])) for portion in portions]


class WordTable:
    def __init__(self) -> None:
        seeds, arena = struct.unpack("qq", os.urandom(16)), np.empty(0, np.uint8)
        slots, scratch = np.zeros(1, np.uint32), np.empty(4 * BATCH, np.int64)
        self.arrays = Table(slots, np.full(ENTRY, -1), seeds, arena, np.zeros(2, np.int64), scratch)
        self.used = self.arena_used = 0

    def has_room(self, words: int) -> bool:
        """Not much over half full, and never quite full even if all the words are new."""
        slots = len(self.arrays.slots)
        return 8 * self.used <= 5 * slots and 8 * (self.used + words) < 7 * slots

    def resize(self, slots: int) -> None:
        """Index the entries anew, in at least this many slots."""
        self.arrays = self.arrays._replace(slots=np.zeros(1 << (slots - 1).bit_length(), np.uint32))
        index_entries(self.arrays)

    def reserve(self, words: int, size: int) -> None:
        """Have entries for this many more words, and an arena for long words of this many more bytes."""
        entries = grown(self.arrays.entries, ENTRY * (self.used + 1), ENTRY * (self.used + 1 + words))
        arena = grown(self.arrays.arena, self.arena_used, self.arena_used + size * 3 // 2 + 32)
        if entries is not self.arrays.entries or arena is not self.arrays.arena:
            self.arrays = self.arrays._replace(entries=entries, arena=arena)

    def clear(self) -> None:
        self.arrays.slots[:] = self.arrays.used[:] = self.used = self.arena_used = 0

    def find(self, words: Words, *, tally: bool = False) -> tuple[Int32s, Int32s]:
        """Return the number of each word's entry, and a column for each new word. The words are in order and fit."""
        count, extent = len(words.begins), int(words.ends[-1] - words.begins[0])
        assert self.has_room(count), "a full table would be probed for ever"
        self.reserve(count, extent)
        numbers, new = np.empty(count, np.int32), np.empty((NEW_ROWS, count), np.int32)
        added = find_words(self.arrays, words, numbers, new, tally)
        self.used, self.arena_used = self.arrays.used.tolist()
        return numbers, new[:, :added]
