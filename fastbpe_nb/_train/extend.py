"""Extend a tokenizer on new text. Old tokens keep their ids, and old merges their order, ahead of the new.

For every model, the new tokens come from merging pairs of the tokens into which the base splits the text.
"""

import math
from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa

from .._errors import TokenizerError
from .._models.vocabulary import token_bytes
from .._roles import with_roles
from .._spec import (
    BYTE_SPELLINGS,
    Bpe,
    Merges,
    Metaspace,
    Normalizer,
    PreTokenizer,
    TokenizerSpec,
    Unigram,
    WordPiece,
    after_byte_level,
)
from .merges import learn_merges
from .options import TrainOptions
from .scripts import in_scripts, script_rule
from .specials import chosen_roles, numbered_tokens, template_tokens
from .words import CountedWords

_MODEL_NAMES = {Bpe: "BPE", WordPiece: "WordPiece", Unigram: "Unigram"}


def prepare_base(base: TokenizerSpec, options: TrainOptions) -> TokenizerSpec:
    """Check the options against the base, and add the special tokens that they name."""
    _check_options(base, options)
    template, special = template_tokens(options)
    new_in_roles = [token for token in options.roles.values() if token not in base.vocab]
    special = (*(new_in_roles if options.special_tokens is None else options.special_tokens), *special)
    special += tuple(options.recipe.special_tokens(taken={*base.vocab, *special}))
    ordinary = base.vocab.keys() - {token.content for token in base.added_tokens}
    if clash := next((token for token in special if token in ordinary), None):
        raise TokenizerError(f"The special token {clash!r} is an ordinary token of the base. Spell it another way.")
    new = [token for token in dict.fromkeys(special) if token not in base.vocab]
    added = numbered_tokens(new, len(base.spellings), options)
    base = replace(base, added_tokens=(*base.added_tokens, *added), roles=with_roles(base).roles)
    # tokenizers numbers added tokens outside the model's vocabulary from its end, which is about to move.
    base = _with_tokens(base, [])
    _require_room(base, options, "")
    base = with_roles(base, **chosen_roles(options), chat_template=template)
    options.recipe.require_roles(base.roles)
    return base


def _check_options(base: TokenizerSpec, options: TrainOptions) -> None:
    model, way_out = base.model, "train without base"
    if (name := _MODEL_NAMES.get(type(model))) is None:
        raise TokenizerError(
            f"Only BPE, WordPiece and Unigram can be extended, and the base is {type(model).__name__}. "
            "Train a new one, or add tokens to it with add_tokens."
        )
    if after_byte_level(base.pre_tokenizers):
        raise TokenizerError(
            "The base splits text again after ByteLevel, even inside characters, so its words cannot be counted. "
            "Train a new tokenizer, or add tokens to it with add_tokens."
        )
    if options.model != name.lower():
        options.refuse(f"base= extends {name} here", way_out, "model")
    if not model.has_merges:
        options.refuse(f"The base is {name}, which keeps no merges", way_out, "search")
    if options.byte_fallback not in (None, model.byte_fallback):
        options.refuse("The base decides on byte fallback", way_out, "byte_fallback")
    if base.byte_level:
        options.refuse("The base is byte-level", way_out, "character_coverage")
    if model.end_of_word_suffix or model.end_of_word_symbol:
        options.refuse("The base's mark for the end of a word is spelled in Latin letters", way_out, "scripts")
    if options.scripts:
        options.refuse("Superwords change how all text is split", "leave out scripts", "superwords")


def counting_steps(base: TokenizerSpec) -> tuple[tuple[Normalizer, ...], tuple[PreTokenizer, ...]]:
    """How to find the words of new text.

    SentencePiece models encode whole lines, yet were trained on words. Without a split, new tokens would span words.
    """
    if not encodes_whole_lines(base):
        return base.normalizers, base.pre_tokenizers
    steps = tuple(replace(step, split=True) for step in base.pre_tokenizers if isinstance(step, Metaspace))
    return base.normalizers, steps or (Metaspace(prepend_scheme="never"),)


def encodes_whole_lines(spec: TokenizerSpec) -> bool:
    """Whether it is in SentencePiece's style: nothing but Metaspace splits text, and yet no token spans two words."""
    only_metaspace = all(isinstance(step, Metaspace) for step in spec.pre_tokenizers)
    marks_spaces = "▁" in spec.vocab and " " not in spec.vocab
    return only_metaspace and marks_spaces and not any("▁" in token.lstrip("▁") for token in spec.vocab)


def extend(base: TokenizerSpec, words: CountedWords, options: TrainOptions) -> tuple[TokenizerSpec, pa.Table]:
    missing = [token for token in _alphabet(base, words, options) if token not in base.vocab]
    if missing:
        base = _with_tokens(base, missing)
        ways = "" if base.byte_level else " (a lower character_coverage takes fewer)"
        _require_room(base, options, f" with the {len(missing)} characters that it lacks{ways}")
    rules = [script_rule(options.scripts)] if options.scripts else []
    merged, history = learn_merges(base, words, options, from_units=False, rules=rules)
    model = base.model
    if isinstance(model, Unigram):
        new_pieces = [piece or "" for piece in merged.spellings[len(base.spellings) :]]
        return replace(base, model=_with_joined_pieces(model, new_pieces, merged.model.merges)), history
    if isinstance(model, WordPiece):
        return replace(base, model=replace(model, vocab=merged.model.vocab)), history
    return merged, history


def _with_tokens(base: TokenizerSpec, tokens: list[str]) -> TokenizerSpec:
    """Put the added tokens into the model's own vocabulary, and then these."""
    model = base.model
    if not isinstance(model, Unigram):
        assert isinstance(model, Bpe | WordPiece)
        added = {token.content: token.id for token in base.added_tokens if base.spellings[token.id] == token.content}
        vocab = {**model.vocab, **added, **dict(zip(tokens, count(len(base.spellings))))}
        return replace(base, model=replace(model, vocab=vocab))
    beyond_model = base.spellings[len(model.pieces) :]
    if None in beyond_model:
        raise TokenizerError(
            f"The base has no token for the id {base.spellings.index(None)}, and Unigram's pieces can have no gaps. "
            "Close the gaps first, with shrink(len(base.vocab))."
        )
    new = (*filter(None, beyond_model), *tokens)
    scores = (min(model.scores),) * len(new)
    return replace(base, model=replace(model, pieces=model.pieces + new, scores=model.scores + scores))


def _with_joined_pieces(model: Unigram, new_pieces: list[str], merges: Merges) -> Unigram:
    """Score each new piece just above its two parts, so that it wins wherever they would.

    The old scores stay. Fitting them to the new text would change how all other text is split.
    """
    from .unigram import SCORE_STEP

    scores = dict(zip(model.pieces, model.scores, strict=True))
    for left, right in merges:
        steps = math.ceil((scores[left] + scores[right]) / SCORE_STEP) + 1
        scores[left + right] = max(scores.get(left + right, -math.inf), min(steps, -1) * SCORE_STEP)
    new_scores = tuple(scores[piece] for piece in new_pieces)
    return replace(model, pieces=(*model.pieces, *new_pieces), scores=model.scores + new_scores)


def _alphabet(base: TokenizerSpec, words: CountedWords, options: TrainOptions) -> list[str]:
    """A character that the base spells in bytes, or not at all, needs a token before it can merge."""
    model = base.model
    if base.byte_level:
        present = np.zeros(256, bool)
        present[words.text[: words.offsets[-1]]] = True
        units = continuing = sorted(BYTE_SPELLINGS[byte] for byte in np.flatnonzero(present))
    else:
        units, continuing = words.alphabet(options.character_coverage)
    if scripts := options.scripts:
        own = {unit for unit, data in zip(units, token_bytes(base, units), strict=True) if in_scripts(scripts, data)}
        units, continuing = ([unit for unit in some if unit in own] for some in (units, continuing))
    if prefix := model.continuing_subword_prefix:
        units = [*units, *(prefix + unit for unit in continuing)]
    return [*units, *(unit + model.end_of_word_suffix for unit in units)] if model.end_of_word_suffix else units


def _require_room(base: TokenizerSpec, options: TrainOptions, including: str) -> None:
    if options.vocab_size is not None and options.vocab_size < (least := len(base.spellings)):
        raise TokenizerError(
            f"vocab_size={options.vocab_size} is too small: it counts the base's tokens too, {least}{including}. "
            f"Ask for {least} or more, or give a number of merges. To cut a vocabulary down, use prune or shrink."
        )
