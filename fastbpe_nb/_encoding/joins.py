"""Where a word can be cut without changing its ids: between two units that stand side by side in no token."""

from typing import NamedTuple

import numpy as np

from .._kernels.encoding.word_steps import JOIN_BITS, Joins, join_slot
from .._kernels.jit import Int64s
from .._spec import BYTE_SPELLINGS, TokenizerSpec
from .._text.code_point_ranges import CODE_POINTS, complement, of_chars, union
from .._text.pattern_syntax import Chars, Group, Sequence
from .._text.splitter import Splitting, splitting_at

SPACE_MARK = "▁"


class Neighbours(NamedTuple):
    """A unit is a code point, or a byte if the model is byte-level."""

    alone: Int64s  # the units that are tokens
    lefts: Int64s  # Each of these is followed, in some token,
    rights: Int64s  # by the one at the same place here.


def neighbours_in(spec: TokenizerSpec) -> Neighbours:
    vocab = spec.model.vocab
    units = np.frombuffer("".join(vocab).encode("utf-32-le"), np.int32).astype(np.int64)
    if spec.byte_level:
        byte_of = np.full(max(map(ord, BYTE_SPELLINGS)) + 2, 256)
        byte_of[list(map(ord, BYTE_SPELLINGS))] = np.arange(256)
        units = byte_of.take(units, mode="clip")
    sizes = np.fromiter(map(len, vocab), np.int64, len(vocab))
    is_plain = ~np.isin(np.fromiter(vocab.values(), np.int64, len(vocab)), list(spec.special_ids))
    lasts = np.cumsum(sizes) - 1
    goes_on = np.repeat(is_plain, sizes)
    goes_on[lasts[sizes > 0]] = False
    return Neighbours(units[lasts[is_plain & (sizes == 1)]], units[goes_on], units[1:][goes_on[:-1]])


def joins_of(neighbours: Neighbours, byte_level: bool) -> Joins:
    spanned, known = np.zeros(1 << JOIN_BITS, np.uint8), np.zeros(CODE_POINTS, np.uint8)
    spanned[join_slot.py_func(neighbours.lefts, neighbours.rights)] = 1  # type: ignore[attr-defined]
    known[neighbours.alone] = 1
    return Joins(spanned=spanned, known=known, byte_level=byte_level)


def splitting_before_marks(neighbours: Neighbours) -> Splitting | None:
    """Make words of a text that no pre-tokenizer splits, as Llama 2's: cut before each mark that no token spans."""
    if ord(SPACE_MARK) not in neighbours.alone:
        return None
    joined = np.unique(neighbours.lefts[neighbours.rights == ord(SPACE_MARK)])
    after_free = Group("?<=", Chars(complement(union(np.column_stack([joined, joined])))))
    return splitting_at(Sequence((after_free, Chars(of_chars(SPACE_MARK)))), "MergedWithNext")
