"""From a model's description to its tables."""

from .._spec import TokenizerSpec
from .bpe import bpe_model
from .word_model import WordModel


def word_model(spec: TokenizerSpec) -> WordModel:
    return bpe_model(spec)
