"""Find a pattern's matches with the automaton that `_text.pattern_automaton` builds."""

import numpy as np

from ..intrinsics import bytes_between, select, trailing_zeros
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from ..records import Record
from ..utf8 import PADDING, char_size, copy_bytes, read_char
from ..workspace import NEXT, NeedsPython, Workspace, take
from .edits import char_before, require_size
from .tiles import span, span_begin, text_size

FREE_STEPS, STEPS_PER_BYTE = 1 << 27, 32
"""A search that reads more than this many bytes, plus so many for each byte that it has passed, gives up."""

MATCH = 3
"""A match is three numbers of a flat array: its begin, its end, and the piece of text that it is in."""


class Automaton(Record):
    """A state is the place of its row in `moves`, which has a column for each class of characters.

    An entry is the next state << 1, plus 1 if a match ends before that character. State 0 is dead,
    and its row holds the first state, by the class of the character before the match.
    """

    classes: Bytes  # of each code point; class 0 is the edge of the text
    moves: Int32s
    looks_behind: bool
    # A match starts with a byte in one of two ranges, and goes on with a byte in the third.
    ascii_range: tuple[int, int]
    lead_range: tuple[int, int]
    second_range: tuple[int, int]


class Replacement(Record):
    content: Bytes  # padded


@inline
def match_at(automaton: Automaton, text: Bytes, begin: int, at: int, end: int) -> tuple[int, int]:
    """Return where the match from `at` in text[begin:end] ends, or -1, and how far the text was read."""
    before = 0
    if automaton.looks_behind and at > begin:
        before = i64(automaton.classes[read_char(text, char_before(text, at))[0]])
    state, found = i64(automaton.moves[before]), -1
    while at < end:
        code, after = read_char(text, at)
        move = i64(automaton.moves[state + automaton.classes[code]])
        found, state = select(move & 1, at, found), move >> 1
        if state == 0:
            return found, at
        at = after
    return select(automaton.moves[state] & 1, at, found), at


@inline
def _next_candidate(automaton: Automaton, text: Bytes, at: int, end: int) -> int:
    while at < end:
        firsts = bytes_between(text, at, automaton.ascii_range[0], automaton.ascii_range[1])
        firsts |= bytes_between(text, at, automaton.lead_range[0], automaton.lead_range[1])
        firsts &= bytes_between(text, at + 1, automaton.second_range[0], automaton.second_range[1])
        if firsts:
            return min(at + trailing_zeros(firsts), end)
        at += 64
    return end


@kernel
def match_pieces(automaton: Automaton, text: Bytes, begins: Int64s, ends: Int64s, found: Int32s) -> int:
    """Write the matches to `found`, as far as it has room.

    Return the number of matches, or -1 if it takes too long. As in Oniguruma, an empty match that touches
    the match before it does not count, and empty text has no match.
    """
    count, steps = 0, FREE_STEPS
    for piece in range(len(begins)):
        begin, end = begins[piece], ends[piece]
        at, last_end = begin, -1
        steps += STEPS_PER_BYTE * (end - begin)
        while at <= end and begin < end:
            stop, reach = match_at(automaton, text, begin, at, end)
            steps -= reach - at
            if steps < 0:
                return -1
            if stop > last_end:
                place = MATCH * count
                if place < len(found):
                    found[place], found[place + 1], found[place + 2] = at, stop, piece
                count, last_end = count + 1, stop
            if at == end:
                break
            at = stop if stop > at else _next_candidate(automaton, text, at + char_size(text[at]), end)
    return count


@kernel
def find_matches(automaton: Automaton, work: Workspace) -> int:
    """List the matches in each segment, for `replace_matches`."""
    offsets, room = work.offsets, text_size(work) // 8 + 8
    while True:
        found = take(work, MATCH * room, np.int32)
        count = match_pieces(automaton, work.text, offsets[: len(offsets) - 1], offsets[1:], found)
        if count < 0:
            raise NeedsPython
        if count <= room:
            work.edits = found[: MATCH * count]
            return NEXT
        room = count


@kernel
def replace_matches(replacement: Replacement, work: Workspace) -> int:
    """The content comes from the last byte up to the match's end. At the start of a segment, from no text."""
    text, offsets, origins, found, content = work.text, work.offsets, work.origins, work.edits, replacement.content
    if not len(found):
        return NEXT
    size, content_size = text_size(work), len(content) - PADDING
    for k in range(0, len(found), MATCH):
        size += content_size - (found[k + 1] - found[k])
    require_size(work, size)
    out, out_offsets = take(work, size + PADDING, np.uint8), take(work, len(offsets), np.int64)
    out_origins = take(work, size if len(origins) else 0, np.int64)
    k = write = out_offsets[0] = 0
    for segment in range(len(offsets) - 1):
        read = low = offsets[segment]
        while True:
            has_match = k < len(found) and found[k + 2] == segment
            begin = i64(found[k]) if has_match else offsets[segment + 1]
            for at in range(begin - read if len(origins) else 0):
                out_origins[write + at] = origins[read + at]
            write = copy_bytes(out, write, text, read, begin)
            if not has_match:
                break
            read, k = i64(found[k + 1]), k + MATCH
            if len(origins):
                first = span_begin(origins[low])
                for at in range(content_size):
                    out_origins[write + at] = origins[read - 1] if read > low else span(first, first)
            write = copy_bytes(out, write, content, 0, content_size)
        out_offsets[segment + 1] = write
    work.text, work.offsets, work.origins = out, out_offsets, out_origins
    return NEXT
