"""One merge: rewrite its places, tally their neighbours, then update each distinct neighbouring pair once."""

from typing import NamedTuple

from .intrinsics import prefetch
from .jit import Int32s, Int64s, i64, inline, kernel
from .merge_corpus import ID, Corpus, weight_at
from .merge_pairs import BEGIN, COUNT, END, FIELDS, PairTable, add_pair, find_slot, pair_key, sides
from .merge_tokens import Tokens

AHEAD = 24
"""How many places ahead a cell is fetched. The array of places has this many to spare at its end."""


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
    visits = distinct = saved = 0
    end = table.records[FIELDS * pair + END]
    for i in range(table.records[FIELDS * pair + BEGIN], end):
        prefetch(cells, places[i + AHEAD])
        place = i64(places[i])
        cell = i64(cells[place])
        if cell & ID != left or cells[place + middle] & ID != right:
            continue
        weight = weight_at(corpus, place)
        before, after = 2 * i64(cells[place - 1] & ID), 2 * i64(cells[place + width] & ID) + 1
        cells[place] = cells[place + middle] = cells[place + width - 1] = cell - left + merged
        distinct = meet(neighbours, meet(neighbours, distinct, before, weight), after, weight)
        neighbours.visits[3 * visits] = place
        neighbours.visits[3 * visits + 1], neighbours.visits[3 * visits + 2] = before, after
        visits += 1
        saved += weight
    return visits, distinct, saved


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
    for k in range(distinct):
        neighbour = i64(neighbours.seen[k])
        token, count = neighbour >> 1, tallies[2 * neighbour]
        if neighbour & 1:
            old, new = pair_key(right, token), pair_key(merged, token)
        else:
            old, new = pair_key(token, left), pair_key(token, merged)
        if token != merged:
            table.records[FIELDS * table.slots[find_slot(table, old)] + COUNT] -= count
        if neighbour == 2 * left + 1:
            count -= taken
        # From here on the tally is the cursor of the new list, and how far before a place the pair starts.
        tracked = count >= floor and tokens.lengths[token] <= spare_length
        tallies[2 * neighbour] = add_pair(table, new, count, tallies[2 * neighbour + 1]) if tracked else 0
        tallies[2 * neighbour + 1] = 0 if neighbour & 1 else corpus.widths[token]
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
