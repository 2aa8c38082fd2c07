"""The text that each id stands for, and the ids that stand for the same."""

from collections import defaultdict
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from .._kernels.jit import Int64s
from .._models.vocabulary import token_bytes
from .._spec import ByteLevel, TokenizerSpec, WordPieceDecoder
from .._text.decoder_plan import Plan, plan_of
from .._text.decoder_steps import spelled_bytes
from .._tokenizer import Tokenizer
from .histograms import Histogram

_duplicates: WeakKeyDictionary[Tokenizer, list[list[int]]] = WeakKeyDictionary()


def token_texts(spec: TokenizerSpec) -> list[bytes]:
    """Return the bytes that each id decodes to in the middle of a text: `Ġthe`, `▁the` and BERT's `the` give " the".

    A gap gives none. Where the decoders work on more than a token at a time, the spelling stands in.
    """
    # The clean-up would take the space from "." and make it a duplicate of "##.".
    steps = [
        replace(step, cleanup=False) if isinstance(step, WordPieceDecoder) else step for step in spec.decoders or ()
    ]
    spellings = [token or "" for token in spec.spellings]
    match plan_of(tuple(steps)):
        case Plan((), ByteLevel()) if spec.byte_level:  # The same bytes as below, several times as fast.
            texts = [
                text or spelled_bytes(token)
                for text, token in zip(token_bytes(spec, spellings), spellings, strict=True)
            ]
        case Plan() as plan if steps:
            texts = plan.token_bytes(spellings, 0)
        case _:
            texts = [
                text or token.encode() for text, token in zip(token_bytes(spec, spellings), spellings, strict=True)
            ]
    for token in spec.added_tokens:
        if spec.byte_level and token.content not in spec.model.vocab:
            texts[token.id] = token.content.encode()
    return [text if token else b"" for text, token in zip(texts, spellings, strict=True)]


def duplicates(tokenizer: Tokenizer) -> list[list[int]]:
    """Return each set of ids that spell one text, in rising order. A special token is no text."""
    if tokenizer not in _duplicates:
        spec = tokenizer._spec
        texts, ids_of = token_texts(spec), defaultdict(list)
        if len(set(texts)) < len(texts):
            for token, text in enumerate(texts):
                if text and token not in spec.special_ids:
                    ids_of[text].append(token)
        _duplicates[tokenizer] = [ids for ids in ids_of.values() if len(ids) > 1]
    return _duplicates[tokenizer]


def originals(tokenizer: Tokenizer) -> Int64s:
    """Return, for each id, the lowest id that spells its text."""
    lowest = np.arange(tokenizer.vocab_size)
    for ids in duplicates(tokenizer):
        lowest[ids] = ids[0]
    return lowest


def folded(histogram: Histogram, lowest: Int64s) -> Int64s:
    """Return the counts with those of duplicates added up. `lowest` is what `originals` gave."""
    ids = lowest[histogram.ids]
    if np.array_equal(ids, histogram.ids):
        return histogram.counts
    distinct, places = np.unique(ids, return_inverse=True)
    counts = np.zeros(len(distinct), np.int64)
    np.add.at(counts, places, histogram.counts)
    return counts
