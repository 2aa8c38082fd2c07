"""Encode a word with BPE: spell it in units, then merge the lowest-ranked pair, leftmost first, while there is one."""

from typing import NamedTuple

from .intrinsics import select
from .jit import Bytes, Int32s, Int64s, i64, inline, kernel
from .merging import (
    SHORT_WORD,
    best_after,
    close_gaps,
    close_list,
    list_candidates,
    merge_in_list,
    merge_in_place,
    plant_tree,
)
from .pairs import NO_MERGE, Pairs
from .trie import Trie, descend, token_at
from .utf8 import read_char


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
    alive = list_candidates(pairs, ids, n, candidates)
    while True:
        best = best_after(candidates, n, -1)
        if best == NO_MERGE:
            return close_gaps(ids, ends, alive)
        alive = merge_in_place(pairs, ids, ends, candidates, alive, best)


@kernel
def _merge_long(pairs: Pairs, ids: Int32s, ends: Int32s, n: int, work: Int64s) -> int:
    tree = plant_tree(pairs, ids, n, work)
    while tree.nodes[0] != NO_MERGE:
        merge_in_list(pairs, ids, ends, tree, tree.nodes[0] & 0xFFFFFFFF)
    return close_list(ids, ends, tree)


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


@kernel
def units_of(bpe: BpeTables, text: Bytes, size: int, ids: Int32s, ends: Int32s) -> int:
    """`spell_units` for Python."""
    return spell_units(bpe, text, 0, size, ids, ends)
