"""The steps of merging a word's ids, which plain BPE and dropout share.

A short word keeps its tokens in place. Bit i of `alive` says that a token starts at i, and candidates[i] is its
merge with the next, with i between the rank and the merged id: the smallest is the leftmost of the best.
A long word is a linked list under a tournament tree, and takes O(n log n).
"""

from typing import NamedTuple

import numpy as np

from .intrinsics import clear_lowest_bit, leading_zeros, select, trailing_zeros
from .jit import Int32s, Int64s, i64, inline, kernel
from .pairs import MERGED_ID, NO_MERGE, RANK_SHIFT, Pairs, find_merge

SHORT_WORD = 63
FAN_OUT = 8


@inline
def list_candidates(pairs: Pairs, ids: Int32s, n: int, candidates: Int64s) -> int:
    """Return `alive`."""
    for i in range(n - 1):
        candidates[i] = find_merge(pairs, ids[i], ids[i + 1]) | i << 24
    return ~(-1 << n)


@inline
def best_after(candidates: Int64s, n: int, floor: int) -> int:
    """The smallest candidate above `floor`, or NO_MERGE."""
    best, i = NO_MERGE, 0
    while i < n - 1:
        best = select((floor < candidates[i]) & (candidates[i] < best), candidates[i], best)
        i += 1
    return best


@inline
def merge_in_place(pairs: Pairs, ids: Int32s, ends: Int32s, candidates: Int64s, alive: int, candidate: int) -> int:
    """Return `alive`."""
    at, merged = candidate >> 24 & 63, candidate & MERGED_ID
    later = alive & -2 << at
    gone, later = trailing_zeros(later), clear_lowest_bit(later)
    earlier = alive & ~(-1 << at)
    ids[at], ends[at], candidates[gone] = merged, ends[gone], NO_MERGE
    # A missing neighbour is replaced by a harmless one: the ends of a word are too frequent to branch on.
    left, right = select(earlier, 63 - leading_zeros(earlier), gone), select(later, trailing_zeros(later), gone)
    candidates[at] = select(later, find_merge(pairs, merged, ids[right]) | at << 24, NO_MERGE)
    candidates[left] = select(earlier, find_merge(pairs, ids[left], merged) | left << 24, NO_MERGE)
    return alive ^ 1 << gone


@inline
def close_gaps(ids: Int32s, ends: Int32s, alive: int) -> int:
    count = 0
    while alive:
        at = trailing_zeros(alive)
        ids[count], ends[count] = ids[at], ends[at]
        count, alive = count + 1, clear_lowest_bit(alive)
    return count


class Tree(NamedTuple):
    """Each node is the smallest rank << RANK_SHIFT | place below it. Node 0 is the root; the last ones are leaves."""

    nodes: Int64s
    first_leaf: int
    n: int
    links: Int32s  # the token before the one at place i is at links[2i], or -1, and the next at links[2i + 1], or n


@kernel
def set_leaf(tree: Tree, at: int, merge: int) -> None:
    nodes, node = tree.nodes, tree.first_leaf + at
    best = NO_MERGE if merge == NO_MERGE else merge >> RANK_SHIFT << RANK_SHIFT | at
    while nodes[node] != best:
        nodes[node] = best
        if node == 0:
            return
        node = (node - 1) // FAN_OUT
        for child in range(FAN_OUT):
            best = min(best, nodes[node * FAN_OUT + 1 + child])


@inline
def restore_leaf(pairs: Pairs, ids: Int32s, tree: Tree, at: int) -> None:
    right = tree.links[2 * at + 1]
    set_leaf(tree, at, find_merge(pairs, ids[at], ids[right]) if right < tree.n else NO_MERGE)


@inline
def plant_tree(pairs: Pairs, ids: Int32s, n: int, work: Int64s) -> Tree:
    tree = Tree(work[n:], n // (FAN_OUT - 1) + 1, n, work[:n].view(np.int32))
    for node in range(tree.first_leaf * FAN_OUT + 1):
        tree.nodes[node] = NO_MERGE
    for i in range(n):
        tree.links[2 * i], tree.links[2 * i + 1] = i - 1, i + 1
        restore_leaf(pairs, ids, tree, i)
    return tree


@inline
def merge_in_list(pairs: Pairs, ids: Int32s, ends: Int32s, tree: Tree, at: int) -> None:
    """Merges of one rank run left to right, so the tree's path stays in the cache."""
    left, gone = i64(tree.links[2 * at]), i64(tree.links[2 * at + 1])
    right = tree.links[2 * gone + 1]
    ids[at], ends[at], tree.links[2 * at + 1] = find_merge(pairs, ids[at], ids[gone]) & MERGED_ID, ends[gone], right
    set_leaf(tree, gone, NO_MERGE)
    if left >= 0:
        restore_leaf(pairs, ids, tree, left)
    if right < tree.n:
        tree.links[2 * right] = at
    restore_leaf(pairs, ids, tree, at)


@inline
def close_list(ids: Int32s, ends: Int32s, tree: Tree) -> int:
    count = at = 0
    while at < tree.n:
        ids[count], ends[count] = ids[at], ends[at]
        count, at = count + 1, i64(tree.links[2 * at + 1])
    return count
