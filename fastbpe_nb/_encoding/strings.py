"""One Python string at a time: its ids, and where its tokens stand."""

from itertools import pairwise
from typing import Any

import numpy as np

from .._arrow.buffers import pack, utf8
from .._arrow.id_rows import IdRows
from .._errors import RowError, TokenizerError
from .._spec import MAX_DOCUMENT_BYTES, ByteLevel
from .._text.added_tokens import TEXT
from .._text.segments import Segments
from .._text.splitter import first_words
from .encoder import EncodeOptions, Encoder


def as_row(text: Any) -> Segments:
    if not isinstance(text, str):
        advice = "Decode bytes first, and give many texts to encode_batch."
        raise TokenizerError(f"Expected a string, not {type(text).__name__}. {advice}")
    if len(text) > MAX_DOCUMENT_BYTES or len(data := utf8(text)) > MAX_DOCUMENT_BYTES:
        raise TokenizerError("The text is over the limit of 1 GiB for a document. Cut it into several.")
    return Segments(*pack([data]))


def encode_one(encoder: Encoder, text: Any, options: EncodeOptions) -> IdRows:
    try:
        return encoder.encode_text(as_row(text), options, 0)
    except RowError as error:
        raise TokenizerError(error.problem[:1].upper() + error.problem[1:]) from None


def words_of(encoder: Encoder, text: Any) -> list[bytes | int]:
    """A short text's words, and between them the ids of its added tokens."""
    marked, words = encoder.split(as_row(text), EncodeOptions())
    spelled = [bytes(words.text[begin:end]) for begin, end in zip(words.begins, words.ends, strict=True)]
    segments = zip(marked.tokens.tolist(), pairwise(first_words(marked.segments, words)), strict=True)
    return [part for token, (low, high) in segments for part in (spelled[low:high] if token == TEXT else [token])]


def model_words(encoder: Encoder, text: Any) -> list[bytes]:
    return [word for word in words_of(encoder, text) if isinstance(word, bytes)]


def in_characters(
    encoder: Encoder, rows: Segments, ids: np.ndarray, offsets: np.ndarray, spans: np.ndarray
) -> np.ndarray:
    data, lengths = rows.text[: rows.size], np.diff(offsets)
    char_starts = np.flatnonzero(data & 0xC0 != 0x80)
    row_starts = np.repeat(rows.offsets[:-1], lengths)[:, None]
    byte_spans = spans + row_starts
    spans = np.searchsorted(char_starts, byte_spans) - np.searchsorted(char_starts, row_starts)
    for step in encoder.spec.post_processors:
        if isinstance(step, ByteLevel) and step.trim_offsets:
            leading, trailing = _outer_spaces(encoder, ids, data, byte_spans)
            _trim(spans, leading, trailing, step.add_prefix_space, offsets[:-1][lengths > 0])
    return spans


def char_offsets(encoder: Encoder, text: str, parse_special: object) -> list[tuple[int, int]]:
    try:
        located = encoder.locate(as_row(text), encoder.options(parse_special), characters=True)
    except RowError as error:
        raise TokenizerError(error.problem[:1].upper() + error.problem[1:]) from None
    spans = np.column_stack([located.starts, located.ends])
    # Two surrogates in the string are one character in UTF-8.
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)
    pairs = np.flatnonzero((codes[:-1] >> 10 == 0xD800 >> 10) & (codes[1:] >> 10 == 0xDC00 >> 10))
    spans += np.searchsorted(pairs - np.arange(len(pairs)), spans)
    return list(zip(*spans.T.tolist(), strict=True))


def _outer_spaces(encoder: Encoder, ids: np.ndarray, data: np.ndarray, byte_spans: np.ndarray) -> np.ndarray:
    """How many spaces each token starts and ends with. An added token is spelled as it stands in the text."""

    def spaces(token: str) -> tuple[int, int]:
        token = token.replace("Ġ", " ")
        return len(token) - len(token.lstrip()), len(token) - len(token.rstrip())

    distinct, which = np.unique(ids, return_inverse=True)
    counts = np.array([spaces(encoder.spec.spellings[number] or "") for number in distinct], int).reshape(-1, 2)[which]
    stripping = [token.id for token in encoder.spec.added_tokens if token.lstrip or token.rstrip]
    for place in np.flatnonzero(np.isin(ids, stripping)):
        counts[place] = spaces(str(data[slice(*byte_spans[place])].data, "utf-8"))
    return counts.T


def _trim(
    spans: np.ndarray, leading: np.ndarray, trailing: np.ndarray, keep_first_space: bool, firsts: np.ndarray
) -> None:
    begins, ends = spans.T
    if keep_first_space:
        leading[((begins == 0) | np.isin(np.arange(len(begins)), firsts)) & (leading == 1)] = 0
    np.minimum(begins + leading, ends, out=begins)
    np.maximum(ends - trailing, begins, out=ends, where=ends >= trailing)
