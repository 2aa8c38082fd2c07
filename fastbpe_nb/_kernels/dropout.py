"""BPE-dropout (Provilkov et al. 2020): at each step drop every merge with probability p, and apply the best one left.

Only the merges up to the first that survives need a draw. One draw decides a whole run of survivals: the k-th
merge in a row survives if the draw is below (1 - p) ** k. So draw 0 alone tells whether a word stays as it is.
"""

from typing import NamedTuple

from .bpe import BpeTables, spell_units
from .draws import IdRuns, draw, run_start
from .jit import Int32s, Int64s, i64, inline, kernel
from .merging import (
    SHORT_WORD,
    best_after,
    close_gaps,
    close_list,
    list_candidates,
    merge_in_list,
    merge_in_place,
    plant_tree,
    restore_leaf,
    set_leaf,
)
from .pairs import NO_MERGE, Pairs
from .words import Words


class Luck(NamedTuple):
    key: int
    draws: int
    drawn: float
    odds: float  # of having survived since that draw


@inline
def _try_luck(luck: Luck, keep: float) -> tuple[bool, Luck]:
    if luck.drawn < luck.odds * keep:
        return True, Luck(luck.key, luck.draws, luck.drawn, luck.odds * keep)
    return False, Luck(luck.key, luck.draws + 1, draw(luck.key, luck.draws + 1), 1.0)


@inline
def _drop_short(pairs: Pairs, ids: Int32s, ends: Int32s, n: int, work: Int64s, luck: Luck, keep: float) -> int:
    alive, dropped = list_candidates(pairs, ids, n, work), -1
    while True:
        best = best_after(work, n, dropped)
        if best == NO_MERGE:
            return close_gaps(ids, ends, alive)
        survives, luck = _try_luck(luck, keep)
        if survives:
            alive, dropped = merge_in_place(pairs, ids, ends, work, alive, best), -1
        else:
            dropped = best


@kernel
def _drop_long(pairs: Pairs, ids: Int32s, ends: Int32s, n: int, work: Int64s, luck: Luck, keep: float) -> int:
    """`ends` holds the places that are dropped in this step."""
    tree, dropped = plant_tree(pairs, ids, n, work), 0
    while tree.nodes[0] != NO_MERGE:
        at = tree.nodes[0] & 0xFFFFFFFF
        survives, luck = _try_luck(luck, keep)
        if survives:
            for k in range(dropped):
                restore_leaf(pairs, ids, tree, i64(ends[k]))
            merge_in_list(pairs, ids, ends, tree, at)
            dropped = 0
        else:
            set_leaf(tree, at, NO_MERGE)
            ends[dropped] = at
            dropped += 1
    return close_list(ids, ends, tree)


@kernel
def sample_dropout(
    bpe: BpeTables,
    keep: float,
    words: Words,
    plain: IdRuns,
    chosen: Int32s,
    keys: Int64s,
    ends: Int32s,
    work: Int64s,
    out: IdRuns,
) -> None:
    count = 0
    for c in range(len(chosen)):
        w, ids = chosen[c], out.ids[count:]
        begin, end = i64(words.begins[w]), i64(words.ends[w])
        n = spell_units(bpe, words.text, begin, end, ids, ends)
        luck = Luck(keys[w], 0, draw(keys[w], 0), 1.0)
        if bpe.ignore_merges and _lost_units(bpe, ids, ends, n, end - begin) and _is_whole(plain, w):
            ids[0], n = plain.ids[plain.ends[w] - 1], 1
        elif n <= SHORT_WORD:
            n = _drop_short(bpe.pairs, ids, ends, n, work, luck, keep)
        else:
            n = _drop_long(bpe.pairs, ids, ends, n, work, luck, keep)
        out.ends[c] = count = count + n


@inline
def _is_whole(plain: IdRuns, w: int) -> bool:
    return plain.ends[w] - run_start(plain.ends, w) == 1


@inline
def _lost_units(bpe: BpeTables, ids: Int32s, ends: Int32s, n: int, size: int) -> bool:
    """With `ignore_merges` a word can be a token although its units are not. It must then stay whole."""
    lost = n == 0 or ends[n - 1] < size
    for k in range(n):
        lost |= ids[k] == bpe.unknown
    return lost
