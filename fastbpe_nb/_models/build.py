"""From a model's description to its tables."""

from .._kernels.word_level import WordLevelTables
from .._spec import Bpe, TokenizerSpec, Unigram, WordLevel
from .bpe import bpe_model
from .max_match import max_match_model
from .unigram import unigram_model
from .vocabulary import unknown_id, vocabulary_trie
from .word_model import WordModel


def word_model(spec: TokenizerSpec) -> WordModel:
    if isinstance(spec.model, Bpe):
        return bpe_model(spec)
    if isinstance(spec.model, Unigram):
        return unigram_model(spec)
    if isinstance(spec.model, WordLevel):
        return WordModel(WordLevelTables(vocabulary_trie(spec), unknown_id(spec)), 1, 0, cuttable=False)
    return max_match_model(spec)
