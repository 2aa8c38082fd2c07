"""Encode each distinct word once."""

from collections.abc import Callable

import numpy as np

from .._kernels.jit import Int32s
from .._kernels.word_cache import COPY_MARGIN, gather_ids, store_ids
from .._kernels.words import Words
from .._text.word_table import WordTable, grown, runs_of

MAX_SLOTS = 1 << 20
MAX_OVERFLOW_BYTES = 32 << 20
"""A cache starts again when its slots are half used, or when long words and their ids take this much."""

WordIds = tuple[Int32s, Int32s]
"""Ids, and where each word's end. COPY_MARGIN more ids can be read past the last word's."""
EncodeWords = Callable[[Words], WordIds]


def chosen(words: Words, which: np.ndarray) -> Words:
    return Words(words.text, words.begins[which], words.ends[which])


class WordCache:
    """One thread's cache. After an exception it may hold words without their ids, and must be thrown away."""

    def __init__(self, encode: EncodeWords, encode_long: EncodeWords | None = None, long: int = 0) -> None:
        """New words of more than `long` bytes go to `encode_long`, if there is one."""
        self._encode, self._encode_long, self._long = encode, encode_long, long
        self._clear(0)

    def _clear(self, slots: int) -> None:
        self._table, self._spill, self._spilled = WordTable(), np.empty(0, np.int32), 0
        self._table.replace_entries(max(slots, 1 << 10))

    def __call__(self, words: Words) -> WordIds:
        ids, id_ends = np.empty(2 * len(words.begins) + 4 * COPY_MARGIN, np.int32), np.empty(len(words.begins), np.int32)
        count = 0
        for run, some in runs_of(words):
            if not self._table.has_room(len(some.begins)):
                self._clear(min(16 * max(self._table.used, len(some.begins)), MAX_SLOTS))
            places, new = self._table.find(some)
            if self._encode_long:
                long = some.ends[new] - some.begins[new] > self._long
                self._store(places, some, new[long], self._encode_long)
                new = new[~long]
            self._store(places, some, new, self._encode)
            ends, done = id_ends[run], 0
            while True:
                done += gather_ids(self._table.arrays.entries, places[done:], self._spill, ids, count, ends[done:])
                count = int(ends[done - 1]) if done else count
                if done == len(places):
                    break
                ids = grown(ids, count, max(len(ids) + 1, len(words.text) // 2))
            if self._table.arena_used + 4 * self._spilled > MAX_OVERFLOW_BYTES:
                self._clear(self._table.slots)
        return ids[: count + COPY_MARGIN], id_ends

    def _store(self, places: np.ndarray, words: Words, new: Int32s, encode: EncodeWords) -> None:
        if len(new):
            ids, id_ends = encode(chosen(words, new))
            self._spill = grown(self._spill, self._spilled, self._spilled + len(ids))
            self._spilled = store_ids(self._table.arrays.entries, places[new], ids, id_ends, self._spill, self._spilled)
