"""Encode each distinct word once."""

from collections.abc import Sequence

import numpy as np

from .._kernels.encoding.word_cache import Cache, Choice, gather, pick_new, store
from .._kernels.text.word_table import ENTRY, look_up
from .._kernels.workspace import NO_BYTES, NO_INT32S, Workspace
from .._text.program import AGAIN, Step
from .._text.word_table import NO_LIMIT, grown, is_crowded, new_table, reserve, resize

MAX_SLOTS = 1 << 20
MAX_OVERFLOW_BYTES = 16 << 20
"""A cache starts again when its slots are full, or when long words and their ids take this much."""


class WordCache:
    """One thread's cache. After an exception it may hold words without their ids, and must be thrown away."""

    def __init__(self, ids_per_byte: int, *, keeps_sizes: bool, share: int = 1) -> None:
        """It may grow to the limits divided by `share`."""
        self._table, self._most_slots = new_table(MAX_OVERFLOW_BYTES // share), MAX_SLOTS // share
        self._cache = Cache(table=self._table, ids_per_byte=ids_per_byte, keeps_sizes=keeps_sizes)

    def steps(self, encode: Sequence[Step], encode_long: Sequence[Step] = (), long: int = NO_LIMIT) -> list[Step]:
        """From words to their ids. New words go to `encode`, and those of over `long` bytes to `encode_long`."""
        steps = [Step(look_up, self._table, self._make_room), *self._for_new_words(encode, 0, long)]
        if encode_long:
            steps += self._for_new_words(encode_long, long, NO_LIMIT)
        self._cache.steps_back = len(steps)
        return [*steps, Step(gather, self._cache)]

    def _for_new_words(self, encode: Sequence[Step], least: int, most: int) -> list[Step]:
        choice = Choice(cache=self._cache, least=least, most=most, steps=len(encode) + 1)
        return [Step(pick_new, choice), *encode, Step(store, self._cache, self._grow_spill)]

    def _make_room(self, work: Workspace) -> int:
        table, cache = self._table, self._cache
        overflows = table.arena_used + table.owner_bytes > table.most_bytes
        if overflows or (len(table.slots) >= self._most_slots and is_crowded(table)):
            table.slots.fill(0)
            table.used = table.arena_used = table.owner_bytes = 0
        if is_crowded(table):
            resize(table, min(8 * (table.used + table.portion), self._most_slots))
        reserve(table, work.culprit)
        if cache.keeps_sizes and len(cache.size_entries) < len(table.entries):
            used = min(ENTRY * (table.used + 1), len(cache.size_entries))
            cache.size_entries = grown(cache.size_entries, used, len(table.entries), spare=1)
        return AGAIN

    def _grow_spill(self, work: Workspace) -> int:
        cache, used = self._cache, self._table.owner_bytes // np.dtype(np.int32).itemsize
        cache.spill = grown(cache.spill, used, work.culprit)
        if cache.keeps_sizes:
            cache.size_spill = grown(cache.size_spill, used, work.culprit)
        return AGAIN

    def release(self) -> None:
        """Do not hold on to one huge word."""
        table, cache = self._table, self._cache
        if table.arena_used + table.owner_bytes > 2 * table.most_bytes:
            table.slots.fill(0)
            table.used = table.arena_used = table.owner_bytes = 0
            table.arena, cache.spill, cache.size_spill = NO_BYTES, NO_INT32S, NO_INT32S
