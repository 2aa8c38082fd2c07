"""One Python string at a time: its ids, and where its tokens stand."""

from itertools import chain
from typing import Any

import numpy as np

from .._arrow.buffers import pack, utf8
from .._errors import RowError, TokenizerError
from .._kernels.dispatch import specialized
from .._kernels.encoding import encode_sentence
from .._kernels.utf8 import PADDING
from .._spec import MAX_DOCUMENT_BYTES, ByteLevel
from .._text.pattern import matcher
from .._text.segments import Segments
from .._text.splitter import known_pattern
from .encoder import Encoder, Options
from .runs import Encoded

SENTENCE_CHARS = 400
"""Up to about here, merging every word costs less than the Python between the steps of a batch."""
_PADDING = bytes(PADDING)


def as_row(text: Any) -> Segments:
    if not isinstance(text, str):
        advice = "Decode bytes first, and give many texts to encode_batch."
        raise TokenizerError(f"Expected a string, not {type(text).__name__}. {advice}")
    if len(text) > MAX_DOCUMENT_BYTES or len(data := utf8(text)) > MAX_DOCUMENT_BYTES:
        raise TokenizerError("The text is over the limit of 1 GiB for a document. Cut it into several.")
    return Segments(*pack([data]))


def encode_one(encoder: Encoder, text: Any, options: Options) -> Encoded:
    try:
        return encoder.encode_text(as_row(text), options, 0)
    except RowError as error:
        raise TokenizerError(error.problem[:1].upper() + error.problem[1:]) from None


class SentenceEncoder:
    """Encodes a short text in one kernel call, if the tokenizer is nothing but a built-in pattern and a model."""

    def __init__(self, encoder: Encoder) -> None:
        spec, self._model = encoder.spec, encoder.words.model
        steps = [step for step in spec.pre_tokenizers if not isinstance(step, ByteLevel) or step.use_regex]
        rewrites = spec.normalizers or any(getattr(step, "add_prefix_space", False) for step in spec.pre_tokenizers)
        pattern = known_pattern(steps[0]) if len(steps) == 1 and not rewrites else None
        parts = [part.content for part in spec.template.single]
        once = parts.count("A") == 1 and "B" not in parts
        self._automaton = matcher(pattern).automaton if pattern and once else None
        place = parts.index("A") if once else 0
        self._before: list[Any] = [*chain(*parts[:place])]
        self._after: list[Any] = [*chain(*parts[place + 1 :])]
        # A text without any added token's first character needs no search for them.
        self._added_heads = {
            parsed: frozenset(token.content[0] for token in spec.added_tokens if parsed or not token.special)
            for parsed in (False, True)
        }
        self._kernel: Any = None

    def __call__(self, text: Any, add_special_tokens: bool, parse_special: bool) -> list[int] | None:
        """Return None where the general way is needed."""
        if self._automaton is None or type(text) is not str or len(text) > SENTENCE_CHARS:
            return None
        if (heads := self._added_heads[bool(parse_special)]) and not heads.isdisjoint(text):
            return None
        data, model = utf8(text), self._model
        ids, work = np.empty(4 * model.room(len(data)), np.int32), model.work(len(data))
        arguments = self._automaton, model.tables, np.frombuffer(data + _PADDING, np.uint8), len(data), ids, work
        if self._kernel is None:
            self._kernel = specialized(encode_sentence, *arguments)
        count = self._kernel(*arguments)
        if count < 0:
            return None
        return self._before + ids[:count].tolist() + self._after if add_special_tokens else ids[:count].tolist()


def char_offsets(encoder: Encoder, text: str, parse_special: bool) -> list[tuple[int, int]]:
    ids, _, byte_spans = encode_one(encoder, text, Options(parse_special, spans=True))
    assert byte_spans is not None
    data = np.frombuffer(utf8(text), np.uint8)
    spans = np.searchsorted(np.flatnonzero(data & 0xC0 != 0x80), byte_spans)
    for step in encoder.spec.post_processors:
        if isinstance(step, ByteLevel) and step.trim_offsets:
            _trim(spans, *_outer_spaces(encoder, ids, data, byte_spans), step.add_prefix_space)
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


def _trim(spans: np.ndarray, leading: np.ndarray, trailing: np.ndarray, keep_first_space: bool) -> None:
    begins, ends = spans.T
    if keep_first_space:
        leading[((begins == 0) | (np.arange(len(begins)) == 0)) & (leading == 1)] = 0
    np.minimum(begins + leading, ends, out=begins)
    np.maximum(ends - trailing, begins, out=ends, where=ends >= trailing)
