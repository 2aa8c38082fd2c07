"""The text that Unigram training works on, and the candidate pieces that it starts from."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._arrow.buffers import string_array, text_buffers
from .._errors import TokenizerError
from .._kernels.jit import Int64s, read_only
from .._kernels.training.substrings import (
    CODE_POINTS,
    STOP,
    Fragments,
    SuffixSort,
    cut_fragments,
    find_substrings,
    gather_suffixes,
)
from .._kernels.utf8 import PADDING
from .._threads import ordered_map

MAX_TEXT_BYTES = 1 << 32  # A suffix keeps its position in 32 bits.
_SUFFIXES_A_JOB = 1 << 19
_LEAD_BYTES = (range(0x80), range(0xC2, 0xF5))


class CandidatePieces(NamedTuple):
    """Piece p is the sizes[p] bytes from starts[p] in the text of the fragments."""

    starts: Int64s
    sizes: Int64s

    def take(self, chosen: Int64s) -> "CandidatePieces":
        return CandidatePieces(self.starts[chosen], self.sizes[chosen])

    def spell(self, fragments: Fragments) -> pa.LargeStringArray:
        offsets = np.concatenate(([0], np.cumsum(self.sizes)))
        places = np.repeat(self.starts - offsets[:-1], self.sizes)
        places += np.arange(len(places))
        return string_array(fragments.text[places], offsets)


def make_fragments(words: pa.LargeStringArray, counts: Int64s, alphabet: list[str]) -> Fragments:
    """The first fragments are the alphabet's characters, with no weight: so every piece is in the text."""
    known = np.zeros(CODE_POINTS, np.uint8)
    known[[ord(char) for char in alphabet]] = 1
    used = counts > 0
    text, offsets = text_buffers(
        pa.concat_arrays([pa.array(alphabet, words.type), words if used.all() else words.filter(used)])
    )
    counts = np.concatenate((np.zeros(len(alphabet), np.int64), counts[used]))
    nowhere = Fragments(np.empty(0, np.uint8), np.empty(0, np.int64), np.empty(0))
    count, size = cut_fragments(text, offsets, counts, known, nowhere, False)
    if size > MAX_TEXT_BYTES:
        raise TokenizerError(
            f"The distinct words hold {size:,} bytes, and Unigram training takes at most 4 GiB. "
            "Set min_word_count or max_words, or train on a sample."
        )
    fragments = Fragments(np.zeros(size + PADDING, np.uint8), np.zeros(count + 1, np.int64), np.empty(count))
    cut_fragments(text, offsets, counts, known, fragments, True)
    return fragments._replace(text=read_only(fragments.text))


def byte_counts(fragments: Fragments) -> Int64s:
    text, step = fragments.text[: fragments.offsets[-1]], 1 << 18  # `bincount` widens its input.
    tallies = np.zeros(STOP + 1, np.int64)
    for begin in range(0, len(text), step):
        tallies += np.bincount(text[begin : begin + step], minlength=STOP + 1)
    return tallies


def count_scale(fragments: Fragments) -> float:
    """What `frequent_substrings` divides the counts by, rounding up: a suffix keeps its count in 31 bits."""
    return max(1.0, float(fragments.weights.max(initial=0)) / (1 << 30))


def frequent_substrings(
    fragments: Fragments, limit: int, *, max_chars: int, every: bool, threads: int, floor: int = 1
) -> tuple[CandidatePieces, Int64s]:
    """The `limit` substrings that cover the most characters, and how many each covers. See `find_substrings`."""
    counts = np.ceil(fragments.weights / count_scale(fragments)).astype(np.int64)
    best = np.empty((0, 3), np.int64)

    def search(job: tuple[int, int, int]) -> Int64s:
        low, high, size = job
        sort = SuffixSort(
            suffixes=np.empty(size, np.int64),
            spare=np.empty(size, np.int64),
            codes=np.empty(size, np.int32),
            groups=np.empty((size + 1, 5), np.int64),
            labels=np.empty(CODE_POINTS + 2, np.int32),
            tallies=np.zeros(CODE_POINTS + 1, np.int64),
            totals=np.zeros(CODE_POINTS + 1, np.int64),
        )
        gather_suffixes(fragments, counts, low, high, sort.suffixes)
        sort.groups[0], pending = (0, size, 0, 0, 0), 1
        kept, found = np.empty((0, 3), np.int64), np.empty((limit, 3), np.int64)
        while pending:
            least = max(floor, _floor(kept, limit))
            pending, rows = find_substrings(fragments.text, sort, pending, max_chars, every, least, found)
            kept = _best_rows(np.concatenate((kept, found[:rows])), limit)
        return kept

    for rows in ordered_map(search, _jobs(byte_counts(fragments)), threads):
        best = _best_rows(np.concatenate((best, rows)), limit)
        floor = max(floor, _floor(best, limit))  # This only spares work: what it rules out is not among the best.
    covered, starts, sizes = best.T
    order = np.lexsort((sizes, starts, -covered))
    return CandidatePieces(starts[order], sizes[order]), covered[order]


def _jobs(tallies: Int64s) -> list[tuple[int, int, int]]:
    """Ranges of first bytes, and the number of suffixes in each. Only a job's own suffixes are ever in memory."""
    jobs = []
    for leads in _LEAD_BYTES:
        low, size = leads[0], 0
        for byte in leads:
            size += int(tallies[byte])
            if size >= _SUFFIXES_A_JOB or (size and byte == leads[-1]):
                jobs.append((low, byte, size))
                low, size = byte + 1, 0
    return jobs


def _floor(rows: Int64s, limit: int) -> int:
    return int(rows[:, 0].min()) if len(rows) == limit else 1


def _best_rows(rows: Int64s, limit: int) -> Int64s:
    """Keep the highest scores, in any order. Among equals the earlier, then the shorter, substring stays."""
    if len(rows) <= limit:
        return rows
    cut = np.partition(rows[:, 0], -limit)[-limit]
    above, tied = rows[rows[:, 0] > cut], rows[rows[:, 0] == cut]
    return np.concatenate((above, tied[np.lexsort((tied[:, 2], tied[:, 1]))[: limit - len(above)]]))
