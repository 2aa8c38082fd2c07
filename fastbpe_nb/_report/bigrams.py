"""How well a bigram model of a tokenizer's ids predicts held-out text.

The corpus has two halves. Each is predicted by a model of the other, with interpolated Kneser-Ney smoothing.
"""

import numpy as np

from .._arrow.id_rows import IdRows
from .._kernels.jit import Floats, Int64s
from .histograms import KeyCounts

DISCOUNT = 0.75

# A key is group | half | previous id | id. The id `vocab_size` stands before each document.
_ID_BITS = 23
_HALF_SHIFT, _GROUP_SHIFT = 2 * _ID_BITS, 2 * _ID_BITS + 1
_ID_MASK, _PAIR_MASK, _UNGROUPED_MASK = ((1 << bits) - 1 for bits in (_ID_BITS, _HALF_SHIFT, _GROUP_SHIFT))


class Bigrams:
    """How often each id follows each other, in each group and half of a corpus. For one thread."""

    def __init__(self, vocab_size: int) -> None:
        self._vocab_size, self._table = vocab_size, KeyCounts()

    def count(self, rows: IdRows, groups: Int64s, halves: Int64s) -> None:
        lengths = np.diff(rows.offsets)
        ids = rows.ids[: rows.offsets[-1]].astype(np.int64)
        previous = np.roll(ids, 1)
        previous[rows.offsets[:-1][lengths > 0]] = self._vocab_size
        owners = np.repeat((groups << _GROUP_SHIFT) | (halves << _HALF_SHIFT), lengths)
        self._table.add(owners | (previous << _ID_BITS) | ids, np.ones(len(ids), np.int64))

    def absorb(self, other: "Bigrams", renumbered: Int64s) -> None:
        """Add another's counts. Its group g is our group renumbered[g]."""
        keys, counts = other._table.entries()
        groups = renumbered[keys >> _GROUP_SHIFT]
        self._table.add((groups << _GROUP_SHIFT) | (keys & _UNGROUPED_MASK), counts)

    def held_out_bits(self, groups: int) -> Floats:
        """Return the bits that each group's ids take. The models are of all groups together."""
        keys, counts = self._table.entries()
        order = np.argsort(keys)  # The sums must not depend on the order in which threads met the keys.
        keys, counts = keys[order], counts[order]
        pairs, halves, bits = keys & _PAIR_MASK, (keys >> _HALF_SHIFT) & 1, np.zeros(len(keys))
        for half in (0, 1):
            held_out = halves == half
            probabilities = self._probabilities(pairs[held_out], pairs[~held_out], counts[~held_out])
            bits[held_out] = -counts[held_out] * np.log2(probabilities)
        return np.bincount(keys >> _GROUP_SHIFT, bits, groups).astype(np.float64)

    def _probabilities(self, asked: Int64s, seen: Int64s, seen_counts: Int64s) -> Floats:
        size = self._vocab_size
        pairs, places = np.unique(seen, return_inverse=True)
        if not len(pairs):
            return np.full(len(asked), 1 / size)
        counts = np.bincount(places, seen_counts)
        context_counts = np.bincount(pairs >> _ID_BITS, counts, size + 1)
        followers = np.bincount(pairs >> _ID_BITS, minlength=size + 1)
        # After an unknown context, an id is as likely as it has many different predecessors, plus one.
        predecessors = np.bincount(pairs & _ID_MASK, minlength=size)
        fallback = ((predecessors + 1) / (len(pairs) + size))[asked & _ID_MASK]

        at = np.minimum(pairs.searchsorted(asked), len(pairs) - 1)
        discounted = np.where(pairs[at] == asked, counts[at] - DISCOUNT, 0)
        contexts = asked >> _ID_BITS
        mixed = (discounted + DISCOUNT * followers[contexts] * fallback) / np.maximum(context_counts[contexts], 1)
        return np.where(context_counts[contexts] > 0, mixed, fallback)
