"""What the word cache needs to know about a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.jit import Int32s, Int64s
from .._kernels.models.by_tables import encode_words
from .._kernels.models.short_merges import BLOCK_WORK
from .._kernels.words import Words


@dataclass
class WordModel:
    """Each model has a named tuple of tables, which picks its kernel:

        encode_words(tables, words, ids, ends, work, id_ends) -> -1, or the first word that failed

    Word w gets ids[id_ends[w - 1] : id_ends[w]], and `ends` says how many of its bytes are covered after each id.
    A token that ends where the one before it ends shares that token's span. A word fails if it needs an unknown
    token and the model has none. The kernels take many words at once so that their cache misses overlap.
    """

    tables: Any
    ids_per_byte: int
    work_per_byte: int
    # Whether a word may be cut between two units that are tokens and stand side by side in no token.
    cuttable: bool
    lattice_vocabulary: Any = None  # the samplers' tables, once they are needed

    def room(self, size: int) -> int:
        """How long `ids` and `ends` must be for words of `size` bytes in all."""
        return (size + 32) * self.ids_per_byte

    def work(self, longest: int) -> Int64s:
        """Scratch space for words of up to `longest` bytes. No model needs more for a block than BPE."""
        return np.empty(BLOCK_WORK + longest * self.work_per_byte, np.int64)

    def arrays(self, words: Words) -> tuple[Int32s, Int32s, Int64s, Int32s]:
        """`ids`, `ends`, `work` and `id_ends`."""
        sizes = words.ends - words.begins
        room, work = self.room(int(sizes.sum())), self.work(int(sizes.max(initial=0)))
        return np.empty(room, np.int32), np.empty(room, np.int32), work, np.empty(len(sizes), np.int32)

    def encode(self, words: Words) -> tuple[Int32s, Int32s, Int32s, int]:
        """Return `ids`, `ends`, `id_ends` and the word that failed, or -1."""
        ids, ends, work, id_ends = self.arrays(words)
        return ids, ends, id_ends, encode_words(self.tables, words, ids, ends, work, id_ends)
