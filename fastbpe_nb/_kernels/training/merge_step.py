"""One merge: rewrite its places, tally their neighbours, then update each distinct neighbouring pair once."""

from typing import NamedTuple

from ..intrinsics import prefetch, select
from ..jit import Int32s, Int64s, i64, inline, kernel
from .merge_corpus import HEAVY, ID, ID_BITS, Corpus, weight_at
from .merge_pairs import BEGIN, COUNT, END, FIELDS, PairTable, add_pair, find_slot, home_slot, pair_key, sides
from .merge_tokens import Tokens

# A merge waits for memory more than it computes, so each loop asks early for what it will need.
AHEAD = 16
BLOCK = 256


class Neighbours(NamedTuple):
    """Scratch for one merge. Neighbour 2t is token t on the left of a merged place, and 2t + 1 on the right."""

    tallies: Int64s  # for each neighbour its count and its number of places; all 0 between merges
    seen: Int32s  # the distinct neighbours
    visits: Int32s  # for each merged place: the place, its left neighbour and its right one


@inline
def meet(neighbours: Neighbours, distinct: int, neighbour: int, weight: int) -> int:
    places = neighbours.tallies[2 * neighbour + 1]
    neighbours.tallies[2 * neighbour] += weight
    neighbours.tallies[2 * neighbour + 1] = places + 1
    neighbours.seen[distinct] = neighbour
    return distinct + (places == 0)


@inline
def _rewrite(corpus: Corpus, table: PairTable, neighbours: Neighbours, pair: int, merged: int) -> tuple[int, int, int]:
    """Merge left to right. Return the number of places, of distinct neighbours, and of tokens saved."""
    cells, places = corpus.cells, table.places
    left, right = sides(table, pair)
    middle, width = i64(corpus.widths[left]), i64(corpus.widths[merged])
    visits = tallied = distinct = saved = 0
    begin, end = table.records[FIELDS * pair + BEGIN], table.records[FIELDS * pair + END]
    for i in range(begin - AHEAD, end):
        if i + AHEAD < end:
            prefetch(cells, places[i + AHEAD] - 1)
            prefetch(cells, places[i + AHEAD] + width)
        if i < begin:
            continue
        place = i64(places[i])
        cell = i64(cells[place])
        if (cell & ID == left) & (cells[place + middle] & ID == right):
            before, after = 2 * i64(cells[place - 1] & ID), 2 * i64(cells[place + width] & ID) + 1
            cells[place] = cells[place + middle] = cells[place + width - 1] = cell - left + merged
            neighbours.visits[3 * visits] = place
            neighbours.visits[3 * visits + 1], neighbours.visits[3 * visits + 2] = before, after
            visits += 1
            prefetch(neighbours.tallies, 2 * before)
            prefetch(neighbours.tallies, 2 * after)
            prefetch(corpus.heavy, select(cell >> ID_BITS == HEAVY, place, 0))
        if visits == tallied + BLOCK or i == end - 1:
            while tallied < visits:
                weight = weight_at(corpus, i64(neighbours.visits[3 * tallied]))
                distinct = meet(neighbours, distinct, i64(neighbours.visits[3 * tallied + 1]), weight)
                distinct = meet(neighbours, distinct, i64(neighbours.visits[3 * tallied + 2]), weight)
                saved += weight
                tallied += 1
    return visits, distinct, saved


@inline
def beside(neighbour: int, left: int, right: int) -> int:
    """Return the key of the pair that a neighbour makes with a stretch from `left` to `right`."""
    return select(neighbour & 1, pair_key(right, neighbour >> 1), pair_key(neighbour >> 1, left))


@kernel
def merge_pair(
    corpus: Corpus, table: PairTable, tokens: Tokens, neighbours: Neighbours, pair: int, merged: int, floor: int
) -> int:
    """Replace a pair by a token that does not stand in the corpus, and return the number of tokens saved.

    New pairs with a count below `floor` are not tracked. The caller has made sure that the others have room.
    """
    left, right = sides(table, pair)
    corpus.widths[merged] = corpus.widths[left] + corpus.widths[right]
    visits, distinct, saved = _rewrite(corpus, table, neighbours, pair, merged)
    tallies = neighbours.tallies
    # In `a b a b` the first place saw an `a` on its right, which the second then took.
    taken = tallies[4 * merged]
    spare_length = tokens.longest - tokens.lengths[merged]
    for k in range(-2 * AHEAD, distinct):
        if k + 2 * AHEAD < distinct:
            neighbour = i64(neighbours.seen[k + 2 * AHEAD])
            prefetch(table.slots, home_slot(table, beside(neighbour, left, right)))
            if tallies[2 * neighbour] >= floor:
                prefetch(table.slots, home_slot(table, beside(neighbour, merged, merged)))
                prefetch(tokens.lengths, neighbour >> 1)
                prefetch(corpus.widths, neighbour >> 1)
        if 0 <= k + AHEAD < distinct:
            slot = home_slot(table, beside(i64(neighbours.seen[k + AHEAD]), left, right))
            prefetch(table.records, FIELDS * table.slots[slot])
            prefetch(table.records, FIELDS * table.slots[slot + 1 & len(table.slots) - 1])
        if k < 0:
            continue
        neighbour = i64(neighbours.seen[k])
        token, count = neighbour >> 1, tallies[2 * neighbour]
        if token != merged:
            table.records[FIELDS * table.slots[find_slot(table, beside(neighbour, left, right))] + COUNT] -= count
        if neighbour == 2 * left + 1:
            count -= taken
        # From here on the tally is the cursor of the new list, and how far before a place the pair starts.
        if count >= floor and tokens.lengths[token] <= spare_length:
            tallies[2 * neighbour] = add_pair(
                table, beside(neighbour, merged, merged), count, tallies[2 * neighbour + 1]
            )
            tallies[2 * neighbour + 1] = select(neighbour & 1, 0, corpus.widths[token])
        else:
            tallies[2 * neighbour] = 0
    table.records[FIELDS * pair + COUNT] = table.records[COUNT] = 0
    for visit in range(visits):
        for side in range(1, 3):
            tally = 2 * neighbours.visits[3 * visit + side]
            cursor = tallies[tally]
            table.places[cursor] = neighbours.visits[3 * visit] - tallies[tally + 1]
            tallies[tally] = cursor + (cursor > 0)
    for k in range(distinct):
        tallies[2 * neighbours.seen[k]] = tallies[2 * neighbours.seen[k] + 1] = 0
    return saved
