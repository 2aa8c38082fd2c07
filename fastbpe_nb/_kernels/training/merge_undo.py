"""What a search needs of the engine: the best few pairs, a merge of its own choice, and the way back."""

from ..jit import Int64s, i64, inline, kernel
from .merge_corpus import ID, weight_at
from .merge_greedy import (
    COLUMNS,
    LEFT,
    MERGES,
    NO_TEXT_ROOM,
    PAUSED,
    RANKED,
    RIGHT,
    Engine,
    exact_count,
    most_frequent,
    take_pair,
    tie_of,
)
from .merge_pairs import BEGIN, COUNT, END, FIELDS, KEY, find_slot, pair_key, sides
from .merge_ranking import rank, withdraw
from .merge_step import beside, meet
from .merge_tokens import can_draft, draft_token, token_slot


@kernel
def best_pairs(engine: Engine, found: Int64s, floor: int) -> int:
    """Fill the rows of `found` with (left, right, count, pair), best first. Rows without a pair have the count 0."""
    table, tokens, status, rows = engine.table, engine.tokens, PAUSED, 0
    for k in range(len(found)):
        found[k] = 0
    while 4 * rows < len(found):
        pair = most_frequent(engine, floor)
        if not pair:
            break
        left, right = sides(table, pair)
        if not can_draft(tokens, left, right):
            status = NO_TEXT_ROOM
            break
        if tokens.slots[draft_token(tokens, left, right)] < 0:
            found[4 * rows], found[4 * rows + 1] = left, right
            found[4 * rows + 2], found[4 * rows + 3] = engine.ranking.priorities[0], pair
            rows += 1
        withdraw(engine.ranking, tokens, pair)
    for row in range(rows):
        pair = found[4 * row + 3]
        rank(engine.ranking, tokens, pair, found[4 * row + 2], tie_of(table, engine.ranking.rule, pair))
    return status


@kernel
def merge_chosen(engine: Engine, left: int, right: int, floor: int) -> int:
    """Merge a tracked pair, unless it spells an existing token."""
    pair = i64(engine.table.slots[find_slot(engine.table, pair_key(left, right))])
    return take_pair(engine, pair, exact_count(engine.corpus, engine.table, engine.overlap, pair), floor, False)


@inline
def _give_back(engine: Engine, key: int, count: int) -> None:
    table = engine.table
    pair = i64(table.slots[find_slot(table, key)])
    if pair:
        record = FIELDS * pair
        table.records[record + COUNT] += count
        table.records[record + BEGIN] = table.records[record - FIELDS + END]
        if pair < engine.counters[RANKED]:
            tie = tie_of(table, engine.ranking.rule, pair)
            rank(engine.ranking, engine.tokens, pair, table.records[record + COUNT], tie)


@kernel
def undo_merge(engine: Engine) -> None:
    """Take back the last `merge_chosen`, at the cost of making it.

    Its token and its pairs are the newest entries of their hash tables, so emptying their slots breaks no probe.
    """
    corpus, table, tokens, neighbours = engine.corpus, engine.table, engine.tokens, engine.neighbours
    engine.counters[MERGES] -= 1
    row, merged = COLUMNS * engine.counters[MERGES], tokens.size[0] - 1
    left, right = engine.log[row + LEFT], engine.log[row + RIGHT]
    while merged in sides(table, table.size[0] - 1):
        newest = table.size[0] - 1
        if newest < engine.counters[RANKED]:
            withdraw(engine.ranking, tokens, newest)
        table.slots[find_slot(table, table.records[FIELDS * newest + KEY])], table.size[0] = 0, newest
    engine.counters[RANKED] = min(engine.counters[RANKED], table.size[0])
    tokens.slots[token_slot(tokens, merged)], tokens.size[0] = -1, merged

    cells, middle, width = corpus.cells, i64(corpus.widths[left]), i64(corpus.widths[merged])
    record = FIELDS * table.slots[find_slot(table, pair_key(left, right))]
    distinct = count = i64(0)
    for i in range(table.records[record - FIELDS + END], table.records[record + END]):
        place = i64(table.places[i])
        if cells[place] & ID == merged:
            weight, rest = weight_at(corpus, place), i64(cells[place]) - merged
            cells[place] = rest + left
            cells[place + middle] = cells[place + width - 1] = rest + right
            distinct = meet(neighbours, distinct, 2 * i64(cells[place - 1] & ID), weight)
            distinct = meet(neighbours, distinct, 2 * i64(cells[place + width] & ID) + 1, weight)
            count += weight
    corpus.widths[merged] = 0
    _give_back(engine, pair_key(left, right), count)
    for k in range(distinct):
        neighbour = i64(neighbours.seen[k])
        _give_back(engine, beside(neighbour, left, right), neighbours.tallies[2 * neighbour])
        neighbours.tallies[2 * neighbour] = neighbours.tallies[2 * neighbour + 1] = 0
