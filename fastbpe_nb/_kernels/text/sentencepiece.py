"""The normalizer of a `.model` file, as sentencepiece runs it.

The text is read in chunks: the longest protected piece, or else the longest key of the map, or else one character.
"""

from typing import NamedTuple

from ..intrinsics import copy16, load64, select, store64
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from ..utf8 import PADDING, char_size, copy_bytes
from .edits import EDIT, FULL, char_before
from .sentencepiece_charsmap import SECOND, Charsmap, match_key, replacement_end

PLAIN_SPACE = 8  # `find_chars` lists it only because it is a space.
_MOST_KEYS, _MOST_PIECES = 32, 64  # sentencepiece sees no more matches at one place.


class NormalizerRules(NamedTuple):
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


@kernel
def normalize_chunks(
    rules: NormalizerRules,
    text: Bytes,
    offsets: Int64s,
    found: Int32s,
    count: int,
    out: Bytes,
    ends: Int64s,
    sources: Int32s,
) -> int:
    """Return the size of the new text. ends[0] gets each segment's new end, and ends[1] the old place of that end.

    Unless `sources` is empty, it gets for each new byte where its chunk began.
    """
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
        ends[0, segment + 1], ends[1, segment + 1] = write, read
    return write if write <= limit else FULL
