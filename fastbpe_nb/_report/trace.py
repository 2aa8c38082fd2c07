"""How one text is split: its tokens, the merges that made them, and its other splits."""

import unicodedata
from typing import Any, NamedTuple

from .._encoding.encoder import Encoder
from .._encoding.strings import model_words
from .._errors import TokenizerError
from .._models.sampling import Sampling
from .._models.word_views import merge_steps
from .._tokenizer import Tokenizer, encoder_of

MAX_TRACED_WORD = 1000
"""In bytes. Listing a word's merges is quadratic, and the number of its splits has a digit for every few bytes."""


class Piece(NamedTuple):
    """A stretch of a text and its ids: several where they share a character, and none for text that is dropped."""

    text: str
    ids: tuple[int, ...]


def pieces(tokenizer: Tokenizer, text: str) -> list[Piece]:
    """Cut a text at the ends of its tokens. The pieces join up to the text."""
    ids = tokenizer.encode(text, add_special_tokens=False)
    spans: list[tuple[int, int, list[int]]] = []
    for token, (begin, end) in zip(ids, tokenizer.offsets(text), strict=True):
        # A combining mark stays with a letter that has several ids: their number is shown after the piece.
        if spans:
            last_begin, last_end, last_ids = spans[-1]
            is_mark = unicodedata.category(text[begin : begin + 1] or " ").startswith("M")
            if begin < last_end or last_begin == last_end or (is_mark and len(last_ids) > 1):
                last_ids.append(token)
                spans[-1] = (last_begin, max(end, last_end), last_ids)
                continue
        spans.append((begin, end, [token]))
    found, done = [], 0
    for begin, end, tokens in spans:
        found += [Piece(text[done:begin], ()), Piece(text[begin:end], tuple(tokens))]
        done = end
    return [piece for piece in (*found, Piece(text[done:], ())) if piece.text or piece.ids]


def trace(tokenizer: Tokenizer, text: str, *, sampling: Sampling | None = None, seed: int | None = None) -> Any:
    """Return a text's tokens and, for BPE without sampling, the merges of each distinct word in the order applied."""
    encoder = encoder_of(tokenizer)
    spec = encoder.spec
    ids = tokenizer.encode(text, add_special_tokens=False, sampling=sampling, seed=seed)
    shows_merges = spec.model.has_merges and sampling is None
    words = dict.fromkeys(model_words(encoder, text)) if shows_merges else {}
    return {
        "ids": ids,
        "tokens": [spec.spellings[token] for token in ids],
        "words": [_merges(encoder, word) for word in words],
    }


def splits(tokenizer: Tokenizer, word: str, *, sampling: Sampling | None, limit: int) -> dict[str, Any]:
    _require_short(sum(map(len, model_words(encoder_of(tokenizer), word))))
    likeliest = tokenizer.segmentations(word, sampling=sampling, limit=limit).to_pylist()
    return {"word": word, "segmentations": tokenizer.count_segmentations(word), "splits": likeliest}


def _require_short(size: int) -> None:
    if size > MAX_TRACED_WORD:
        raise TokenizerError(f"A word of {size:,} bytes is past the limit of {MAX_TRACED_WORD:,}. Give a shorter one.")


def _merges(encoder: Encoder, word: bytes) -> dict[str, Any]:
    _require_short(len(word))
    spelled = encoder.spec.spellings
    units, steps = merge_steps(encoder.words.model, word)
    ids, merges = units, []
    for step in steps:
        left, right = ids[step.place : step.place + 2]
        ids = step.applied_to(ids)
        merges.append(
            {"rank": step.rank, "left": spelled[left], "right": spelled[right], "tokens": [spelled[n] for n in ids]}
        )
    return {"word": word.decode(errors="replace"), "units": [spelled[token] for token in units], "merges": merges}
