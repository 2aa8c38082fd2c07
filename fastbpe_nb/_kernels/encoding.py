"""Run a model over many words, and cut long words where the model allows it."""

from typing import Any, NamedTuple

from .automaton import Automaton, match_at
from .intrinsics import shift_right
from .jit import Bytes, Int32s, Int64s, i64, inline, kernel
from .models import encode_word
from .utf8 import read_char
from .words import Words

JOIN_BITS, JOIN_FACTOR = 20, 0x2545F4914F6CDD1D


@kernel
def encode_words(tables: Any, words: Words, ids: Int32s, ends: Int32s, work: Int64s, id_ends: Int32s) -> int:
    """Encode the words one after another. Return -1, or the first word that the model cannot encode."""
    count = 0
    for w in range(len(words.begins)):
        more = encode_word(tables, words.text, i64(words.begins[w]), i64(words.ends[w]), ids[count:], ends[count:], work)
        if more < 0:
            return w
        id_ends[w] = count = count + more
    return -1


@kernel
def encode_sentence(automaton: Automaton, tables: Any, text: Bytes, size: int, ids: Int32s, work: Int64s) -> int:
    """Split by a pattern that matches everywhere, and encode, in one call. Return the number of ids, or -1.

    The second half of `ids` is scratch space.
    """
    count = at = 0
    while at < size:
        end = match_at(automaton, text, 0, at, size)[0]
        more = encode_word(tables, text, at, end, ids[count:], ids[len(ids) // 2 :], work) if end > at else -1
        if more < 0:
            return -1
        count, at = count + more, end
    return count


class Joins(NamedTuple):
    """Which neighbouring units some token spans. A pair that shares its hash with such a pair only loses a cut."""

    spanned: Bytes  # by `join_slot`
    known: Bytes  # 1 for each unit that is a token
    byte_level: bool


@inline
def join_slot(left: int, right: int) -> int:
    return shift_right((left << 21 | right) * JOIN_FACTOR, 64 - JOIN_BITS)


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
            count += i64(joins.known[left] & joins.known[right]) & ~i64(joins.spanned[join_slot(left, right)])
            at = after
        pieces[1, count] = end
        piece_ends[w] = count = count + 1
    return count
