"""Encode a word with BPE: spell it in units, then merge the lowest-ranked pair, leftmost first, while there is one."""

from typing import NamedTuple

from .intrinsics import clear_lowest_bit, leading_zeros, select, trailing_zeros
from .jit import Bytes, Int32s, Int64s, i64, inline, kernel
from .pairs import MERGED_ID, NO_MERGE, RANK_SHIFT, Pairs, find_merge
from .trie import Trie, descend, token_at
from .utf8 import read_char

SHORT_WORD = 63
FAN_OUT = 8


class BpeTables(NamedTuple):
    pairs: Pairs
    # A unit (a byte or a code point) below `unit_count` has the id units[unit], or -1. Add `prefix_stride`
    # for a unit that is not its word's first, and `suffix_stride` for the last: both are 0 without marks.
    units: Int32s
    unit_count: int
    prefix_stride: int
    suffix_stride: int
    byte_level: bool
    # With byte fallback: the id of each byte, then the ids of the prefix's bytes and of the suffix's. -1 where missing.
    fallback: Int32s
    prefix_bytes: int
    unknown: int  # -1 drops an unknown unit, as tokenizers does
    fuse_unknown: bool
    end_of_word: int  # or -1
    ignore_merges: bool
    whole_words: Trie  # empty unless `ignore_merges`


@inline
def _fall_back(bpe: BpeTables, text: Bytes, at: int, after: int, first: bool, last: bool, ids: Int32s, n: int) -> int:
    """Append the byte tokens of a unit with its marks. Return the new count, which is n if one is missing."""
    table, suffix = bpe.fallback, 256 + bpe.prefix_bytes
    prefix_bytes = 0 if first else bpe.prefix_bytes
    suffix_bytes = len(table) - suffix if last else 0
    for k in range(-prefix_bytes, after - at + suffix_bytes):
        if k < 0:
            token = table[suffix + k]
        elif k < after - at:
            token = table[text[at + k]]
        else:
            token = table[suffix + k - (after - at)]
        if token < 0:
            return n
        ids[n + prefix_bytes + k] = token
    return n + prefix_bytes + after - at + suffix_bytes


@inline
def spell_units(bpe: BpeTables, text: Bytes, begin: int, end: int, ids: Int32s, ends: Int32s) -> int:
    """Write a word's ids before any merge, and return their number."""
    n = covered = unknown_bytes = 0
    at = begin
    while at < end:
        if bpe.byte_level:
            unit, after = i64(text[at]), at + 1
        else:
            unit, after = read_char(text, at)
        marks = select(at == begin, 0, bpe.prefix_stride) + select(after == end, bpe.suffix_stride, 0)
        token = bpe.units[marks + unit] if unit < bpe.unit_count else -1
        filled = n if token >= 0 else _fall_back(bpe, text, at, after, at == begin, after == end, ids, n)
        if filled > n:
            # As in tokenizers, byte tokens overtake an unknown token that waits to be fused.
            while n < filled:
                covered += 1
                ends[n] = covered
                n += 1
        else:
            if unknown_bytes and (token >= 0 or not bpe.fuse_unknown):
                covered += unknown_bytes
                ids[n], ends[n] = bpe.unknown, covered
                n, unknown_bytes = n + 1, 0
            if token >= 0:
                covered += after - at
                ids[n], ends[n] = token, covered
                n += 1
            elif bpe.unknown >= 0:
                unknown_bytes += after - at
        at = after
    if unknown_bytes:
        covered += unknown_bytes
        ids[n], ends[n] = bpe.unknown, covered
        n += 1
    if bpe.end_of_word >= 0:
        ids[n], ends[n] = bpe.end_of_word, covered
        n += 1
    return n


@inline
def _merge_short(pairs: Pairs, ids: Int32s, ends: Int32s, n: int, candidates: Int64s) -> int:
    """Scan all candidates at each step. Bit i of `alive` says that a token starts at i.

    A candidate holds its place between the rank and the merged id, so the smallest is the leftmost of the best.
    """
    for i in range(n - 1):
        candidates[i] = find_merge(pairs, ids[i], ids[i + 1]) | i << 24
    alive = ~(-1 << n)
    while True:
        best, i = NO_MERGE, 0
        while i < n - 1:
            best = select(candidates[i] < best, candidates[i], best)
            i += 1
        if best == NO_MERGE:
            break
        at, merged = best >> 24 & 63, best & MERGED_ID
        later = alive & -2 << at
        gone, later = trailing_zeros(later), clear_lowest_bit(later)
        earlier = alive & ~(-1 << at)
        alive ^= 1 << gone
        ids[at], ends[at], candidates[gone] = merged, ends[gone], NO_MERGE
        # A missing neighbour is replaced by a harmless one: the ends of a word are too frequent to branch on.
        left, right = select(earlier, 63 - leading_zeros(earlier), gone), select(later, trailing_zeros(later), gone)
        candidates[at] = select(later, find_merge(pairs, merged, ids[right]) | at << 24, NO_MERGE)
        candidates[left] = select(earlier, find_merge(pairs, ids[left], merged) | left << 24, NO_MERGE)
    count = 0
    while alive:
        at = trailing_zeros(alive)
        ids[count], ends[count] = ids[at], ends[at]
        count, alive = count + 1, clear_lowest_bit(alive)
    return count


@inline
def _set_leaf(tree: Int64s, leaves: int, at: int, merge: int) -> None:
    """Record the merge at a place in a tournament tree, whose root is tree[0] and whose last nodes are its leaves."""
    node = leaves + at
    best = NO_MERGE if merge == NO_MERGE else merge >> RANK_SHIFT << RANK_SHIFT | at
    while tree[node] != best:
        tree[node] = best
        if node == 0:
            return
        node = (node - 1) // FAN_OUT
        for child in range(FAN_OUT):
            best = min(best, tree[node * FAN_OUT + 1 + child])


@kernel
def _merge_long(pairs: Pairs, ids: Int32s, ends: Int32s, n: int, work: Int64s) -> int:
    """O(n log n), over a linked list. Merges of one rank run left to right, so the tree's path stays in the cache."""
    before, after, tree = 0, n, work[2 * n :]
    leaves = n // (FAN_OUT - 1) + 1
    for node in range(leaves * FAN_OUT + 1):
        tree[node] = NO_MERGE
    for i in range(n):
        work[before + i], work[after + i] = i - 1, i + 1
        _set_leaf(tree, leaves, i, find_merge(pairs, ids[i], ids[i + 1]) if i + 1 < n else NO_MERGE)
    while tree[0] != NO_MERGE:
        at = tree[0] & 0xFFFFFFFF
        left, gone = work[before + at], work[after + at]
        right = work[after + gone]
        merged = find_merge(pairs, ids[at], ids[gone]) & MERGED_ID
        ids[at], ends[at], work[after + at] = merged, ends[gone], right
        _set_leaf(tree, leaves, gone, NO_MERGE)
        if left >= 0:
            _set_leaf(tree, leaves, left, find_merge(pairs, ids[left], merged))
        if right < n:
            work[before + right] = at
        _set_leaf(tree, leaves, at, find_merge(pairs, merged, ids[right]) if right < n else NO_MERGE)
    count = at = 0
    while at < n:
        ids[count], ends[count] = ids[at], ends[at]
        count, at = count + 1, work[after + at]
    return count


@inline
def encode_bpe(bpe: BpeTables, text: Bytes, begin: int, end: int, ids: Int32s, ends: Int32s, work: Int64s) -> int:
    if bpe.ignore_merges:
        token = token_at(descend(bpe.whole_words, bpe.whole_words.cells[0], text, begin, end))
        if token >= 0:
            ids[0], ends[0] = token, end - begin
            return 1
    n = spell_units(bpe, text, begin, end, ids, ends)
    if n <= SHORT_WORD:
        return _merge_short(bpe.pairs, ids, ends, n, work)
    return _merge_long(bpe.pairs, ids, ends, n, work)
