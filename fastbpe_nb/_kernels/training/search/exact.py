"""Depth-first search for the merges that save the most tokens.

The bound: every later merge removes joints of one kind, those of one pair that stands now.
So k merges save at most the sum of the k highest counts.

Reorderings are skipped with sleep sets (Godefroid 1996): once a pair has been tried, it sleeps
in the branches of its siblings until a merge competes with it for a token.
"""

from typing import NamedTuple

from ...jit import Bytes, Int64s, inline, kernel
from ..merge_greedy import COLUMNS, LEFT, MERGES, NO_PAIR, PAUSED, RIGHT, SAVED, SKIPPED, Engine, list_size
from ..merge_pairs import COUNT, FIELDS, PairTable, sides
from .undo import merge_chosen, undo_merge

# What the search keeps for each depth: where its sleep flags begin, the tokens saved on the way there, the most
# that all its remaining merges can save, and the most that all but one of them can.
FLAGS, SAVED_SO_FAR, BOUND, LATER_BOUND, LEVEL = range(5)
BEST_SAVED, BEST_LENGTH, WORK = range(3)
NO_FLAG_ROOM = SKIPPED + 1
WORK_A_MERGE = 300  # in units of looking at one pair


class Search(NamedTuple):
    steps: int
    levels: Int64s
    asleep: Bytes  # for each depth, a flag for each pair
    highest: Int64s  # scratch, `steps` long
    best: Int64s  # left and right of each merge of the best sequence
    totals: Int64s


@kernel
def set_bounds(table: PairTable, search: Search, depth: int, floor: int) -> None:
    """Add up the highest counts, one for each merge that is left. An insertion sort keeps them in order."""
    wanted = search.steps - depth
    highest, kept = search.highest, 0
    for pair in range(1, table.size[0] if wanted else 0):
        count = table.records[FIELDS * pair + COUNT]
        if count >= floor and (kept < wanted or count > highest[kept - 1]):
            kept = min(kept + 1, wanted)
            at = kept - 1
            while at and highest[at - 1] < count:
                highest[at] = highest[at - 1]
                at -= 1
            highest[at] = count
            search.totals[WORK] += kept - at
    bound = 0
    for k in range(kept):
        bound += highest[k]
    search.levels[LEVEL * depth + BOUND] = bound
    last_count = highest[kept - 1] if 0 < kept == wanted else 0
    search.levels[LEVEL * depth + LATER_BOUND] = bound - last_count


@inline
def _next_pair(table: PairTable, search: Search, level: int, floor: int) -> int:
    """Return the most frequent pair that is awake, or 0 if not even that one can lead to a better sequence."""
    missing = search.totals[BEST_SAVED] - search.levels[level + SAVED_SO_FAR]
    if search.levels[level + BOUND] <= missing:
        return 0
    flags = search.levels[level + FLAGS]
    best, to_beat = 0, max(floor - 1, missing - search.levels[level + LATER_BOUND])
    for pair in range(1, table.size[0]):
        count = table.records[FIELDS * pair + COUNT]
        if count > to_beat and not search.asleep[flags + pair]:
            best, to_beat = pair, count
    return best


@inline
def _keep_as_best(search: Search, log: Int64s, merges: int, saved: int) -> None:
    search.totals[BEST_SAVED] = saved
    search.totals[BEST_LENGTH] = merges
    for step in range(merges):
        search.best[2 * step] = log[COLUMNS * step + LEFT]
        search.best[2 * step + 1] = log[COLUMNS * step + RIGHT]


@kernel
def search_exactly(engine: Engine, search: Search, floor: int, work: int) -> int:
    """Go on until so much work is done. NO_PAIR means that the search is over, with all merges undone."""
    table, levels, totals, log = engine.table, search.levels, search.totals, engine.log
    while totals[WORK] < work:
        depth, pairs = engine.counters[MERGES], table.size[0]
        level = LEVEL * depth
        flags = levels[level + FLAGS]
        pair = _next_pair(table, search, level, floor) if depth < search.steps else 0
        if not pair:
            if not depth:
                return NO_PAIR
            undo_merge(engine)
            continue
        if flags + 2 * pairs + 2 * list_size(table, pair) > len(search.asleep):
            return NO_FLAG_ROOM
        left, right = sides(table, pair)
        status = merge_chosen(engine, left, right, floor)
        if status != PAUSED and status != SKIPPED:
            return status
        totals[WORK] += WORK_A_MERGE + pairs + 8 * list_size(table, pair)
        search.asleep[flags + pair] = 1
        if status == SKIPPED:
            continue
        if log[COLUMNS * depth + SAVED] < floor:  # Its count was high enough only with overlaps.
            undo_merge(engine)
            continue
        for other in range(table.size[0]):
            other_left, other_right = sides(table, other)
            independent = other < pairs and other_left != right and other_right != left
            search.asleep[flags + pairs + other] = independent and search.asleep[flags + other] != 0
        saved = levels[level + SAVED_SO_FAR] + log[COLUMNS * depth + SAVED]
        next_level = level + LEVEL
        levels[next_level + FLAGS] = flags + pairs
        levels[next_level + SAVED_SO_FAR] = saved
        set_bounds(table, search, depth + 1, floor)
        if saved > totals[BEST_SAVED]:
            _keep_as_best(search, log, depth + 1, saved)
    return PAUSED
