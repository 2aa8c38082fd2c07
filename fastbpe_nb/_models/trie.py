"""Builds the trie that every search for tokens in text walks."""

import numpy as np

from .._errors import TokenizerError
from .._kernels.jit import Bytes, Int32s, Int64s
from .._kernels.models.trie import CELL_MARGIN, MAX_CELLS, Trie, TrieWork, fill_trie


def build_trie(data: Bytes, offsets: Int64s, ids: Int32s | None = None) -> Trie:
    """Key k is data[offsets[k] : offsets[k + 1]], and stands for the token ids[k] (by default k), below 2**24 - 1.

    Empty keys and those with a negative id are left out. Of equal keys the last counts.
    """
    ids = np.arange(len(offsets) - 1, dtype=np.int32) if ids is None else np.array(ids, np.int32)
    keys = np.flatnonzero((ids >= 0) & (np.diff(offsets) > 0))
    if not len(keys):  # Spares a job that needs no trie the compiling of one.
        return Trie(np.zeros(256, np.int64), np.zeros(0, np.int64))
    capacity = int(offsets[-1] - offsets[0]) * 5 // 4 + 4 * CELL_MARGIN
    while capacity <= MAX_CELLS:
        trie = Trie(np.zeros(capacity, np.int64), np.zeros(ids.max(initial=-1) + 1, np.int64))
        work = TrieWork(
            order=keys.astype(np.int32),
            spare=np.empty(len(keys), np.int32),
            jobs=np.empty((len(keys) + 1, 5), np.int32),
            labels=np.empty(258, np.int64),
            tallies=np.zeros(257, np.int64),
            cell_taken=np.zeros(capacity, np.uint8),
            base_taken=np.zeros(capacity, np.uint8),
        )
        if (used := fill_trie(data, offsets, ids, trie, work)) >= 0:
            return Trie(trie.cells[:used].copy(), trie.links)
        capacity *= 2
    raise TokenizerError(f"The tokens hold {offsets[-1]:,} bytes in all, too many to index. Use fewer or shorter ones.")
