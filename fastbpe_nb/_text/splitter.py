"""Run a tokenizer's pre-tokenizers: from normalized text to words."""

import codecs
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from .. import _spec as spec
from .._arrow.buffers import padded
from .._errors import TokenizerError
from .._kernels.jit import Int64s
from .._kernels.text.splitting import CharClass
from .._kernels.words import Words
from .._presets import PATTERNS
from .code_point_ranges import Ranges, first_bytes, of_chars, paint, union
from .edits import MAX_TEXT_BYTES, check_expansion
from .known_patterns import KNOWN_PATTERNS, mark_known_words
from .pattern import matcher
from .pattern_syntax import Chars, Sequence
from .pieces import SplitText, with_marks
from .segments import Segments
from .unicode import code_points

_GPT2 = spec.Split(spec.Regex(PATTERNS["gpt2"]))
Cut = Callable[[SplitText], None]


def _char_class(chars: Ranges) -> CharClass:
    return CharClass(paint([(chars, 1)]), first_bytes(chars))


@cache
def _named_class(name: str) -> CharClass:
    return _char_class(union(code_points(name)))


def _at_class(chars: CharClass, behavior: spec.Behavior, invert: bool = False) -> Cut:
    return partial(SplitText.split_at_class, chars=chars, behavior=behavior, invert=invert)


def known_pattern(step: spec.PreTokenizer) -> spec.Regex | None:
    """The built-in pattern whose matches are the step's words, if there is one."""
    if isinstance(step, spec.ByteLevel) and step.use_regex:
        step = _GPT2
    if not isinstance(step, spec.Split) or not isinstance(step.pattern, spec.Regex):
        return None
    # These patterns match all of any text, so keeping the matches is isolating them.
    isolates = step.behavior == "Isolated" or (step.behavior == "Removed" and step.invert)
    return step.pattern if isolates and step.pattern in KNOWN_PATTERNS else None


def _cuts(step: spec.PreTokenizer) -> list[Cut]:
    """What a step does after any rewriting of the text."""
    if pattern := known_pattern(step):
        return [lambda pieces: mark_known_words(pattern, pieces.segments.text, pieces.segments.size, pieces.starts)]
    match step:
        case spec.Split(source, behavior, invert):
            match (found := matcher(source)).tree:
                case Chars(chars) | Sequence([Chars(chars)]):
                    return [_at_class(_char_class(chars), behavior, invert)]
            return [partial(SplitText.split_at_pattern, matcher=found, behavior=behavior, invert=invert)]
        case spec.CharDelimiterSplit(delimiter):
            return [_at_class(_char_class(of_chars(delimiter)), "Removed")]
        case spec.WhitespaceSplit():
            return [_at_class(_named_class("rust_space"), "Removed")]
        case spec.Whitespace():
            return [*_cuts(spec.WhitespaceSplit()), _at_class(_named_class("rust_word"), "Contiguous")]
        case spec.Punctuation(behavior):
            return [_at_class(_named_class("rust_punctuation"), behavior)]
        case spec.BertPreTokenizer():
            return _cuts(spec.WhitespaceSplit()) + _cuts(spec.Punctuation())
        case spec.Digits(individual):
            return [_at_class(_named_class("rust_numeric"), "Isolated" if individual else "Contiguous")]
    return []


class _Rewrite:
    """Metaspace, and ByteLevel's prefix space: they put a mark before pieces.

    Metaspace cuts before every space and mark first, so that only a piece's first character ever needs replacing.
    """

    def __init__(self, step: spec.Metaspace | spec.ByteLevel) -> None:
        self._step = step if isinstance(step, spec.Metaspace) else spec.Metaspace(" ", "always", split=False)
        self._spaces = _char_class(of_chars(" " + self._step.replacement)) if step is self._step else None
        self.first_only = self._step.prepend_scheme == "first"

    def __call__(self, pieces: SplitText, rows: Int64s) -> SplitText:
        segments, step = pieces.segments, self._step
        uncut = None if step.split else pieces.words()
        if self._spaces:
            pieces.split_at_class(self._spaces, "MergedWithNext")
        words = pieces.words()
        wanted = np.full(len(words.begins), step.prepend_scheme == "always")
        if self.first_only:
            wanted = np.isin(words.begins if segments.origins is None else segments.origins[words.begins, 0], rows)
        each = with_marks(segments, words, step.replacement.encode(), wanted.view(np.uint8))
        bounds = each.offsets
        if uncut is not None:
            bounds = np.append(bounds[np.searchsorted(words.begins, uncut.begins)], bounds[-1])
        return SplitText(each._replace(offsets=each.offsets[first_words(segments, words)]), bounds)


def _rewrite(step: spec.PreTokenizer) -> _Rewrite | None:
    rewrites = isinstance(step, spec.Metaspace) or (isinstance(step, spec.ByteLevel) and step.add_prefix_space)
    return _Rewrite(step) if rewrites else None  # type: ignore[arg-type]


def first_words(segments: Segments, words: Words) -> Int64s:
    """Segment s holds the words from the s-th number up to the next."""
    return np.searchsorted(words.begins, segments.offsets.astype(np.int32))


def _cut_as_spelled(words: Words, size: int, cuts: list[Cut]) -> Words:
    """Steps after ByteLevel see each byte as its printable stand-in, and so may cut inside a character.

    Falcon's Digits takes the second byte of `в` for `²`.
    """
    spelled = codecs.charmap_decode(words.text[:size].data, "strict", spec.BYTE_SPELLINGS)[0].encode()
    if len(spelled) > MAX_TEXT_BYTES:
        raise TokenizerError("Spelling its bytes makes a document larger than 2 GiB. Cut it into several rows.")
    text = padded(spelled)
    places = np.flatnonzero(text[: len(spelled) + 1] & 0xC0 != 0x80).astype(np.int32)  # of each byte, and of the end
    edges = places[np.r_[0, np.column_stack([words.begins, words.ends]).ravel(), size]]
    pieces = SplitText(Segments(text, np.array([0, len(spelled)])), edges.astype(np.int64))
    pieces.drop(edges[::2].copy(), edges[1::2].copy())
    for cut in cuts:
        cut(pieces)
    _, begins, ends = pieces.words()
    return Words(words.text, *(places.searchsorted(each).astype(np.int32) for each in (begins, ends)))


class Splitter:
    def __init__(self, steps: tuple[spec.PreTokenizer, ...], *, normalized: bool) -> None:
        late = spec.after_byte_level(steps)
        self._steps = [(_rewrite(step), _cuts(step)) for step in steps[: len(steps) - len(late)]]
        self._late_cuts = [cut for step in late for cut in _cuts(step)]
        rewrites = [rewrite for rewrite, _ in self._steps if rewrite]
        # Which piece is a row's first is told by its place in the original text.
        self.needs_origins = any(rewrite.first_only for rewrite in rewrites[0 if normalized else 1 :])

    def __call__(
        self, segments: Segments, rows: Int64s, skipped: NDArray[np.bool_] | None = None
    ) -> tuple[Segments, Words]:
        """Return the words, and the segments as they stand in the words' text. `rows` are the original offsets."""
        pieces = SplitText(segments, segments.offsets)
        if skipped is not None:
            bounds = segments.offsets.astype(np.int32)
            pieces.drop(bounds[:-1][skipped], bounds[1:][skipped])
        for rewrite, cuts in self._steps:
            if rewrite:
                pieces = rewrite(pieces, rows)
                check_expansion(len(segments.text) + len(segments.offsets), pieces.segments.size)
            for cut in cuts:
                cut(pieces)
        if self._late_cuts:
            return pieces.segments, _cut_as_spelled(pieces.words(), pieces.segments.size, self._late_cuts)
        return pieces.segments, pieces.words()
