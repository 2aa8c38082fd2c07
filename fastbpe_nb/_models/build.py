"""From a model's description to its tables."""

from collections.abc import Callable

from .._arrow.buffers import pack
from .._kernels.models.word_level import WordLevelTables
from .._spec import Bpe, MaxMatch, TokenizerSpec, Unigram, WordLevel, WordPiece
from .bpe import bpe_model
from .max_match import max_match_model
from .trie import build_trie
from .unigram import unigram_model
from .vocabulary import reachable_ids, token_bytes, unknown_id
from .word_model import WordModel


def _word_level_model(spec: TokenizerSpec) -> WordModel:
    trie = build_trie(*pack(token_bytes(spec, spec.model.vocab)), reachable_ids(spec))
    return WordModel(WordLevelTables(trie, unknown_id(spec)), ids_per_byte=1, work_per_byte=0, cuttable=False)


BUILDERS: dict[type, Callable[[TokenizerSpec], WordModel]] = {
    Bpe: bpe_model,
    MaxMatch: max_match_model,
    Unigram: unigram_model,
    WordLevel: _word_level_model,
    WordPiece: max_match_model,
}


def word_model(spec: TokenizerSpec) -> WordModel:
    return BUILDERS[type(spec.model)](spec)
