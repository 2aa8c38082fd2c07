"""From rows of text to their words, for counting and for encoding alike."""

from functools import lru_cache

from .. import _spec as spec
from .._kernels.words import Words
from .normalizer import Normalizer
from .segments import Segments
from .splitter import Splitter


class WordFinder:
    """Normalize and split, as encoding does where there are no added tokens."""

    def __init__(self, normalizers: tuple[spec.Normalizer, ...], pre_tokenizers: tuple[spec.PreTokenizer, ...]) -> None:
        self.normalizer = Normalizer(normalizers)
        self.splitter = Splitter(pre_tokenizers, normalized=bool(normalizers))

    def __call__(self, rows: Segments) -> tuple[Segments, Words]:
        return self.splitter(self.normalizer(rows.traced() if self.splitter.needs_origins else rows), rows.offsets)


word_finder = lru_cache(maxsize=16)(WordFinder)
