"""From rows of text to their words, for counting and for encoding alike."""

from collections.abc import Sequence
from functools import lru_cache

from .. import _spec as spec
from .._kernels.words import Words
from .._kernels.workspace import Workspace
from .normalizer import Normalizer, normalizer_steps
from .program import ONE_TILE, Pool, Program, Step, segments_of, tracing
from .segments import Segments
from .splitter import needs_origins, splitter_steps


def word_steps(
    normalizers: tuple[spec.Normalizer, ...], pre_tokenizers: tuple[spec.PreTokenizer, ...], *more: Step
) -> Sequence[Step]:
    """Normalize and split, as encoding does where there are no added tokens."""
    traced = [tracing()] if needs_origins(normalizers, pre_tokenizers) else []
    return [*traced, *normalizer_steps(normalizers), *splitter_steps(pre_tokenizers, *more)]


def words_in(work: Workspace) -> tuple[Segments, Words]:
    """Copy the words out of the workspace, and the segments as they stand in the words' text."""
    segments = segments_of(work)
    return segments, Words(segments.text, work.begins.copy(), work.ends.copy())


class WordFinder:
    """`word_steps` for a caller in Python. Safe across threads."""

    def __init__(self, normalizers: tuple[spec.Normalizer, ...], pre_tokenizers: tuple[spec.PreTokenizer, ...]) -> None:
        self.normalizer = Normalizer(normalizers)
        self._programs = Pool(lambda: Program(word_steps(normalizers, pre_tokenizers), tile_bytes=ONE_TILE))

    def __call__(self, rows: Segments) -> tuple[Segments, Words]:
        with self._programs.borrowed() as program:
            program.run(rows)
            found = words_in(program.work)
            program.release()
        return found


word_finder = lru_cache(maxsize=16)(WordFinder)
