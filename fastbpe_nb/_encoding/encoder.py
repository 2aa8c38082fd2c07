"""One thread's way from rows of text to ids: added tokens, normalizing, splitting, the model, the template."""

import secrets
from functools import cached_property
from typing import Any

import numpy as np

from .._arrow.id_rows import IdRows
from .._errors import RowError, TokenizerError, require_int
from .._kernels.encoding.word_steps import fill_keys
from .._kernels.jit import Int32s, Int64s
from .._kernels.words import Words
from .._models.trie import build_trie
from .._spec import TemplatePart, TokenizerSpec
from .._text.added_tokens import NO_LITERAL, TEXT, AddedTokenFinder, MarkedSegments, spellings_in_text
from .._text.segments import Segments
from .._text.splitter import first_words
from .._text.word_finder import word_finder
from .assembly import fill_template, gather, part_lengths, without_special_tokens
from .located import LocatedRows
from .options import EncodeOptions, tokens_to_parse
from .word_cache import WordIds
from .word_encoder import UnknownWord, WordEncoder

_KEPT_SAMPLERS = 4


__all__ = ["EncodeOptions", "Encoder"]


class Encoder:
    """Safe across threads."""

    def __init__(self, spec: TokenizerSpec) -> None:
        self.spec, self.words = spec, WordEncoder(spec)
        self.find_words = word_finder(spec.normalizers, spec.pre_tokenizers)
        self._normalizer, self._splitter = self.find_words.normalizer, self.find_words.splitter
        self.has_plain_added_tokens = not all(token.special for token in spec.added_tokens)
        self._added = frozenset(token.content for token in spec.added_tokens)
        self._samplers: list[tuple[Any, Any]] = []

    def options(
        self, parse_special: object = False, sampling: Any = None, seed: int | None = None, spans: bool = False
    ) -> EncodeOptions:
        """Check what a caller asked for, and draw a seed if it gave none."""
        parsed = tokens_to_parse(self._added, parse_special)
        if sampling is None:
            return EncodeOptions(parsed, spans=spans)
        sampler = next((made for asked, made in self._samplers if asked == sampling), None)
        if sampler is None:
            from .._models.samplers import make_sampler

            sampler = make_sampler(self.spec, self.words.model, sampling)
            self._samplers = [(sampling, sampler), *self._samplers][:_KEPT_SAMPLERS]
        seed = secrets.randbits(63) if seed is None else require_int("seed", seed)
        return EncodeOptions(parsed, sampler, (seed + (1 << 63)) % (1 << 64) - (1 << 63))

    def template(self, texts: int, add_special_tokens: bool) -> tuple[TemplatePart, ...]:
        parts = self.spec.template.single if texts == 1 else self.spec.template.pair
        return parts if add_special_tokens else without_special_tokens(parts)

    def finish(self, texts: list[IdRows], add_special_tokens: bool, valid: Any = None) -> IdRows:
        """Apply the template to one or two texts a row. A row that is not `valid` gets no ids."""
        parts = self.template(len(texts), add_special_tokens)
        if len(texts) == len(parts) == 1 and parts[0].content == "A":
            return texts[0]
        lengths = part_lengths(parts, [np.diff(text.offsets) for text in texts])
        if valid is not None:
            lengths[~valid] = 0
        return fill_template(parts, texts, lengths)

    def encode_text(
        self, rows: Segments, options: EncodeOptions, first_row: int, literal: Int64s = NO_LITERAL
    ) -> IdRows:
        """Everything but the template. A RowError counts within `rows`; `first_row` is for the samplers' seeds.

        `literal` holds sorted rows of (begin, end): bytes that no special token may overlap.
        """
        return self._encode(rows, options, first_row, *self.split(rows, options, literal))[0]

    def locate(
        self,
        rows: Segments,
        options: EncodeOptions,
        first_row: int = 0,
        literal: Int64s = NO_LITERAL,
        characters: bool = False,
    ) -> LocatedRows:
        """`encode_text`, with spans in bytes. With `characters` they count those, and are trimmed as the file says."""
        from .strings import in_characters

        if options.sampler:
            raise TokenizerError("A sample of ids has no spans. Drop sampling.")
        options = options._replace(spans=True)
        marked, words = self.split(rows, options, literal)
        (ids, offsets, spans, _), id_ends = self._encode(rows, options, first_row, marked, words)
        word_starts = first_words(marked.segments, words)
        counts = np.diff(word_starts)
        before = np.append(0, np.cumsum(counts + (marked.tokens != TEXT)))
        before = before[:-1] - np.repeat(before[marked.row_starts[:-1]], np.diff(marked.row_starts))
        numbers = np.arange(len(id_ends)) + np.repeat(before - word_starts[:-1], counts)
        numbers = np.repeat(numbers, np.diff(id_ends, prepend=0)).astype(np.int32)
        tokens = np.where(marked.tokens == TEXT, TEXT, before).astype(np.int32)
        by_segment = IdRows(numbers, np.append(0, id_ends)[word_starts])
        numbers = _with_added_tokens(by_segment, marked._replace(tokens=tokens)).ids
        assert spans is not None
        spans = in_characters(self, rows, ids, offsets, spans) if characters else spans
        starts, ends = np.ascontiguousarray(spans.T, np.int32)
        return LocatedRows(ids, offsets, starts, ends, numbers)

    def _encode(
        self, rows: Segments, options: EncodeOptions, first_row: int, marked: MarkedSegments, words: Words
    ) -> tuple[IdRows, Int32s]:
        word_starts = first_words(marked.segments, words)
        spans = None
        try:
            if options.spans:
                ids, id_ends, ends = self.words.uncached(words)
                spans = _spans(marked.segments, words, id_ends, ends)
            elif options.sampler:
                ids, id_ends = self._sample(words, options, first_row, word_starts[marked.row_starts])
            else:
                ids, id_ends = self.words(words)
        except UnknownWord as error:
            row = np.searchsorted(marked.segments.offsets[marked.row_starts], error.position, "right") - 1
            raise RowError(int(row), str(error)) from None
        offsets = np.zeros(len(word_starts), np.int64)
        wordless = word_starts.searchsorted(1)
        offsets[wordless:] = id_ends[word_starts[wordless:] - 1]
        encoded = IdRows(ids[: offsets[-1]], offsets, spans)
        if len(marked.tokens) >= len(marked.row_starts):
            encoded = _with_added_tokens(encoded, marked)
        if encoded.spans is not None:
            encoded.spans[:] -= np.repeat(rows.offsets[:-1], np.diff(encoded.offsets)).astype(np.int32)[:, None]
        return encoded, id_ends

    def split(
        self, rows: Segments, options: EncodeOptions, literal: Int64s = NO_LITERAL
    ) -> tuple[MarkedSegments, Words]:
        """Find the added tokens, and the words of the text between them."""
        raw = normalized = None
        if options.parse_special or self.has_plain_added_tokens:
            raw, normalized = self._added_token_finders
        moves_literal = bool(len(literal) and normalized and self.spec.normalizers)
        count = len(rows.offsets) - 1
        marked = MarkedSegments(
            rows.traced() if options.spans or moves_literal or self._splitter.needs_origins else rows,
            np.full(count, TEXT, np.int32),
            np.empty((count, 2), np.int32),
            np.arange(count + 1),
        )
        if raw:
            marked = raw(marked, options.parse_special, literal)
        marked = marked._replace(segments=self._normalizer(marked.segments))
        if normalized:
            literal = _in_normalized(literal, marked.segments) if moves_literal else literal
            marked = normalized(marked, options.parse_special, literal)
        skipped = marked.tokens != TEXT if len(marked.tokens) > count else None
        segments, words = self._splitter(marked.segments, rows.offsets, skipped)
        return marked._replace(segments=segments), words

    @cached_property
    def _added_token_finders(self) -> list[AddedTokenFinder | None]:
        """For the tokens that are looked for before normalizing, and for those after."""
        finders = []
        for normalized in (False, True):
            tokens = [token for token in self.spec.added_tokens if token.normalized == normalized]
            spellings = spellings_in_text(self.spec, tokens, normalized)
            finders.append(AddedTokenFinder(tokens, spellings, build_trie(*spellings[:2])) if tokens else None)
        return finders

    def _sample(self, words: Words, options: EncodeOptions, first_row: int, row_starts: Int64s) -> WordIds:
        keys = np.empty(len(words.begins), np.int64)
        fill_keys(options.seed, first_row, row_starts, keys)
        return options.sampler.encode(words, keys, self.words)


def _in_normalized(literal: Int64s, segments: Segments) -> Int64s:
    assert segments.origins is not None
    begins, ends = np.maximum.accumulate(segments.origins).T
    return np.column_stack([np.searchsorted(ends, literal[:, 0], "right"), np.searchsorted(begins, literal[:, 1])])


def _spans(segments: Segments, words: Words, id_ends: Int32s, ends: Int32s) -> Int32s:
    """Where in the original text each id stands."""
    assert segments.origins is not None
    word_begins = np.repeat(words.begins, np.diff(id_ends, prepend=0))
    ends = word_begins + ends[: len(word_begins)]
    before = np.append(0, ends[:-1])[: len(ends)]
    # A token that covers nothing new shares the span of the token before it.
    begins = np.maximum.accumulate(np.where(ends > before, np.maximum(before, word_begins), 0))
    begins, ends = (np.minimum(bound, segments.size - 1) for bound in (begins, ends - 1))
    return np.column_stack([segments.origins[begins, 0], segments.origins[ends, 1]])


def _with_added_tokens(by_segment: IdRows, marked: MarkedSegments) -> IdRows:
    is_token = marked.tokens != TEXT
    places = np.arange(len(is_token) + 1)
    begins = np.where(is_token, len(by_segment.ids) + places[:-1], by_segment.offsets[:-1])
    lengths = np.where(is_token, 1, np.diff(by_segment.offsets))
    joined = gather([by_segment, IdRows(marked.tokens, places, marked.spans)], begins, lengths)
    return joined._replace(offsets=joined.offsets[marked.row_starts])
