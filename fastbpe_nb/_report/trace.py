"""How one text is split: its tokens, the merges that made them, and its other splits."""

import unicodedata
from typing import Any, NamedTuple

from .._encoding.strings import model_words
from .._errors import TokenizerError
from .._models.sampling import Sampling
from .._models.word_views import merge_steps
from .._tokenizer import Tokenizer, encoder_of, spec_of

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
        clings = (
            bool(spans) and len(spans[-1][2]) > 1 and unicodedata.category(text[begin : begin + 1] or " ")[0] == "M"
        )
        if spans and (begin < spans[-1][1] or spans[-1][0] == spans[-1][1] or clings):
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]), spans[-1][2])
        else:
            spans.append((begin, end, []))
        spans[-1][2].append(token)
    found, done = [], 0
    for begin, end, tokens in spans:
        found += [Piece(text[done:begin], ()), Piece(text[begin:end], tuple(tokens))]
        done = end
    return [piece for piece in (*found, Piece(text[done:], ())) if piece.text or piece.ids]


def trace(tokenizer: Tokenizer, text: str, *, sampling: Sampling | None = None, seed: int | None = None) -> Any:
    """Return a text's tokens and, for BPE without sampling, the merges of each distinct word in the order applied."""
    spec = spec_of(tokenizer)
    ids = tokenizer.encode(text, add_special_tokens=False, sampling=sampling, seed=seed)
    words = (
        dict.fromkeys(model_words(encoder_of(tokenizer), text)) if spec.model.has_merges and sampling is None else {}
    )
    return {
        "ids": ids,
        "tokens": [spec.spellings[token] for token in ids],
        "words": [_merges(tokenizer, word) for word in words],
    }


def splits(tokenizer: Tokenizer, word: str, *, sampling: Sampling | None, limit: int) -> dict[str, Any]:
    _require_short(sum(map(len, model_words(encoder_of(tokenizer), word))))
    likeliest = tokenizer.segmentations(word, sampling=sampling, limit=limit).to_pylist()
    return {"word": word, "segmentations": tokenizer.count_segmentations(word), "splits": likeliest}


def _require_short(size: int) -> None:
    if size > MAX_TRACED_WORD:
        raise TokenizerError(f"A word of {size:,} bytes is past the limit of {MAX_TRACED_WORD:,}. Give a shorter one.")


def _merges(tokenizer: Tokenizer, word: bytes) -> dict[str, Any]:
    _require_short(len(word))
    spelled = spec_of(tokenizer).spellings
    units, steps = merge_steps(encoder_of(tokenizer).words.model, word)
    ids, merges = units, []
    for step in steps:
        left, right = ids[step.place : step.place + 2]
        ids = step.applied_to(ids)
        merges.append(
            {"rank": step.rank, "left": spelled[left], "right": spelled[right], "tokens": [spelled[n] for n in ids]}
        )
    return {"word": word.decode(errors="replace"), "units": [spelled[token] for token in units], "merges": merges}
