"""Encode each distinct word once."""

from collections.abc import Callable

import numpy as np

from .._kernels.encoding.word_cache import COPY_MARGIN, GATHER_MARGIN, gather_ids, store_ids
from .._kernels.jit import Bytes, Int32s
from .._kernels.text.word_table import NEW_BEGINS, NEW_ENDS
from .._kernels.words import Words
from .._text.word_table import WordTable, grown, in_portions

MAX_SLOTS = 1 << 20
MAX_OVERFLOW_BYTES = 32 << 20
"""A cache starts again when its slots are full, or when long words and their ids take this much."""

WordIds = tuple[Int32s, Int32s]
"""Ids, and where each word's end. COPY_MARGIN more ids can be read past the last word's."""
EncodeWords = Callable[[Words], WordIds]


class WordCache:
    """One thread's cache. After an exception it may hold words without their ids, and must be thrown away."""

    def __init__(self, encode: EncodeWords, encode_long: EncodeWords | None = None, long: int = 0) -> None:
        """New words of more than `long` bytes go to `encode_long`, if there is one."""
        self._encode, self._encode_long, self._long = encode, encode_long, long
        self._ids_per_word = 2.0  # a guess at the room that the next call needs
        self._table, self._spill, self._spilled = WordTable(), np.empty(0, np.int32), 0

    def _make_room(self, words: int) -> None:
        slots = len(self._table.arrays.slots)
        overflow = self._table.arena_used + 4 * self._spilled
        if overflow > MAX_OVERFLOW_BYTES or (slots >= MAX_SLOTS and not self._table.has_room(words)):
            self._table.clear()
            self._spilled = 0
        if not self._table.has_room(words):
            self._table.resize(min(8 * (self._table.used + words), MAX_SLOTS))

    def __call__(self, words: Words) -> WordIds:
        room = min(int(self._ids_per_word * len(words.begins)), len(words.text)) + 2 * GATHER_MARGIN
        ids, id_ends = np.empty(room, np.int32), np.empty(len(words.begins), np.int32)
        count = 0
        for portion, some in in_portions(words):
            self._make_room(len(some.begins))
            numbers, new = self._table.find(some)
            if self._encode_long and (long := new[NEW_ENDS] - new[NEW_BEGINS] > self._long).any():
                self._store(words.text, new.compress(long, axis=1), self._encode_long)
                new = new.compress(~long, axis=1)
            self._store(words.text, new, self._encode)
            ends, done = id_ends[portion], 0
            while True:
                done += gather_ids(self._table.arrays.entries, numbers[done:], self._spill, ids, count, ends[done:])
                count = int(ends[done - 1]) if done else count
                if done == len(numbers):
                    break
                ids = grown(ids, count, len(ids) + 1)
        if self._table.arena_used + 4 * self._spilled > 2 * MAX_OVERFLOW_BYTES:  # Do not hold on to one huge word.
            self._table, self._spill, self._spilled = WordTable(), np.empty(0, np.int32), 0
        self._ids_per_word = min(1.5 * count / max(len(id_ends), 1), 64) + 1
        return ids[: count + COPY_MARGIN], id_ends

    def _store(self, text: Bytes, new: Int32s, encode: EncodeWords) -> None:
        begins, ends, numbers = new
        if len(numbers):
            ids, id_ends = encode(Words(text, begins, ends))
            self._spill = grown(self._spill, self._spilled, self._spilled + len(ids))
            self._spilled = store_ids(self._table.arrays.entries, numbers, ids, id_ends, self._spill, self._spilled)
