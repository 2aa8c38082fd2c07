"""One tokenizer's token counts in each group of a corpus."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._kernels.corpus.histograms import ID_BITS, add_counts, count_ids
from .._kernels.jit import Int32s, Int64s

_ID_MASK = (1 << ID_BITS) - 1


class Histogram(NamedTuple):
    """The ids that occur, in rising order, and how often."""

    ids: Int64s
    counts: Int64s


def added(histograms: list[Histogram], vocab_size: int) -> Histogram:
    counts = np.zeros(vocab_size, np.int64)
    for histogram in histograms:
        counts[histogram.ids] += histogram.counts
    ids = np.flatnonzero(counts)
    return Histogram(ids, counts[ids])


class KeyCounts:
    """A hash table of sums, which grows with its keys."""

    def __init__(self) -> None:
        self._slots, self._filled = np.zeros((2, 2), np.int64), 0

    def entries(self) -> tuple[Int64s, Int64s]:
        taken = np.flatnonzero(self._slots[:, 1] > 0)
        return self._slots[taken, 0], self._slots[taken, 1]

    def add(self, keys: Int64s, counts: Int64s) -> None:
        needed = 3 * (self._filled + len(keys)) // 2  # A third of the slots stay free.
        if needed >= len(self._slots):
            held = self.entries()
            self._slots, self._filled = np.zeros((1 << needed.bit_length(), 2), np.int64), 0
            self.add(*held)
        slot_bits = len(self._slots).bit_length() - 1
        self._filled += add_counts(self._slots, 64 - slot_bits, keys, counts)


class Histograms:
    """Memory follows the distinct pairs of group and id, whatever the size of the corpus. For one thread."""

    def __init__(self, vocab_size: int) -> None:
        self._scratch = np.zeros(vocab_size, np.int32)
        self._table = KeyCounts()

    def count(self, ids: Int32s, offsets: Int64s, groups: Int64s) -> None:
        """Row r is ids[offsets[r] : offsets[r + 1]], and belongs to groups[r], which is below 65,536."""
        room = min(len(ids), len(self._scratch) * (int(groups.max(initial=0)) + 1)) + 1
        keys, counts = np.empty((2, room), np.int64)
        order = np.argsort(groups.astype(np.uint16), kind="stable")  # a radix sort
        found = count_ids(ids, offsets, groups, order, self._scratch, keys, counts)
        self._table.add(keys[:found], counts[:found])

    def absorb(self, other: "Histograms", renumbered: Int64s) -> None:
        """Add another's counts. Its group g is our group renumbered[g]."""
        keys, counts = other._table.entries()
        groups, ids = renumbered[keys >> ID_BITS], keys & _ID_MASK
        self._table.add((groups << ID_BITS) | ids, counts)

    def by_group(self, groups: int) -> list[Histogram]:
        keys, counts = self._table.entries()
        order = np.argsort(keys)
        keys, counts = keys[order], counts[order]
        bounds = keys.searchsorted(np.arange(groups + 1) << ID_BITS)
        return [Histogram(keys[low:high] & _ID_MASK, counts[low:high]) for low, high in pairwise(bounds)]
