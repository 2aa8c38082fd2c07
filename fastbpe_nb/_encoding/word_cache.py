"""The word cache: the table that all threads share, and one thread's steps on it."""

import os
import struct
from collections.abc import Sequence

import numpy as np

from .._kernels.encoding.cache_table import COUNT, UNIT, UNUSED, CacheTable, copy_entries
from .._kernels.encoding.word_cache import Choice, Lookup, Reader, gather, learn, look_up, pick_new
from .._kernels.text.word_keys import SHORT
from .._kernels.workspace import NEXT, Workspace
from .._memory import HUGE_PAGE, zeros
from .._text.program import AGAIN, MAX_TEXT_BYTES, Step, aligned

FIRST_BYTES, MOST_BYTES = 1 << 17, 1 << 26
"""Of a table's entries, which are about 45 bytes a word. Its slots take a quarter as much again."""
WORDS_AT_ONCE = 1 << 14
_GROWTH, _ROOM_TO_SPARE = 8, 4


def _new_table(size: int, seeds: tuple[int, int], columns: int) -> CacheTable:
    entries, reserved = aligned(size, np.uint8), aligned(1, np.int64)
    entries[:COUNT], entries[COUNT], reserved[0] = 0xFF, UNUSED, UNIT
    slots = zeros(2 * size // UNIT, np.uint32, huge_from=HUGE_PAGE)
    return CacheTable(slots=slots, entries=entries, reserved=reserved, seeds=seeds, columns=columns)


class WordCache:
    """Safe across threads. It takes no lock, so a fork or an interruption leaves it whole."""

    def __init__(self, *, keeps_sizes: bool) -> None:
        self.no_table = _new_table(2 * UNIT, struct.unpack("qq", os.urandom(16)), 1 + keeps_sizes)
        self.no_table.outdated = True
        self.table = _new_table(FIRST_BYTES, self.no_table.seeds, self.no_table.columns)

    def reserve(self, words: int) -> None:
        """Have a table with room for this many short words, and for more to come."""
        size = len(self.table.entries)
        while size < min(_ROOM_TO_SPARE * UNIT * words, MOST_BYTES):
            size = min(_GROWTH * size, MOST_BYTES)
        if size > len(self.table.entries):
            self._follow(self.table, size)

    def replace(self, full: CacheTable) -> None:
        """Follow a table with a larger one, or with one of the words that were used. Other threads go on meanwhile."""
        if full is self.table:
            self._follow(full, min(_GROWTH * len(full.entries), MOST_BYTES))

    def _follow(self, old: CacheTable, size: int) -> None:
        table = _new_table(size, old.seeds, old.columns)
        copy_entries(old, table, np.zeros(len(old.entries) // UNIT, np.uint8))
        before, self.table = self.table, table
        before.outdated = True


class CacheReader:
    """One thread's use of a cache. A table lives as long as a reader holds it."""

    def __init__(self, cache: WordCache, ids_per_byte: int) -> None:
        self._cache, self._reader, self._ids_per_byte = cache, Reader(table=cache.table), ids_per_byte

    def around(self, encode: Sequence[Step], encode_long: Sequence[Step] = (), *, is_first: bool = True) -> list[Step]:
        """From words to their ids. New words go to `encode`, and long ones to `encode_long` if that is given."""
        lookup = Lookup(
            reader=self._reader, ids_per_byte=self._ids_per_byte, is_first=is_first, most_words=WORDS_AT_ONCE
        )

        def for_new_words(steps: Sequence[Step], least: int, most: int) -> list[Step]:
            choice = Choice(lookup=lookup, least=least, most=most, steps=len(steps) + 1)
            return [Step(pick_new, choice), *steps, Step(learn, lookup, self._replace)]

        steps = for_new_words(encode, 0, SHORT if encode_long else MAX_TEXT_BYTES)
        if encode_long:
            steps += for_new_words(encode_long, SHORT, MAX_TEXT_BYTES)
        lookup.steps = len(steps)
        return [Step(look_up, lookup, self.take_table), *steps, Step(gather, lookup)]

    def take_table(self, _: Workspace | None = None) -> int:
        self._hold(self._cache.table)
        return AGAIN

    def release(self) -> None:
        """Idle threads must not each keep another large table alive."""
        if len(self._reader.table.entries) == MOST_BYTES:
            self._hold(self._cache.no_table)

    def _hold(self, table: CacheTable) -> None:
        if table is not self._reader.table:
            self._reader.table = table

    def _replace(self, _: Workspace) -> int:
        self._cache.replace(self._reader.table)
        return NEXT
