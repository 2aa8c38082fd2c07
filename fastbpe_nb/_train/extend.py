"""Extend a BPE tokenizer on new text. Old tokens keep their ids, and old merges their order, ahead of the new."""

from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa

from .._errors import TokenizerError
from .._roles import with_roles
from .._spec import (
    BYTE_SPELLINGS,
    AddedToken,
    Bpe,
    Metaspace,
    Normalizer,
    PreTokenizer,
    TokenizerSpec,
    after_byte_level,
)
from .merges import learn_merges
from .options import TrainOptions
from .specials import template_tokens
from .tokens import bpe_of
from .words import CountedWords


def prepare_base(base: TokenizerSpec, options: TrainOptions) -> TokenizerSpec:
    """Check the options against the base, and add the special tokens that they name."""
    if not isinstance(base.model, Bpe):
        raise TokenizerError(
            f"Only a BPE tokenizer can be extended, and the base is {type(base.model).__name__}. "
            "Train a new one, or add tokens to it with add_tokens."
        )
    if after_byte_level(base.pre_tokenizers):
        raise TokenizerError(
            "The base splits text again after ByteLevel, even inside characters, so its words cannot be counted. "
            "Train a new tokenizer, or add tokens to it with add_tokens."
        )
    options.refuse("base= extends BPE", "train without base", "model")
    if options.byte_fallback not in (None, base.model.byte_fallback):
        options.refuse("The base decides on byte fallback", "train without base", "byte_fallback")
    if base.byte_level:
        options.refuse("The base is byte-level", "train without base", "character_coverage")
    template, special = template_tokens(options)
    special = (*(options.special_tokens or ()), *special)
    ordinary = base.vocab.keys() - {token.content for token in base.added_tokens}
    if clash := next((token for token in special if token in ordinary), None):
        raise TokenizerError(f"The special token {clash!r} is an ordinary token of the base. Spell it another way.")
    new = [token for token in dict.fromkeys(special) if token not in base.vocab]
    added = [AddedToken(n, token) for n, token in enumerate(new, len(base.spellings))]
    base = replace(base, added_tokens=(*base.added_tokens, *added), roles=with_roles(base).roles)
    # tokenizers numbers added tokens outside the model's vocabulary from its end, which is about to move.
    base = replace(base, model=replace(bpe_of(base), vocab=base.vocab))
    _require_room(base, options, "")
    return with_roles(base, **options.roles, chat_template=template)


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
    model = bpe_of(base)
    missing = [token for token in _alphabet(base, words, options) if token not in model.vocab]
    if missing:
        vocab = {**model.vocab, **dict(zip(missing, count(len(base.spellings))))}
        base = replace(base, model=replace(model, vocab=vocab))
        ways = "" if base.byte_level else " (a lower character_coverage takes fewer)"
        _require_room(base, options, f" with the {len(missing)} characters that it lacks{ways}")
    return learn_merges(base, words, options, from_units=False)


def _alphabet(base: TokenizerSpec, words: CountedWords, options: TrainOptions) -> list[str]:
    """A character that the base spells in bytes, or not at all, needs a token before it can merge."""
    model = bpe_of(base)
    if base.byte_level:
        present = np.zeros(256, bool)
        present[words.text[: words.offsets[-1]]] = True
        units = continuing = sorted(BYTE_SPELLINGS[byte] for byte in np.flatnonzero(present))
    else:
        units, continuing = words.alphabet(options.character_coverage)
    if prefix := model.continuing_subword_prefix:
        units = [*units, *(prefix + unit for unit in continuing)]
    return [*units, *(unit + model.end_of_word_suffix for unit in units)] if model.end_of_word_suffix else units


def _require_room(base: TokenizerSpec, options: TrainOptions, including: str) -> None:
    if options.vocab_size is not None and options.vocab_size < (least := len(base.spellings)):
        raise TokenizerError(
            f"vocab_size={options.vocab_size} is too small: it counts the base's tokens too, {least}{including}. "
            f"Ask for {least} or more, or give a number of merges. To cut a vocabulary down, use shrink."
        )
