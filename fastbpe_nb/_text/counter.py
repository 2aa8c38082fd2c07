"""Count the words of text, in memory that follows the number of distinct words."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from .. import _spec as spec
from .._arrow.buffers import as_text, string_array, text_buffers, text_chunks
from .._errors import RowError, TokenizerError, warn
from .._kernels.jit import Int64s
from .._kernels.text.sorting import sort_by_bytes
from .._kernels.text.word_table import ENTRY, SHORT, list_words
from .._kernels.utf8 import PADDING
from .._kernels.words import Words
from .known_patterns import KNOWN_PATTERNS
from .pattern import matcher
from .segments import Segments
from .word_finder import word_finder
from .word_table import WordTable, in_portions

_MAX_TOTAL = 2.0**62


def _checked_chunks(array: pa.Array) -> Iterator[tuple[int, Segments]]:
    for first_row, chunk in text_chunks(as_text(array)):
        try:
            yield first_row, Segments(*text_buffers(chunk))
        except RowError as error:
            raise error.located(first_row) from None


@lru_cache(maxsize=16)
def _say_once_if_slower(pattern: spec.Pattern) -> None:
    # A pattern without an automaton has a stronger warning of its own.
    if isinstance(pattern, spec.Regex) and pattern not in KNOWN_PATTERNS and matcher(pattern).automaton is not None:
        warn(
            f"The pattern {pattern.source[:200]!r} is matched a character at a time, which is slower than the "
            "built-in patterns."
        )


class WordCounter:
    """One thread's counts."""

    def __init__(self, normalizers: tuple[spec.Normalizer, ...], pre_tokenizers: tuple[spec.PreTokenizer, ...]) -> None:
        self._find_words = word_finder(normalizers, pre_tokenizers)
        self._table, self._given = WordTable(), 0.0
        for step in pre_tokenizers:
            _say_once_if_slower(getattr(step, "pattern", ""))

    def __len__(self) -> int:
        return self._table.used

    @property
    def nbytes(self) -> int:
        return self._table.arrays.slots.nbytes + 8 * ENTRY * self._table.used + self._table.arena_used

    def add(self, texts: pa.Array) -> None:
        """Count the words of each row. After a RowError, some of the rows before the bad one have been counted."""
        for _, rows in _checked_chunks(texts):
            self._add(self._find_words(rows)[1])

    def add_counts(self, words: pa.Array, counts: Int64s) -> None:
        """Add words as they are. Counts are not negative, and an empty word is no word."""
        self._given += float(np.sum(counts, dtype=np.float64))
        if self._given > _MAX_TOTAL:
            raise TokenizerError("The counts add up to more than fits 64 bits. Scale the counts or the weights down.")
        for first, (text, offsets, _) in _checked_chunks(words):
            bounds, kept = offsets.astype(np.int32), np.diff(offsets) > 0
            chunk_counts = np.asarray(counts[first : first + len(kept)], np.int64)
            self._add(Words(text, bounds[:-1][kept], bounds[1:][kept]), chunk_counts[kept])

    def _add(self, words: Words, counts: Int64s | None = None) -> None:
        table = self._table
        for portion, some in in_portions(words):
            if not table.has_room(len(some.begins)):
                table.resize(2 * (table.used + len(some.begins)))
            numbers, _ = table.find(some, tally=counts is None)
            if counts is not None:
                np.add.at(table.arrays.entries[2::ENTRY], numbers, counts[portion])

    def take(self) -> tuple[pa.LargeStringArray, Int64s]:
        """Return the words, in no order, with their counts, and start again from none."""
        table, self._table, self._given = self._table, WordTable(), 0.0
        text = np.empty(SHORT * table.used + table.arena_used + PADDING, np.uint8)
        offsets = np.empty(table.used + 1, np.int64)
        list_words(table.arrays, text, offsets)
        counts = table.arrays.entries[ENTRY + 2 :: ENTRY][: table.used].copy()
        return string_array(text[: offsets[-1] + PADDING], offsets), counts


def sort_words(words: pa.Array) -> Int64s:
    """Return the order that sorts words by their bytes, several times as fast as Arrow's sort."""
    count = len(words)
    order, work = np.empty(count, np.int64), np.empty((3, count), np.int64)
    jobs, tallies = np.empty((count // 2 + 2, 3), np.int64), np.empty(256, np.int64)
    sort_by_bytes(*text_buffers(as_text(words)), order, work, jobs, tallies)
    return order
