"""Find a pattern's matches with the automaton that `_text.pattern_automaton` builds."""

from typing import NamedTuple

from ..intrinsics import bytes_between, select, trailing_zeros
from ..jit import Bytes, Int32s, i64, inline, kernel
from ..utf8 import char_size, read_char
from .edits import char_before

FREE_STEPS, STEPS_PER_BYTE = 1 << 27, 32
"""A search that reads more than this many bytes, plus so many for each byte that it has passed, gives up."""


class Automaton(NamedTuple):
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
def match_pieces(automaton: Automaton, text: Bytes, begins: Int32s, ends: Int32s, found: Int32s) -> int:
    """Write each match's begin to found[0] and its end to found[1], as far as they have room.

    Return the number of matches, or -1 if it takes too long. As in Oniguruma, an empty match that touches
    the match before it does not count, and empty text has no match.
    """
    count, steps = 0, FREE_STEPS
    for piece in range(len(begins)):
        begin, end = i64(begins[piece]), i64(ends[piece])
        at, last_end = begin, -1
        steps += STEPS_PER_BYTE * (end - begin)
        while at <= end and begin < end:
            stop, reach = match_at(automaton, text, begin, at, end)
            steps -= reach - at
            if steps < 0:
                return -1
            if stop > last_end:
                if count < found.shape[1]:
                    found[0, count], found[1, count] = at, stop
                count, last_end = count + 1, stop
            if at == end:
                break
            at = stop if stop > at else _next_candidate(automaton, text, at + char_size(text[at]), end)
    return count
