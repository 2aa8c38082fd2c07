"""The steps that all merge loops share: find the most frequent pair, check a pair, log it and merge it."""

from typing import NamedTuple

from ..intrinsics import prefetch
from ..jit import Int64s, i64, inline
from .merge_corpus import TokenArray, stands_at, weight_at
from .merge_pairs import BEGIN, COUNT, END, FIELDS, KEY, PairTable, places_end, sides
from .merge_ranking import BY_PLACE, Ranking, prefetch_path, rank, withdraw
from .merge_step import AHEAD, VISIT, Neighbours, merge_pair
from .merge_tokens import RESERVED, Tokens, can_spell_candidate, candidate_is_allowed, spell_candidate, text_size

# Why a kernel returns to Python.
PAUSED, NO_PAIR, NO_ROOM, NO_TEXT_ROOM, REUSED, SKIPPED, SHARED = range(7)
# The columns of the log.
LEFT, RIGHT, MERGED, MERGE_COUNT, SAVED, COLUMNS = range(6)
# The counters.
MERGES, RANKED = range(2)

PLACES_A_CALL = 1 << 23


class Engine(NamedTuple):
    corpus: TokenArray
    table: PairTable
    tokens: Tokens
    ranking: Ranking  # lazy: a pair's priority and tie are never worse there than they really are
    neighbours: Neighbours
    log: Int64s
    counters: Int64s  # the merges in the log, and the pairs that have entered the ranking
    overlap: bool


@inline
def list_size(table: PairTable, pair: int) -> int:
    return table.records[FIELDS * pair + END] - table.records[FIELDS * pair + BEGIN]


@inline
def work_of(engine: Engine, pair: int) -> int:
    """What a merge costs: its places, and the text of its token."""
    left, right = sides(engine.table, pair)
    return list_size(engine.table, pair) + text_size(engine.tokens, left) + text_size(engine.tokens, right)


@inline
def exact_count(corpus: TokenArray, table: PairTable, overlap: bool, pair: int) -> int:
    """A pair of equal tokens is counted without overlaps only here, so no merge has to walk along a run."""
    left, right = sides(table, pair)
    if overlap or left != right:
        return table.records[FIELDS * pair + COUNT]
    count, free, end = 0, 0, table.records[FIELDS * pair + END]
    for i in range(table.records[FIELDS * pair + BEGIN], end):
        prefetch(corpus.cells, table.places[min(i + 2 * AHEAD, end - 1)])
        place = i64(table.places[i])
        if place >= free and stands_at(corpus, place, left, right):
            count += weight_at(corpus, place)
            free = place + 2 * corpus.widths[left]
    return count


@inline
def tie_of(table: PairTable, rule: int, pair: int) -> int:
    record = FIELDS * pair
    return i64(table.places[table.records[record + BEGIN]]) if rule == BY_PLACE else table.records[record + KEY]


@inline
def exact_tie(corpus: TokenArray, table: PairTable, rule: int, pair: int) -> int:
    """The pair must still stand somewhere."""
    if rule == BY_PLACE:
        left, right = sides(table, pair)
        while not stands_at(corpus, tie_of(table, rule, pair), left, right):
            table.records[FIELDS * pair + BEGIN] += 1
    return tie_of(table, rule, pair)


@inline
def most_frequent(engine: Engine, floor: int) -> int:
    """Return the best pair, whose count is then the root's priority, or 0 if none reaches the floor."""
    table, ranking, tokens = engine.table, engine.ranking, engine.tokens
    for pair in range(engine.counters[RANKED], table.size[0]):
        rank(ranking, tokens, pair, table.records[FIELDS * pair + COUNT], tie_of(table, ranking.rule, pair))
    engine.counters[RANKED] = table.size[0]
    while ranking.priorities[0] >= floor:
        pair = i64(ranking.winners[0])
        prefetch_path(ranking, pair)
        count = exact_count(engine.corpus, table, engine.overlap, pair)
        tie = exact_tie(engine.corpus, table, ranking.rule, pair) if count >= floor else 0
        if count == ranking.priorities[0] and tie == ranking.ties[0]:
            return pair
        rank(ranking, tokens, pair, count, tie)
    return 0


@inline
def most_new_pairs(engine: Engine, pair: int) -> int:
    """Each merged place makes at most two, and each token is on either side of at most one."""
    return 2 * min(list_size(engine.table, pair), engine.tokens.size[0] + 1)


@inline
def has_room(engine: Engine, pair: int, places: int, new_pairs: int) -> bool:
    """`places` and `new_pairs` are the pair's own, and those of all that are logged but not yet merged."""
    table = engine.table
    return (
        places_end(table) + 2 * places <= len(table.places)
        and FIELDS * (table.size[0] + new_pairs) <= len(table.records)
        and VISIT * list_size(table, pair) <= len(engine.neighbours.visits)
        and COLUMNS * (engine.counters[MERGES] + 1) <= len(engine.log)
    )


@inline
def log_pair(engine: Engine, pair: int, count: int, reuse: bool) -> tuple[int, int]:
    """Return PAUSED, or what else happened, and the id that the pair must now be merged into, or -1.

    A pair is SKIPPED if a rule refuses its token, or if that token exists and cannot be reused.
    """
    table, tokens = engine.table, engine.tokens
    left, right = sides(table, pair)
    prefetch(table.places, table.records[FIELDS * pair + BEGIN])
    for side in range(2):
        token = right if side else left
        prefetch(tokens.lengths, token)
        prefetch(engine.corpus.widths, token)
        prefetch(tokens.text, tokens.offsets[token])
    if not can_spell_candidate(tokens, left, right):
        return NO_TEXT_ROOM, -1
    withdraw(engine.ranking, tokens, pair)
    merged = tokens.size[0]
    slot = spell_candidate(tokens, left, right)
    if not candidate_is_allowed(tokens):
        return SKIPPED, -1
    existing = i64(tokens.slots[slot])
    if existing < 0:
        tokens.slots[slot] = existing = merged
        tokens.size[0] = merged + 1
    elif not reuse or tokens.lengths[existing] == RESERVED:
        return SKIPPED, -1
    elif not engine.corpus.widths[existing]:
        merged = existing
    row = COLUMNS * engine.counters[MERGES]
    engine.counters[MERGES] += 1
    log = engine.log
    log[row + LEFT], log[row + RIGHT] = left, right
    log[row + MERGED] = existing
    log[row + MERGE_COUNT] = count
    widths = engine.corpus.widths
    widths[merged] = widths[left] + widths[right]
    # If the token stood in the corpus already, the candidate's id stands in for it until Python counts afresh.
    return PAUSED if merged == existing else REUSED, merged


@inline
def take_pair(engine: Engine, pair: int, count: int, floor: int, reuse: bool) -> int:
    """Log a pair and merge it. Return as `log_pair` does; without room nothing has changed."""
    if not has_room(engine, pair, list_size(engine.table, pair), most_new_pairs(engine, pair)):
        return NO_ROOM
    status, merged = log_pair(engine, pair, count, reuse)
    if merged >= 0:
        saved = merge_pair(engine.corpus, engine.table, engine.tokens, engine.neighbours, pair, merged, floor)
        engine.log[COLUMNS * (engine.counters[MERGES] - 1) + SAVED] = saved
    return status
