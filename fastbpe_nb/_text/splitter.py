"""The steps of a tokenizer's pre-tokenizers: from normalized text to words."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from .. import _spec as spec
from .._kernels.jit import Int64s
from .._kernels.text import pieces
from .._kernels.text.scanner import scan
from .._kernels.words import Words
from .._presets import PATTERNS
from .code_point_ranges import of_chars, union
from .edits import refuse_size
from .pattern import Matcher, matcher
from .pattern_syntax import Chars, Node
from .program import Step, in_python
from .scanner import Cut, TooManyStates, build_scanner
from .segments import Segments
from .slow_splitting import split_at_matches, warn_of_slow
from .unicode import code_points

_PREPENDS = {"never": pieces.NEVER, "first": pieces.FIRST, "always": pieces.ALWAYS}


class Splitting(NamedTuple):
    """What every pre-tokenizer comes down to, besides marks: a pattern, and what to do at its matches."""

    matcher: Matcher
    behavior: spec.Behavior = "Isolated"
    invert: bool = False
    on_bytes: bool = False


class MarkAtStart(spec.Metaspace):
    """Metaspace for a model that reads a space as the mark: only the start of a piece gets one."""


def splitting_at(tree: Node, behavior: spec.Behavior) -> Splitting:
    return Splitting(Matcher(tree), behavior)


def _at_class(name: str, behavior: spec.Behavior) -> Splitting:
    return splitting_at(Chars(union(code_points(name))), behavior)


@lru_cache(maxsize=64)
def _splittings(step: spec.PreTokenizer) -> tuple[Splitting, ...]:
    match step:
        case spec.ByteLevel(use_regex=True):
            return (Splitting(matcher(spec.Regex(PATTERNS["gpt2"]))),)
        case spec.Split(pattern, behavior, invert):
            return (Splitting(matcher(pattern), behavior, invert),)
        case spec.Metaspace(replacement, split=True):
            return (splitting_at(Chars(of_chars(" " + replacement)), "MergedWithNext"),)
        case spec.CharDelimiterSplit(delimiter):
            return (splitting_at(Chars(of_chars(delimiter)), "Removed"),)
        case spec.WhitespaceSplit():
            return (_at_class("rust_space", "Removed"),)
        case spec.Whitespace():
            return (_at_class("rust_space", "Removed"), _at_class("rust_word", "Contiguous"))
        case spec.Punctuation(behavior):
            return (_at_class("rust_punctuation", behavior),)
        case spec.BertPreTokenizer():
            return (_at_class("rust_space", "Removed"), _at_class("rust_punctuation", "Isolated"))
        case spec.Digits(individual):
            return (_at_class("rust_numeric", "Isolated" if individual else "Contiguous"),)
    return ()


def treats_alike(step: spec.PreTokenizer, first: str, second: str) -> bool:
    """Whether a step splits a text at the same places if one of these characters is put for the other."""
    codes = np.array([ord(first), ord(second)])
    automata = [splitting.matcher.dfa for splitting in _splittings(step)]
    return not _marking(step) and all(dfa and len(set(dfa.classes_of(codes))) == 1 for dfa in automata)


def _marking(step: spec.PreTokenizer) -> pieces.Marking | None:
    """Metaspace, and ByteLevel's prefix space, put a mark before pieces."""
    match step:
        case spec.Metaspace(replacement, scheme):
            mark, prepend = replacement.encode(), _PREPENDS[scheme]
        case spec.ByteLevel(add_prefix_space=True):
            mark, prepend = b" ", pieces.ALWAYS
        case _:
            return None
    return pieces.Marking(mark=int.from_bytes(mark, "little"), mark_size=len(mark), prepend=prepend)


@lru_cache(maxsize=32)
def scanning(splittings: tuple[Splitting, ...]) -> list[Step]:
    """One pass for all of them, or as few as their states allow."""
    if not splittings:
        return []
    cuts = [Cut(each.matcher.dfa, *each[1:]) for each in splittings if each.matcher.dfa]
    try:
        if len(cuts) == len(splittings):
            return [Step(scan, build_scanner(cuts))]
    except TooManyStates:
        if len(splittings) == 1:
            warn_of_slow(splittings[0].matcher)
    if len(splittings) == 1:
        return [Step(pieces.list_words), in_python(partial(split_at_matches, *splittings[0]))]
    half = len(splittings) // 2
    return scanning(splittings[:half]) + scanning(splittings[half:])


def _actions(steps: tuple[spec.PreTokenizer, ...]) -> Iterator[Splitting | Step]:
    early = len(steps) - len(spec.after_byte_level(steps))
    for step in steps[:early]:
        is_metaspace = isinstance(step, spec.Metaspace)
        if is_metaspace:
            yield from _splittings(step)
        if marking := _marking(step):
            yield Step(pieces.note_words)
            if is_metaspace and not _splittings(step) and not isinstance(step, MarkAtStart):
                yield Step(pieces.cut_at_spaces)
            yield Step(pieces.list_words)
            yield Step(pieces.add_marks, marking, refuse_size)
        if not is_metaspace:
            yield from _splittings(step)
    # These may cut inside a character: Falcon's Digits takes the second byte of `в` for `²`.
    for step in steps[early:]:
        yield from (each._replace(on_bytes=True) for each in _splittings(step))


def splitter_steps(steps: tuple[spec.PreTokenizer, ...], *more: Splitting | Step) -> list[Step]:
    """The steps that leave the words in the workspace. `more` comes after the pre-tokenizers."""
    made = [Step(pieces.open_pieces)]
    for kind, group in groupby([*_actions(steps), *more], key=type):
        actions: Any = tuple(group)
        made += scanning(actions) if kind is Splitting else actions
    return [*made, Step(pieces.list_words)]


def needs_origins(normalizers: tuple[spec.Normalizer, ...], steps: tuple[spec.PreTokenizer, ...]) -> bool:
    """Metaspace tells a row's first piece by its place in the original text, which earlier steps may have rewritten."""
    markings = [marking for marking in map(_marking, steps) if marking]
    return any(marking.prepend == pieces.FIRST for marking in markings[0 if normalizers else 1 :])


def first_words(segments: Segments, words: Words) -> Int64s:
    """Segment s holds the words from the s-th number up to the next."""
    return np.searchsorted(words.begins, segments.offsets.astype(np.int32))
