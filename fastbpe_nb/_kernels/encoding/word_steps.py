"""What words need on their way to a model: random keys for sampling, and cuts in the long ones."""

from typing import NamedTuple

from ..intrinsics import shift_right
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from ..models.draws import split_mix
from ..utf8 import read_char
from ..words import Words

JOIN_BITS, _JOIN_FACTOR = 20, 0x2545F4914F6CDD1D
_CODE_BITS, _SLOT_MASK = 21, (1 << JOIN_BITS) - 1


@inline
def _scramble(bits: int) -> int:
    bits = split_mix(bits, 1)
    return bits ^ shift_right(bits, 31)


@kernel
def fill_keys(seed: int, first_row: int, row_starts: Int64s, keys: Int64s) -> None:
    """Give each word a random key that follows from the seed, its row and its number in the row alone."""
    for row in range(len(row_starts) - 1):
        row_key = _scramble(_scramble(seed) ^ first_row + row)
        for w in range(row_starts[row], row_starts[row + 1]):
            keys[w] = _scramble(row_key ^ w - row_starts[row])


class Joins(NamedTuple):
    """Which neighbouring units some token spans. A pair that shares its hash with such a pair only loses a cut."""

    spanned: Bytes  # by `join_slot`
    known: Bytes  # 1 for each unit that is a token
    byte_level: bool


@inline
def join_slot(left: int, right: int) -> int:
    """NumPy runs this too, on arrays, to fill the table."""
    pair = left << _CODE_BITS | right
    top_bits = (pair * _JOIN_FACTOR) >> (64 - JOIN_BITS)
    return top_bits & _SLOT_MASK


@kernel
def cut_words(joins: Joins, words: Words, pieces: Int32s, piece_ends: Int32s) -> int:
    """Cut each word between characters that no token spans. Write begins to pieces[0], and ends to pieces[1].

    Return the number of pieces. Word w's are those before piece_ends[w].
    """
    count, text = 0, words.text
    for w in range(len(words.begins)):
        at, end = i64(words.begins[w]), i64(words.ends[w])
        pieces[0, count] = at
        code, at = read_char(text, at)
        while at < end:
            left = i64(text[at - 1]) if joins.byte_level else code
            code, after = read_char(text, at)
            right = i64(text[at]) if joins.byte_level else code
            pieces[1, count] = pieces[0, count + 1] = at
            both_known = i64(joins.known[left] & joins.known[right])
            count += both_known & ~i64(joins.spanned[join_slot(left, right)])
            at = after
        pieces[1, count] = end
        piece_ends[w] = count = count + 1
    return count
