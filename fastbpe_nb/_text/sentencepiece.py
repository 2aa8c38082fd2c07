"""The two ways to apply SentencePiece's character map: tokenizers' and sentencepiece's own."""

from functools import cache, partial

import numpy as np

from .._arrow.buffers import pack
from .._kernels.jit import Int32s, Int64s
from .._kernels.text.char_search import SIZE_BITS
from .._kernels.text.edits import EDIT, FULL
from .._kernels.text.precompiled import CLASSES, edit_graphemes
from .._kernels.text.sentencepiece import PLAIN_SPACE, NormalizerRules, normalize_chunks
from .._kernels.text.sentencepiece_charsmap import KEY, OTHER, SECOND
from .._kernels.utf8 import PADDING
from .._spec import SentencePieceNormalizer
from .char_replacement import AsciiReplacement, members
from .char_search import find_chars, sought_chars
from .code_point_ranges import CODE_POINTS
from .edits import MAX_TEXT_BYTES, Step, apply_edits, as_text, more_room
from .segments import Segments
from .sentencepiece_charsmap import key_entries, read_charsmap
from .unicode import code_points


@cache
def _grapheme_kinds() -> Int32s:
    kinds = np.zeros(CODE_POINTS, np.int32)
    for bit, name in enumerate(CLASSES):
        kinds[members(code_points(f"grapheme_{name}"))] |= 1 << bit
    return kinds


class PrecompiledStep:
    def __init__(self, charsmap: bytes) -> None:
        self._charsmap = read_charsmap(charsmap)
        entries, _ = key_entries(self._charsmap)
        pool = self._charsmap.replacements.tobytes()
        # These two start no longer grapheme, and are so common that a faster pass for them pays.
        blanks = [
            byte
            for byte in b"\t\n"
            if entries[byte] & (KEY | SECOND) == KEY
            and pool.startswith(b" \0", entries[byte] >> SIZE_BITS)
            and byte not in pool
        ]
        entries[blanks] = 0
        self._table, self._blanks = sought_chars(entries), AsciiReplacement(capitals=False, blanks=bytes(blanks))

    def __call__(self, segments: Segments) -> Segments:
        return self._blanks(self._map_graphemes(segments))

    def _map_graphemes(self, segments: Segments) -> Segments:
        found, count = find_chars(self._table, segments)
        if not count:
            return segments
        edits = np.empty(3 * EDIT * count, np.int32)
        count = edit_graphemes(self._charsmap, _grapheme_kinds(), segments.text, segments.offsets, found, count, edits)
        apply = partial(apply_edits, edits=edits, count=count, pool=self._charsmap.replacements)
        if segments.origins is not None:
            begins, _, _, sizes = edits[: EDIT * count].reshape(-1, EDIT).T
            if (segments.offsets[np.searchsorted(segments.offsets, begins[sizes == 0])] == begins[sizes == 0]).any():
                return _lagging(apply, segments, segments.origins)
        return apply(segments)


def _lagging(step: Step, segments: Segments, origins: Int32s) -> Segments:
    """tokenizers overlooks the characters removed from the start of a segment, so its origins lag by their number.

    Ids depend on this too: Metaspace tells the first word of a text by its origin.
    """
    starts_char = segments.text[: segments.size] & 0xC0 != 0x80
    numbers = np.cumsum(starts_char, dtype=np.int32) - 1
    mapped = step(segments._replace(origins=np.column_stack([numbers, numbers])))
    assert mapped.origins is not None
    sources, sizes = mapped.origins[:, 0], np.diff(mapped.offsets)
    filled = np.flatnonzero(sizes)
    lags = np.repeat(sources[mapped.offsets[filled]] - numbers[segments.offsets[filled]], sizes[filled])
    return mapped._replace(origins=origins[np.flatnonzero(starts_char)[sources - lags]])


class SentencePieceStep:
    def __init__(self, step: SentencePieceNormalizer) -> None:
        charsmap = read_charsmap(step.charsmap)
        # With no map and no removal of spaces, there is nothing to protect a piece from.
        protected = set(step.protected) - {""} if step.charsmap or step.remove_extra_whitespaces else set()
        entries, firsts = key_entries(charsmap)
        entries[[ord(piece[0]) for piece in protected]] |= OTHER
        entries[ord(" ")] |= OTHER if ord(" ") in firsts else PLAIN_SPACE
        self._table = sought_chars(entries)
        space = ("▁" if step.escape_whitespaces else " ").encode()
        self._rules = NormalizerRules(
            charsmap,
            *pack(sorted(piece.encode() for piece in protected)),
            space=int.from_bytes(space, "little"),
            space_size=len(space),
            prefix=step.add_dummy_prefix and not step.whitespace_as_suffix,
            suffix=step.add_dummy_prefix and step.whitespace_as_suffix,
            squeeze=step.remove_extra_whitespaces,
        )

    def __call__(self, segments: Segments) -> Segments:
        text, offsets, origins = segments
        found, count = find_chars(self._table, segments)
        room = min(len(text) + 3 * (count + len(offsets)), MAX_TEXT_BYTES)
        ends = np.zeros((2, len(offsets)), np.int64)
        while True:
            out = np.empty(room + PADDING, np.uint8)
            sources = np.empty(0 if origins is None else len(out), np.int32)
            if (size := normalize_chunks(self._rules, text, offsets, found, count, out, ends, sources)) != FULL:
                break
            room = more_room(room)
        normalized = Segments(as_text(out, size), ends[0])
        return normalized if origins is None else _traced(normalized, sources, ends[1], origins[: segments.size])


def _traced(normalized: Segments, sources: Int32s, source_ends: Int64s, origins: Int32s) -> Segments:
    """As in sentencepiece, a character reaches from where its chunk began to where the next character's did."""
    chars = normalized.traced().origins
    assert chars is not None
    size, offsets = normalized.size, normalized.offsets
    reached = np.append(sources[:size], np.int32(0))  # by the character that ends at each place
    filled = np.flatnonzero(np.diff(offsets)) + 1
    reached[offsets[filled]] = source_ends[filled]
    places = np.append(origins[:, 0], origins[-1:, 1])
    return normalized._replace(origins=places[np.column_stack([sources[chars[:, 0]], reached[chars[:, 1]]])])
