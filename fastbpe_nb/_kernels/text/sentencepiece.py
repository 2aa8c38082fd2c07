"""The normalizer of a `.model` file, as sentencepiece runs it.

The text is read in chunks: the longest protected piece, or else the longest key of the map, or else one character.
"""

import numpy as np

from ..intrinsics import copy16, load64, select, store64
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from ..records import Record
from ..utf8 import PADDING, char_size, copy_bytes
from ..workspace import NEXT, Workspace, take
from .edits import EDIT, FULL, GROWTH, char_before, require_size
from .sentencepiece_charsmap import SECOND, Charsmap, match_key, replacement_end
from .tiles import span, span_begin, span_end, text_size

PLAIN_SPACE = 8  # `find_chars` lists it only because it is a space.
_MOST_KEYS, _MOST_PIECES = 32, 64  # sentencepiece sees no more matches at one place.


class NormalizerRules(Record):
    charsmap: Charsmap
    pieces: Bytes  # the protected ones: sorted, distinct and not empty
    piece_offsets: Int64s
    space: int  # the bytes that a space becomes, little-endian
    space_size: int
    prefix: bool
    suffix: bool
    squeeze: bool  # Remove spaces at the ends and after a space.


@inline
def _first_above(rules: NormalizerRules, low: int, high: int, depth: int, byte: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if rules.pieces[rules.piece_offsets[middle] + depth] > byte:
            high = middle
        else:
            low = middle + 1
    return low


@inline
def _protected_end(rules: NormalizerRules, text: Bytes, begin: int, limit: int) -> int:
    """Invariant: the pieces from `low` to `high` start with text[begin:at], and are longer."""
    low, high, at, end, most = 0, len(rules.piece_offsets) - 1, begin, begin, _MOST_PIECES
    while low < high and at < limit and most:
        low = _first_above(rules, low, high, at - begin, i64(text[at]) - 1)
        high = _first_above(rules, low, high, at - begin, text[at])
        at += 1
        if low < high and rules.piece_offsets[low + 1] - rules.piece_offsets[low] == at - begin:
            low, end, most = low + 1, at, most - 1
    return end


@inline
def _read_chunk(rules: NormalizerRules, text: Bytes, begin: int, limit: int) -> tuple[int, Bytes, int, int]:
    """Return the end of a chunk, and what it becomes as an array and a range of it."""
    end = _protected_end(rules, text, begin, limit)
    if end == begin:
        source, end = match_key(rules.charsmap, text, begin, limit, _MOST_KEYS)
        if source >= 0:
            return end, rules.charsmap.replacements, source, replacement_end(rules.charsmap, source)
        end = begin + char_size(text[begin])
    return end, text, begin, end


@inline
def _note(sources: Int32s, begin: int, end: int, source: int, step: int) -> None:
    if len(sources):
        for at in range(begin, end):
            sources[at] = source + step * (at - begin)


@inline
def _add_space(rules: NormalizerRules, out: Bytes, write: int, sources: Int32s, source: int) -> int:
    store64(out, write, rules.space)
    _note(sources, write, write + rules.space_size, source, 0)
    return write + rules.space_size


@inline
def _normalize(
    rules: NormalizerRules, work: Workspace, out: Bytes, ends: Int64s, source_ends: Int64s, sources: Int32s
) -> int:
    """Return the size of the new text, or FULL. Write each segment's new end, and the old place of that end.

    Unless `sources` is empty, it gets for each new byte where its chunk began.
    """
    text, offsets, found, count = work.text, work.offsets, work.edits, len(work.edits) // EDIT
    k = write = 0
    limit = len(out) - PADDING
    for segment in range(len(offsets) - 1):
        read, end = offsets[segment], offsets[segment + 1]
        start = write
        if write > limit:
            return FULL
        while rules.squeeze and read < end:
            after, chunk, low, high = _read_chunk(rules, text, read, end)
            if high != low + 1 or chunk[low] != 0x20:
                break
            read = after
        is_blank, after_space = read == end, rules.squeeze
        if rules.prefix and not is_blank:
            write = _add_space(rules, out, write, sources, read)
        while read < end:
            while k < count and found[EDIT * k] < read:
                k += 1
            # Words and the spaces between them, in a tight loop.
            while k < count and found[EDIT * k + 3] == PLAIN_SPACE and not len(sources):
                begin = i64(found[EDIT * k])
                if begin >= end or begin - read > 16 or write > limit:
                    break
                copy16(out, write, text, read)
                write += begin - read
                store64(out, write, rules.space)
                write += select(after_space & (begin == read), 0, rules.space_size)
                read, k, after_space = begin + 1, k + 1, rules.squeeze
            begin, reasons = (i64(found[EDIT * k]), i64(found[EDIT * k + 3])) if k < count else (end, 0)
            if begin >= end:
                begin, reasons = end, 0
            elif reasons & SECOND and begin > read:
                begin = char_before(text, begin)
            if write + begin - read > limit:
                return FULL
            _note(sources, write, write + begin - read, read, 1)
            write = copy_bytes(out, write, text, read, begin)
            after_space &= begin == read
            read = begin
            if reasons == PLAIN_SPACE:
                if not after_space:
                    write = _add_space(rules, out, write, sources, begin)
                read, k, after_space = begin + 1, k + 1, rules.squeeze
            elif reasons:
                read, chunk, low, high = _read_chunk(rules, text, begin, end)
                if write + 3 * (high - low) > limit:
                    return FULL
                while after_space and low < high and chunk[low] == 0x20:
                    low += 1
                for at in range(low, high):
                    after_space = rules.squeeze and chunk[at] == 0x20
                    if chunk[at] == 0x20:
                        write = _add_space(rules, out, write, sources, begin)
                    else:
                        out[write] = chunk[at]
                        _note(sources, write, write + 1, begin, 0)
                        write += 1
        mask = (1 << 8 * rules.space_size) - 1
        while rules.squeeze and write - start >= rules.space_size:
            if load64(out, write - rules.space_size) & mask != rules.space:
                break
            write -= rules.space_size
            read = i64(sources[write]) if len(sources) else read
        if rules.suffix and not is_blank:
            write = _add_space(rules, out, write, sources, read)
        ends[segment + 1], source_ends[segment + 1] = write, read
    return write if write <= limit else FULL


@inline
def _original_place(origins: Int64s, at: int) -> int:
    return span_begin(origins[at]) if at < len(origins) else span_end(origins[at - 1])


@inline
def _trace(origins: Int64s, text: Bytes, ends: Int64s, source_ends: Int64s, sources: Int32s, out: Int64s) -> None:
    """As in sentencepiece, a character reaches from where its chunk began to where the next character's did."""
    for segment in range(1, len(ends)):
        at = ends[segment - 1]
        while at < ends[segment]:
            after = at + char_size(text[at])
            reached = i64(sources[after]) if after < ends[segment] else source_ends[segment]
            origin = span(_original_place(origins, i64(sources[at])), _original_place(origins, reached))
            while at < after:
                out[at] = origin
                at += 1


@kernel
def normalize_chunks(rules: NormalizerRules, work: Workspace) -> int:
    """The step before has listed the spaces, and the characters at which a key or a protected piece may stand."""
    bounds, traced = len(work.offsets), len(work.origins) > 0
    ends, source_ends = take(work, bounds, np.int64), take(work, bounds, np.int64)
    ends[0] = 0
    room = text_size(work) + 3 * (len(work.edits) // EDIT + bounds) + PADDING
    while True:
        out, sources = take(work, room + PADDING, np.uint8), take(work, room + PADDING if traced else 0, np.int32)
        size = _normalize(rules, work, out, ends, source_ends, sources)
        require_size(work, room if size == FULL else size)
        if size != FULL:
            break
        room *= GROWTH
    if traced:
        origins = take(work, size, np.int64)
        _trace(work.origins, out, ends, source_ends, sources, origins)
        work.origins = origins
    work.text, work.offsets = out[: size + PADDING], ends
    return NEXT
