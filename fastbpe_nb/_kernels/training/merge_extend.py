"""Spell words in the tokens of an existing BPE model, so that training goes on where that model ends."""

from ..jit import Int32s, Int64s, kernel
from .merge_corpus import HEAVY, ID_BITS, Corpus, close_word


@kernel
def append_words(corpus: Corpus, at: int, ids: Int32s, id_ends: Int32s, counts: Int64s) -> int:
    """As `spell_words`, for words that the model has encoded."""
    begin = 0
    for word in range(len(id_ends)):
        size = id_ends[word] - begin
        for i in range(size):
            corpus.cells[at + i] = min(counts[word], HEAVY) << ID_BITS | ids[begin + i]
        at, begin = close_word(corpus, at, at + size, counts[word]), begin + size
    return at
