"""Set added tokens apart from the text around them."""

from functools import cache
from typing import NamedTuple

import numpy as np

from .._arrow.buffers import pack
from .._kernels.jit import Bytes, Int32s, Int64s
from .._kernels.models.trie import Trie
from .._kernels.text import added_tokens as kernels
from .._spec import AddedToken, SentencePieceNormalizer, TokenizerSpec
from .code_point_ranges import paint, union
from .normalizer import Normalizer
from .segments import Segments
from .unicode import code_points

NO_LITERAL = np.empty((0, 2), np.int64)
TEXT = -1


class MarkedSegments(NamedTuple):
    """Segments, of which some are added tokens. These keep their text, so that nothing needs to be copied."""

    segments: Segments
    tokens: Int32s  # of each segment: an id, or TEXT
    spans: Int32s  # of each segment that is a token: its place in the original text, if origins are kept
    row_starts: Int64s  # each row's first segment, and then the number of segments


@cache
def _char_kinds() -> Bytes:
    return paint(
        [(union(code_points("rust_word")), kernels.WORD_CHAR), (union(code_points("rust_space")), kernels.SPACE_CHAR)]
    )


def spellings_in_text(spec: TokenizerSpec, tokens: list[AddedToken], normalized: bool) -> Segments:
    """How tokens stand in the text that is searched for them."""
    contents = Segments(*pack(token.content.encode() for token in tokens))
    # A SentencePiece model's user-defined pieces are spelled as normalized text already.
    if not normalized or SentencePieceNormalizer in map(type, spec.normalizers):
        return contents
    return Normalizer(spec.normalizers)(contents)


class AddedTokenFinder:
    def __init__(self, tokens: list[AddedToken], spellings: Segments, trie: Trie) -> None:
        """`trie` holds the spellings, which are the tokens' contents as they stand in the text to be searched."""
        flags = [
            kernels.SPECIAL * token.special
            | kernels.SINGLE_WORD * token.single_word
            | kernels.LSTRIP * token.lstrip
            | kernels.RSTRIP * token.rstrip
            for token in tokens
        ]
        heads = spellings.text[spellings.offsets[:-1][np.diff(spellings.offsets) > 0]]
        firsts = union(np.column_stack([heads, heads]))
        self._tables = kernels.AddedTokens(trie, firsts, np.array(flags, np.uint8), _char_kinds())
        self._tokens = tokens
        self._ids = np.array([token.id for token in tokens], np.int32)

    def __call__(self, marked: MarkedSegments, parse_special: bool | frozenset[str], literal: Int64s) -> MarkedSegments:
        tables = self._tables
        if not isinstance(parse_special, bool):
            barred = [token.special and token.content not in parse_special for token in self._tokens]
            tables = tables._replace(flags=tables.flags | np.array(barred, np.uint8) * np.uint8(kernels.BARRED))
        segments = marked.segments
        searched = np.flatnonzero(marked.tokens == TEXT)
        begins, ends = (segments.offsets[searched + side].astype(np.int32) for side in (0, 1))
        count = segments.size // 16
        while True:
            found = np.empty((count, 4), np.int32)
            count = kernels.find_added(tables, segments.text, begins, ends, bool(parse_special), literal, found)
            if count <= len(found):
                break
        if not count:
            return marked
        begins, ends, tokens, pieces = found[:count].T
        spans = found[:count, :2]
        if segments.origins is not None:
            spans = np.column_stack([segments.origins[begins, 0], segments.origins[ends - 1, 1]])
        # A token may strip whitespace in which the next one starts.
        ends = np.minimum(ends, np.append(begins[1:], segments.size))
        # After the start of its segment, each match adds two segments: itself and the text after it.
        places = np.repeat(searched[pieces] + 1, 2)
        return MarkedSegments(
            segments._replace(offsets=np.insert(segments.offsets, places, np.column_stack([begins, ends]).ravel())),
            np.insert(marked.tokens, places, np.column_stack([self._ids[tokens], np.full(count, TEXT)]).ravel()),
            np.insert(marked.spans, places, np.repeat(spans, 2, axis=0), axis=0),
            marked.row_starts + np.searchsorted(places, marked.row_starts, "right"),
        )
