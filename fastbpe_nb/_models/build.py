"""From a model's description to its tables."""

from .._arrow.buffers import pack
from .._kernels.models.word_level import WordLevelTables
from .._spec import Bpe, TokenizerSpec, Unigram, WordLevel
from .bpe import bpe_model
from .max_match import max_match_model
from .trie import build_trie
from .unigram import unigram_model
from .vocabulary import reachable_ids, token_bytes, unknown_id
from .word_model import WordModel


def word_model(spec: TokenizerSpec) -> WordModel:
    if isinstance(spec.model, Bpe):
        return bpe_model(spec)
    if isinstance(spec.model, Unigram):
        return unigram_model(spec)
    if isinstance(spec.model, WordLevel):
        trie = build_trie(*pack(token_bytes(spec, spec.model.vocab)), reachable_ids(spec))
        return WordModel(WordLevelTables(trie, unknown_id(spec)), 1, 0, cuttable=False)
    return max_match_model(spec)
