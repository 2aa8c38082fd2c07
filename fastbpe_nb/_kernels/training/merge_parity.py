"""Parity-aware BPE (Foroutan et al. 2025): the group that is worst off picks the merge, and it applies to all.

The groups' words lie in one corpus, a stretch after the other, so the usual merge serves them all at once. A pair's
places ascend, and those in one group are a part of its list:

    stretch    English: cells 1 to 99     Greek: 100 to 179
    (a, b)     places 7, 31, 64           places 112, 150

Each group ranks its own parts of the lists. The ranking is lazy: a count can only fall, so a part is counted again
only when it comes to the top.
"""

from typing import NamedTuple

from ..intrinsics import prefetch
from ..jit import Bytes, Floats, Int32s, Int64s, i64, inline, kernel
from .merge_corpus import stands_at, weight_at
from .merge_greedy import (
    COLUMNS,
    MERGES,
    NO_PAIR,
    PAUSED,
    PLACES_A_CALL,
    RANKED,
    REUSED,
    SAVED,
    SKIPPED,
    Engine,
    take_pair,
    work_of,
)
from .merge_pairs import BEGIN, COUNT, END, FIELDS, KEY, PairTable, sides
from .merge_ranking import BY_PLACE, Ranking, rank
from .merge_step import AHEAD, PLACE, VISIT

NO_RANKING_ROOM = SKIPPED + 1
WINDOW = 100
FAIR_SHARES = 2
"""A group that has had more than this many fair shares of the last WINDOW turns is passed over."""


class Groups(NamedTuple):
    """Stretch g holds the words of group g. If there is parallel text, a second stretch for each group follows."""

    ends: Int64s  # of each stretch, in cells
    tokens: Int64s  # of each stretch, as it stands now
    # A group is as well off as units / tokens / ratio, with the tokens of its last stretch.
    units: Floats
    ratios: Floats
    exhausted: Bytes  # whether a group has no pair left
    window: Int32s  # whose the last turns were, as a ring
    recent_turns: Int64s  # of each group, within the window
    turns: Int64s  # one number: all turns so far
    choosers: Int32s  # the group that picked each merge


class GroupRankings(NamedTuple):
    """The groups' rankings, one after the other: group g has the nodes from starts[g] up to starts[g + 1].

    What they rank are entries, numbered from 1 in each group. An entry is the group's part of one pair's list.
    """

    starts: Int64s
    leaves: Int64s  # as in `Ranking`, of each group
    entries: Int64s  # the highest in use, of each group
    priorities: Int64s
    ties: Int64s
    winners: Int32s
    # Beside an entry's leaf:
    pairs: Int32s
    firsts: Int64s  # where the part begins in the table's places


@inline
def _stretch_of(ends: Int64s, place: int) -> int:
    low, high = 0, len(ends) - 1
    while low < high:
        middle = (low + high) // 2
        if place < ends[middle]:
            high = middle
        else:
            low = middle + 1
    return low


@inline
def _part_end(table: PairTable, pair: int, first: int, stretch_end: int) -> int:
    """Where the part of a list that begins at `first` ends."""
    end = table.records[FIELDS * pair + END]
    while first < end and table.places[first] < stretch_end:
        first += 1
    return first


@kernel
def count_entries(table: PairTable, groups: Groups, entries: Int64s) -> None:
    """Add up, for each stretch, the pairs whose lists have a part in it."""
    for pair in range(1, table.size[0]):
        first = table.records[FIELDS * pair + BEGIN]
        while first < table.records[FIELDS * pair + END]:
            stretch = _stretch_of(groups.ends, i64(table.places[first]))
            entries[stretch] += 1
            first = _part_end(table, pair, first, groups.ends[stretch])


@inline
def _ranking_of(rankings: GroupRankings, group: int, rule: int) -> Ranking:
    start = rankings.starts[group]
    leaves = rankings.leaves[group]
    return Ranking(rankings.priorities[start:], rankings.ties[start:], rankings.winners[start:], leaves, rule)


@inline
def _leaf(rankings: GroupRankings, group: int, entry: int) -> int:
    return rankings.starts[group] + rankings.leaves[group] + entry


@inline
def _count_part(engine: Engine, pair: int, first: int, end: int) -> tuple[int, int]:
    """Return a pair's count at table.places[first:end], and its tie."""
    corpus, table = engine.corpus, engine.table
    left, right = sides(table, pair)
    may_overlap = engine.overlap or left != right
    count = free = first_place = 0
    for i in range(first, end):
        prefetch(corpus.cells, table.places[min(i + AHEAD, len(table.places) - 1)])
        place = i64(table.places[i])
        if (may_overlap or place >= free) and stands_at(corpus, place, left, right):
            first_place = first_place or place
            count += weight_at(corpus, place)
            free = place + 2 * corpus.widths[left]
    return count, first_place if engine.ranking.rule == BY_PLACE else table.records[FIELDS * pair + KEY]


@inline
def _enter_new_pairs(engine: Engine, groups: Groups, rankings: GroupRankings, floor: int) -> bool:
    """Return False if a ranking is full. All must then be made anew."""
    table = engine.table
    for pair in range(engine.counters[RANKED], table.size[0]):
        first = table.records[FIELDS * pair + BEGIN]
        while first < table.records[FIELDS * pair + END]:
            group = _stretch_of(groups.ends, i64(table.places[first]))
            if group >= len(groups.ratios):  # Parallel text only measures.
                break
            end = _part_end(table, pair, first, groups.ends[group])
            count, tie = _count_part(engine, pair, first, end)
            if count >= floor:
                entry = rankings.entries[group] + 1
                leaf = _leaf(rankings, group, entry)
                if leaf == rankings.starts[group + 1]:
                    return False
                rankings.entries[group] = entry
                rankings.pairs[leaf] = pair
                rankings.firsts[leaf] = first
                rank(_ranking_of(rankings, group, engine.ranking.rule), engine.tokens, entry, count, tie)
            first = end
    engine.counters[RANKED] = table.size[0]
    return True


@inline
def _best_of(engine: Engine, groups: Groups, rankings: GroupRankings, group: int, floor: int) -> tuple[int, int]:
    """Return a group's most frequent pair and its count there, or 0 and 0."""
    table, ranking = engine.table, _ranking_of(rankings, group, engine.ranking.rule)
    while ranking.priorities[0] >= floor:
        entry = i64(ranking.winners[0])
        leaf = _leaf(rankings, group, entry)
        pair, first = i64(rankings.pairs[leaf]), rankings.firsts[leaf]
        count = tie = i64(0)
        if table.records[FIELDS * pair + COUNT] >= floor:  # It is 0 once the pair is merged or refused.
            count, tie = _count_part(engine, pair, first, _part_end(table, pair, first, groups.ends[group]))
        if count == ranking.priorities[0] and tie == ranking.ties[0]:
            return pair, count
        rank(ranking, engine.tokens, entry, count, tie)
    return 0, 0


@inline
def _worst_off(groups: Groups) -> int:
    """Return the group whose turn it is, the first among equals, or -1 if all are exhausted."""
    count = len(groups.ratios)
    measured = groups.tokens[len(groups.tokens) - count :]
    worst, worst_standing = -1, (True, 0.0)
    for group in range(count):
        passed_over = groups.recent_turns[group] * count > FAIR_SHARES * WINDOW
        standing = passed_over, groups.units[group] / measured[group] / groups.ratios[group]
        if not groups.exhausted[group] and (worst < 0 or standing < worst_standing):
            worst, worst_standing = group, standing
    return worst


@inline
def _end_turn(groups: Groups, group: int) -> None:
    slot = groups.turns[0] % WINDOW
    if groups.turns[0] >= WINDOW:
        groups.recent_turns[groups.window[slot]] -= 1
    groups.window[slot] = group
    groups.recent_turns[group] += 1
    groups.turns[0] += 1


@inline
def _share_out_savings(engine: Engine, groups: Groups) -> None:
    """Take the last merge's places off their stretches' tokens. The log keeps what the groups' own words saved."""
    saved = COLUMNS * (engine.counters[MERGES] - 1) + SAVED
    unshared = engine.log[saved]
    visit = stretch = 0
    while unshared:
        place = i64(engine.neighbours.visits[VISIT * visit + PLACE])
        if place >= groups.ends[stretch]:
            stretch = _stretch_of(groups.ends, place)
        weight = weight_at(engine.corpus, place)
        groups.tokens[stretch] -= weight
        if stretch >= len(groups.ratios):
            engine.log[saved] -= weight
        unshared -= weight
        visit += 1


@kernel
def merge_by_turns(engine: Engine, groups: Groups, rankings: GroupRankings, merges: int, floor: int) -> int:
    """As `merge_by_frequency`. A group's turn lasts until it has made a merge, or found that it has none left."""
    work = 0
    while engine.counters[MERGES] < merges and work < PLACES_A_CALL:
        if not _enter_new_pairs(engine, groups, rankings, floor):
            return NO_RANKING_ROOM
        group = _worst_off(groups)
        if group < 0:
            return NO_PAIR
        pair, count = _best_of(engine, groups, rankings, group, floor)
        if not pair:
            groups.exhausted[group] = 1
            _end_turn(groups, group)
            continue
        work += work_of(engine, pair) + len(groups.ratios)
        status = take_pair(engine, pair, count, floor, True)
        if status == SKIPPED:
            engine.table.records[FIELDS * pair + COUNT] = 0
            continue
        if status in (PAUSED, REUSED):
            groups.choosers[engine.counters[MERGES] - 1] = group
            _share_out_savings(engine, groups)
            _end_turn(groups, group)
        if status != PAUSED:
            return status
    return PAUSED
