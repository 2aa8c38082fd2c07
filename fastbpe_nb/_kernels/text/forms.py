"""The Unicode normalization forms (UAX #15), worked out only around the characters that might change.

A cluster runs from one character that nothing reorders or composes across to the next. Its parts are the characters
of its decomposition, each with the number of original characters that it stands for. tokenizers aligns text by
dealing the original characters out in order by those numbers, so we make one edit of each part.
"""

import numpy as np

from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from ..records import Record
from ..utf8 import PADDING, char_size, read_char, write_char
from ..workspace import Workspace, take
from .edits import EDIT, FULL, GROWTH, add_edit, char_before, hand_over

# A character's traits: its combining rank (0 for a starter), these flags, and where its decomposition is.
RANK = 0x3F
CHANGES = 1 << 6  # even when it stands alone
JOINS = 1 << 7  # it continues a cluster
FIRST_OF_PAIR = 1 << 8
SECOND_OF_PAIR = 1 << 9
LENGTH_SHIFT, PLACE_SHIFT = 10, 15

CODE_BITS = 21
_CODE = (1 << CODE_BITS) - 1
_RANK_SHIFT, _WEIGHT_SHIFT = CODE_BITS, 32  # A part is weight << 32 | rank << 21 | code.
_MAX_PARTS = 31  # of one character


class NormalFormTables(Record):
    traits: Int32s  # of every code point
    decompositions: Int32s
    pairs: Int64s  # sorted (first << CODE_BITS | second) << CODE_BITS | composite; empty for NFD and NFKD


@inline
def _rank(part: int) -> int:
    return part >> _RANK_SHIFT & RANK


@inline
def _decompose(form: NormalFormTables, text: Bytes, at: int, limit: int, parts: Int64s) -> tuple[int, int]:
    """Return the number of parts of the cluster that starts here, and its end. Half of `parts` stays free."""
    count = 0
    while at < limit:
        code, after = read_char(text, at)
        traits = i64(form.traits[code])
        if count and not traits & JOINS:
            break
        if 2 * (count + _MAX_PARTS) > len(parts):
            return FULL, at
        length = traits >> LENGTH_SHIFT & _MAX_PARTS
        for k in range(max(length, 1)):
            if length:
                code = i64(form.decompositions[(traits >> PLACE_SHIFT) + k])
            parts[count] = i64(k == 0) << _WEIGHT_SHIFT | (form.traits[code] & RANK) << _RANK_SHIFT | code
            count += 1
        at = after
    return count, at


@inline
def _sort_marks(parts: Int64s, count: int) -> None:
    """Sort each run of marks by rank, stably. One pass for each rank in the run, so a long run takes linear time."""
    begin = 0
    while begin < count:
        end = begin
        while end < count and _rank(parts[end]):
            end += 1
        if end - begin > 1:
            rank, write = 0, count
            while rank <= RANK:
                next_rank = RANK + 1
                for k in range(begin, end):
                    if _rank(parts[k]) == rank:
                        parts[write] = parts[k]
                        write += 1
                    elif _rank(parts[k]) > rank:
                        next_rank = min(next_rank, _rank(parts[k]))
                rank = next_rank
            for k in range(end - begin):
                parts[begin + k] = parts[count + k]
        begin = end + 1


@inline
def _composite(form: NormalFormTables, first: int, second: int) -> int:
    """Return what two characters compose to, or 0."""
    if not (form.traits[first] & FIRST_OF_PAIR and form.traits[second] & SECOND_OF_PAIR):
        return 0
    pair = first << CODE_BITS | second
    low, span = 0, len(form.pairs)
    while span > 1:
        half = span >> 1
        low += half if form.pairs[low + half] >> CODE_BITS <= pair else 0
        span -= half
    return form.pairs[low] & _CODE if form.pairs[low] >> CODE_BITS == pair else 0


@inline
def _compose(form: NormalFormTables, parts: Int64s, count: int) -> int:
    kept, starter = 0, -1
    for k in range(count):
        part = parts[k]
        if starter >= 0 and (starter == kept - 1 or _rank(parts[kept - 1]) < _rank(part)):
            composite = _composite(form, parts[starter] & _CODE, part & _CODE)
            if composite:
                weight = (parts[starter] >> _WEIGHT_SHIFT) + (part >> _WEIGHT_SHIFT)
                parts[starter] = weight << _WEIGHT_SHIFT | composite
                continue
        if not _rank(part):
            starter = kept
        parts[kept] = part
        kept += 1
    return kept


@inline
def _stays(traits: int, before: int) -> bool:
    """The quick check: whether a character is in order after one that is, given the traits of both."""
    if traits & CHANGES or 0 < traits & RANK < before & RANK:
        return False
    if not traits & SECOND_OF_PAIR:
        return not traits & RANK or not before >> LENGTH_SHIFT
    return not (before & (FIRST_OF_PAIR | RANK) or before >> LENGTH_SHIFT)


@inline
def _list_edits(form: NormalFormTables, work: Workspace, parts: Int64s, edits: Int32s, pool: Bytes) -> int:
    """Return the number of edits, whose text goes to `pool`, or FULL."""
    text, offsets, found = work.text, work.offsets, work.edits
    count = filled = done = segment = 0
    for k in range(0, len(found), EDIT):
        begin = i64(found[k])
        if begin < done:
            continue
        while offsets[segment + 1] <= begin:
            segment += 1
        traits = i64(form.traits[read_char(text, begin)[0]])
        if begin > offsets[segment] and _stays(traits, form.traits[read_char(text, char_before(text, begin))[0]]):
            continue
        while traits & JOINS and begin > offsets[segment]:
            begin = char_before(text, begin)
            traits = i64(form.traits[read_char(text, begin)[0]])
        length, done = _decompose(form, text, begin, offsets[segment + 1], parts)
        if length == FULL or EDIT * (count + length) > len(edits) or filled + 4 * length + PADDING > len(pool):
            return FULL
        _sort_marks(parts, length)
        if len(form.pairs):
            length = _compose(form, parts, length)
        for n in range(length):
            code, weight = parts[n] & _CODE, parts[n] >> _WEIGHT_SHIFT
            end = begin
            for _ in range(weight):
                end += char_size(text[end])
            if weight != 1 or code != read_char(text, begin)[0]:
                source, filled = filled, write_char(pool, filled, code)
                count = add_edit(edits, count, begin, end, source, filled - source)
            begin = end
    return count


@kernel
def edit_clusters(form: NormalFormTables, work: Workspace) -> int:
    """The step before has listed the characters that change or join."""
    room = 3 * len(work.edits) // EDIT + PADDING
    while True:
        parts, edits = take(work, room, np.int64), take(work, EDIT * room, np.int32)
        pool = take(work, 3 * room + PADDING, np.uint8)
        count = _list_edits(form, work, parts, edits, pool)
        if count != FULL:
            return hand_over(work, edits, count, pool)
        room *= GROWTH
