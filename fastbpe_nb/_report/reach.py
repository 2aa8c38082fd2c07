"""The tokens that encoding can never produce, each with the reason."""

import codecs
import warnings
from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np

from .._arrow.buffers import pack
from .._encoding.word_encoder import WordEncoder
from .._kernels.words import Words
from .._models.bpe import merge_ids
from .._models.vocabulary import fallback_ids, token_bytes, unknown_id, word_marks
from .._spec import Bpe, TokenizerSpec
from .._text.segments import Segments
from .._text.splitter import first_words
from .._text.word_finder import word_finder

NOT_TEXT = "no valid text holds its bytes"
SPLIT = "the normalizer changes it or the splitter cuts it"
OUTRUN = "the model always splits it another way"
SHADOWED = "another token takes its text"

_CONTINUING = bytes(range(0x80, 0xC0))
# Around a token, these make it the start, the middle or the end of a word of each kind.
_NEIGHBOURS = ("", "a", " ", "1", "!", "A", "\n")


def whole_characters(data: bytes) -> bytes | None:
    """Leave out the parts of characters at both ends. Return None if no valid text holds the bytes."""
    rest = data.lstrip(_CONTINUING)
    try:
        return codecs.utf_8_decode(rest, "strict", False)[0].encode() if len(data) - len(rest) < 4 else None
    except UnicodeDecodeError:
        return None


def unreachable_ids(spec: TokenizerSpec) -> dict[int, str]:
    """Added tokens and the unknown token do not go through the model, and are left out."""
    fallback = fallback_ids(spec).tolist()
    aside = {unknown_id(spec), *fallback, *(token.id for token in spec.added_tokens)}
    tokens = {number: token for token, number in spec.model.vocab.items() if number not in aside}
    prefix, suffix, symbol = word_marks(spec)
    bodies = [token.removeprefix(prefix).removesuffix(suffix or symbol) for token in tokens.values()]
    texts = dict(zip(tokens, token_bytes(spec, bodies), strict=True))
    cores = {number: whole_characters(text) for number, text in texts.items()}

    reasons = {number: SHADOWED for number, token in enumerate(spec.spellings) if token and number not in aside}
    reasons = {number: reason for number, reason in reasons.items() if number not in tokens}
    for byte, number in enumerate(fallback):
        if number >= 0 and whole_characters(bytes([byte])) is None:
            reasons[number] = NOT_TEXT
        elif number >= 0 and byte < 0x80 and not (prefix or suffix) and chr(byte) in spec.model.vocab:
            reasons[number] = SHADOWED
    for number, body in zip(tokens, bodies, strict=True):
        only_a_mark = tokens[number] and not body
        matches_nothing = not texts[number] and not only_a_mark
        if cores[number] is None or matches_nothing:
            reasons[number] = NOT_TEXT
    reasons |= dict.fromkeys(_never_in_a_word(spec, {n: core for n, core in cores.items() if core}, tokens), SPLIT)
    rest = {number: text for number, text in texts.items() if text and number not in reasons}
    reasons |= dict.fromkeys(_outrun(spec, rest, tokens), OUTRUN)
    return dict(sorted(reasons.items()))


def _never_in_a_word(spec: TokenizerSpec, texts: dict[int, bytes], tokens: dict[int, str]) -> list[int]:
    """Try each text between several neighbours, until one word holds it in the place that its marks demand."""
    prefix, suffix, symbol = word_marks(spec)
    finder = word_finder(spec.normalizers, spec.pre_tokenizers)

    def fits(number: int, word: bytes) -> bool:
        token, text = tokens[number], texts[number]
        later = bool(prefix) and token.startswith(prefix)
        last = bool(suffix or symbol) and token.endswith(suffix or symbol)
        if prefix and not later:
            return word == text if last else word.startswith(text)
        return word[later:].endswith(text) if last else text in word[later:]

    left = list(texts)
    for mark, after, before in product(("▁", " "), _NEIGHBOURS, _NEIGHBOURS):
        if not left:
            break
        # A mark may stand in the text itself, or come from a space.
        tried = (texts[number].replace("▁".encode(), mark.encode()) for number in left)
        segments, words = finder(Segments(*pack(before.encode() + text + after.encode() for text in tried)))
        data = words.text.tobytes()
        spelled = [data[begin:end] for begin, end in zip(words.begins.tolist(), words.ends.tolist(), strict=True)]
        rows = zip(left, pairwise(first_words(segments, words).tolist()), strict=True)
        left = [number for number, (low, high) in rows if not any(fits(number, word) for word in spelled[low:high])]
    return left


def _outrun(spec: TokenizerSpec, texts: dict[int, bytes], tokens: dict[int, str]) -> Iterator[int]:
    """Wherever BPE or Unigram gives a token, it would give it for that stretch alone. So try each token alone."""
    model, marks = spec.model, word_marks(spec)
    if not any(marks) and texts:
        data, offsets = pack(texts.values())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of units that the vocabulary lacks
            ids, ends, _ = WordEncoder(spec).uncached(Words(data, *np.array([offsets[:-1], offsets[1:]], np.int32)))
        rows = zip(texts, pairwise([0, *ends.tolist()]), strict=True)
        yield from (number for number, (low, high) in rows if high != low + 1 or ids[low] != number)
    elif isinstance(model, Bpe) and not model.ignore_merges:  # A marked token cannot stand alone.
        made = set(merge_ids(model)[2].tolist())
        units = (len(tokens[number].removeprefix(marks[0]).removesuffix(marks[1])) for number in texts)
        yield from (number for number, size in zip(texts, units, strict=True) if size > 1 and number not in made)
