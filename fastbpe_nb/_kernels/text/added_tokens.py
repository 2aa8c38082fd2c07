"""Find added tokens in text: leftmost first and longest first, then widened or refused as their flags say."""

from typing import NamedTuple

from ..intrinsics import trailing_zeros
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from ..models.trie import Trie, longest_token, token_size
from ..utf8 import read_char
from .edits import char_before
from .splitting import first_bytes_in

SPECIAL, SINGLE_WORD, LSTRIP, RSTRIP, BARRED = 1, 2, 4, 8, 16
WORD_CHAR, SPACE_CHAR = 1, 2


class AddedTokens(NamedTuple):
    trie: Trie  # its tokens are places in `flags`
    first_bytes: Int64s  # rows (low, high)
    flags: Bytes
    kinds: Bytes  # of each code point: WORD_CHAR, SPACE_CHAR or 0


@inline
def _kind(added: AddedTokens, text: Bytes, at: int) -> int:
    return i64(added.kinds[read_char(text, at)[0]])


@kernel
def find_added(
    added: AddedTokens, text: Bytes, begins: Int32s, ends: Int32s, parse_special: bool, literal: Int64s, found: Int32s
) -> int:
    """Write rows (begin, end, token, piece) and return their number, which may be more than `found` holds.

    `literal` has sorted rows (begin, end) of text that no special token may overlap.
    """
    count = guard = 0
    for piece in range(len(begins)):
        low, high = i64(begins[piece]), i64(ends[piece])
        at = taken = low
        while at < high:
            firsts = first_bytes_in(added.first_bytes, text, at)
            at += trailing_zeros(firsts)
            if firsts == 0 or at >= high:
                continue
            token = longest_token(added.trie, added.trie.cells[0], text, at, high)
            if token < 0:
                at += 1
                continue
            begin, end, flags = at, at + token_size(added.trie, token), added.flags[token]
            at = end
            while guard < len(literal) and literal[guard, 1] <= begin:
                guard += 1
            if flags & SPECIAL and (not parse_special or (guard < len(literal) and literal[guard, 0] < end)):
                continue
            if flags & BARRED:
                continue
            if flags & SINGLE_WORD and (
                (begin > low and _kind(added, text, char_before(text, begin)) == WORD_CHAR)
                or (end < high and _kind(added, text, end) == WORD_CHAR)
            ):
                continue
            if flags & LSTRIP:
                while begin > taken and _kind(added, text, char_before(text, begin)) == SPACE_CHAR:
                    begin = char_before(text, begin)
                begin = max(begin, taken)
            if flags & RSTRIP:
                end = max(end, taken)  # All up to there is whitespace, and reading it again would be quadratic.
                while end < high and _kind(added, text, end) == SPACE_CHAR:
                    end = read_char(text, end)[1]
            if begin < end:
                if count < len(found):
                    found[count, 0], found[count, 1], found[count, 2], found[count, 3] = begin, end, token, piece
                count, taken = count + 1, end
    return count
