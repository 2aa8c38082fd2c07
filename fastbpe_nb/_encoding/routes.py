"""Quicker ways to the same ids, for tokenizers whose own words are too long to come again in the cache."""

from dataclasses import replace
from typing import NamedTuple

from .. import _spec as spec
from .._kernels.text.pieces import note_words
from .._text.program import Step
from .._text.splitter import MarkAtStart, Splitting, treats_alike
from .joins import SPACE_MARK, byte_cuts, splitting_before_marks, with_space_as_mark
from .word_encoder import WordEncoder

_MARKING = spec.Replace(" ", SPACE_MARK)
_UNMARKING = spec.Replace(SPACE_MARK, " ")


class Route(NamedTuple):
    """The parts of a pipeline that may differ from the tokenizer's own."""

    normalizers: tuple[spec.Normalizer, ...]
    pre_tokenizers: tuple[spec.PreTokenizer, ...]
    words: WordEncoder
    cuts: tuple[Step | Splitting, ...] = ()  # follow the pre-tokenizers
    more_merging: tuple[Step, ...] = ()  # follows the cache
    is_unmarked: bool = False  # Its normalized text has a space wherever the tokenizer's has a mark.


def own_route(tokenizer: spec.TokenizerSpec, words: WordEncoder) -> Route:
    return Route(tokenizer.normalizers, tokenizer.pre_tokenizers, words)


def route_by_words(tokenizer: spec.TokenizerSpec, words: WordEncoder) -> Route:
    """Make words of a text that no pre-tokenizer splits at its spaces, as Llama 2's."""
    route = own_route(tokenizer, words)
    splits_already = any(isinstance(step, spec.Metaspace) and step.split for step in tokenizer.pre_tokenizers)
    if splits_already or tokenizer.byte_level or words.may_drop or not words.model.cuttable:
        return route
    if ord(SPACE_MARK) not in words.neighbours.alone:
        return route
    if isinstance(tokenizer.model, spec.Bpe) and (unmarked := _keeping_spaces(tokenizer, route)):
        spaced = _reading_space_as_mark(tokenizer, words)
        return unmarked._replace(words=spaced, cuts=(byte_cuts(spaced.neighbours),))
    return route._replace(cuts=(splitting_before_marks(words.neighbours),))


def _keeping_spaces(tokenizer: spec.TokenizerSpec, route: Route) -> Route | None:
    """Leave spaces as they are. A mark takes three bytes, and writing them costs half as much as encoding."""
    match route.pre_tokenizers:
        case (spec.Metaspace(replacement, scheme),) if replacement == SPACE_MARK:
            return route._replace(pre_tokenizers=(MarkAtStart(replacement, scheme, split=False),))
    match route.normalizers:
        case (*earlier, spec.Prepend(prefix), last) if last == _MARKING:
            normalizers = (*earlier, spec.Prepend(prefix.replace(SPACE_MARK, " ")))
        case (*earlier, last) if last == _MARKING:
            normalizers = tuple(earlier)
        case (*earlier, spec.SentencePieceNormalizer(escape_whitespaces=True, remove_extra_whitespaces=False) as last):
            normalizers = (*earlier, replace(last, escape_whitespaces=False))
        case _:
            return None
    # Gemma splits at spaces, of which its normalizer has left none.
    splitting = tuple(step for step in route.pre_tokenizers if not _splits_at_spaces(step))
    sees_spaces = any(token.normalized and (token.lstrip or token.rstrip) for token in tokenizer.added_tokens)
    if sees_spaces or not all(treats_alike(step, " ", SPACE_MARK) for step in splitting):
        return None
    return route._replace(normalizers=(*normalizers, _UNMARKING), pre_tokenizers=splitting, is_unmarked=True)


def _splits_at_spaces(step: spec.PreTokenizer) -> bool:
    return isinstance(step, spec.Split) and step.pattern == " " and not step.invert


def _reading_space_as_mark(tokenizer: spec.TokenizerSpec, words: WordEncoder) -> WordEncoder:
    units = words.model.tables.units.copy()
    units[ord(" ")] = units[ord(SPACE_MARK)]
    model = replace(words.model, tables=words.model.tables._replace(units=units))
    return WordEncoder(tokenizer, model, with_space_as_mark(words.neighbours))


def route_in_stages(tokenizer: spec.TokenizerSpec, words: WordEncoder) -> Route | None:
    """For superwords: take the ids of single words from the cache, and apply the later merges to those. No spans."""
    if not (tokenizer.byte_level and isinstance(tokenizer.model, spec.Bpe) and words.model.cuttable):
        return None
    from .stages import stages_of

    if words.may_drop or (stages := stages_of(tokenizer, tokenizer.model)) is None:
        return None
    first, merge_late = stages
    first_words = WordEncoder(first)
    cuts = Step(note_words), byte_cuts(first_words.neighbours)
    return own_route(tokenizer, first_words)._replace(cuts=cuts, more_merging=(merge_late,))
