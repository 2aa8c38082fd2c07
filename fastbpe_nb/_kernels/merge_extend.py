"""Spell words in the tokens of an existing BPE model, so that training goes on where that model ends."""

from .bpe import BpeTables, encode_bpe
from .jit import Bytes, Int32s, Int64s, kernel
from .merge_corpus import HEAVY, ID_BITS, Corpus, close_word


@kernel
def encode_words(
    corpus: Corpus,
    at: int,
    scratch: tuple[BpeTables, Int32s, Int32s, Int64s],
    text: Bytes,
    offsets: Int64s,
    counts: Int64s,
    chosen: Int64s,
) -> int:
    """As `spell_words`. `scratch` is the model, and the arrays that its kernel needs for the longest word."""
    model, ids, ends, work = scratch
    for k in range(len(chosen)):
        word = chosen[k]
        size = encode_bpe(model, text, offsets[word], offsets[word + 1], ids, ends, work)
        for i in range(size):
            corpus.cells[at + i] = min(counts[word], HEAVY) << ID_BITS | ids[i]
        at = close_word(corpus, at, at + size, counts[word])
    return at
