"""WordPiece's criteria. A pair's score rises when one of its tokens gets rarer, so a lazy ranking needs bounds.

Each token has a `low` a little below its count, and a pair is ranked by the score that it would have at the lows.
The pairs of a token are scored again only when its count falls below its low.
For likelihood, a pair starts with a bound that holds at any counts. Most never come to the top with it,
and so are never scored again.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit import Int32s, Int64s, i64, inline, kernel
from .merge_greedy import (
    COLUMNS,
    MERGED,
    MERGES,
    NO_PAIR,
    PAUSED,
    PLACES_A_CALL,
    RANKED,
    SAVED,
    SKIPPED,
    Engine,
    exact_count,
    exact_tie,
    take_pair,
    tie_of,
    work_of,
)
from .merge_pairs import COUNT, FIELDS, PairTable, sides
from .merge_ranking import OUT, Ranking, rank
from .merge_tokens import Tokens

SLACK_SHIFT = 8
ZERO_SCORE = 1 << 62
UNCHAINED = -1


class Scores(NamedTuple):
    likelihood: bool  # or else the ratio
    uses: Int64s  # each token's count
    lows: Int64s
    total: Int64s  # one number: the tokens of the corpus
    # Link 2p stands for pair p in the chain of its left token, and 2p + 1 in that of its right. 0 ends a chain.
    heads: Int32s
    links: Int32s
    examined: Int32s  # the pairs that are ranked by their exact score, until the next merge


@inline
def _drop(count: int, taken: int) -> float:
    """c log c - (c - t) log (c - t), without subtracting two large numbers."""
    rest = (count - taken) * math.log1p(-taken / count) if taken < count else 0.0
    return taken * math.log(count) - rest


@kernel
def _score(likelihood: bool, count: int, left: int, right: int, total: int) -> int:
    """Return a positive integer that sorts as the score does. `right` is 0 for a pair of equal tokens."""
    if likelihood:  # The log-likelihood of the corpus is the sum of c log c over its tokens, minus N log N.
        lost = _drop(left, count) + _drop(right, count) if right else _drop(left, 2 * count)
        score = _drop(count, count) - lost + _drop(total, count)
    else:
        score = count / (float(left) * (right if right else left))
    # A float's bits are its sign and then a magnitude that sorts as an integer does.
    bits = i64(np.float64(score).view(np.int64))
    magnitude = (bits >> 1) & (ZERO_SCORE - 1)
    return ZERO_SCORE + (magnitude if bits >= 0 else ~magnitude)


@kernel
def _rank_by_bound(table: PairTable, ranking: Ranking, tokens: Tokens, scores: Scores, pair: int, floor: int) -> None:
    """A loss in likelihood shrinks as the pair gets rarer, but never turns into a gain: it is convex in the count."""
    count, bound = table.records[FIELDS * pair + COUNT], i64(OUT)
    if count >= floor:
        left, right = sides(table, pair)
        chained = scores.links[2 * pair] != UNCHAINED
        low_left, low_right = scores.lows[left] * chained, scores.lows[right] * chained
        if scores.likelihood and left == right:
            count = min(count, scores.uses[left] // 2)
            low_left, low_right = max(low_left, 2 * count), 0
        elif scores.likelihood:
            low_left, low_right = max(low_left, count), max(low_right, count)
        bound = max(ZERO_SCORE, _score(scores.likelihood, count, low_left, low_right, scores.total[0]))
    rank(ranking, tokens, pair, bound, tie_of(table, ranking.rule, pair))


@inline
def _chain(table: PairTable, scores: Scores, pair: int) -> None:
    if scores.links[2 * pair] == UNCHAINED:
        left, right = sides(table, pair)
        scores.links[2 * pair], scores.heads[left] = scores.heads[left], 2 * pair
        scores.links[2 * pair + 1], scores.heads[right] = scores.heads[right], 2 * pair + 1


@inline
def _best(engine: Engine, scores: Scores, floor: int) -> tuple[int, int, int]:
    """Return the best pair or 0, its count, and the number of pairs examined."""
    table, ranking, examined = engine.table, engine.ranking, 0
    while ranking.priorities[0] != OUT:
        pair = i64(ranking.winners[0])
        count = exact_count(engine.corpus, table, engine.overlap, pair)
        score, tie = i64(OUT), i64(0)
        if count >= floor:
            left, right = sides(table, pair)
            right_uses = scores.uses[right] if left != right else 0
            score = _score(scores.likelihood, count, scores.uses[left], right_uses, scores.total[0])
            tie = exact_tie(engine.corpus, table, ranking.rule, pair)
            if score == ranking.priorities[0] and tie == ranking.ties[0]:
                return pair, count, examined
            scores.examined[examined] = pair
            examined += 1
        rank(ranking, engine.tokens, pair, score, tie)
    return 0, 0, 0


@inline
def _lower(engine: Engine, scores: Scores, token: int, floor: int) -> int:
    """Give a token a new low, and its pairs new bounds. Return how many there were."""
    scores.lows[token] = scores.uses[token] - (scores.uses[token] >> SLACK_SHIFT)
    link, seen = i64(scores.heads[token]), 0
    scores.heads[token] = 0
    while link:
        following = i64(scores.links[link])
        if engine.table.records[FIELDS * (link >> 1) + COUNT] >= floor:
            _rank_by_bound(engine.table, engine.ranking, engine.tokens, scores, link >> 1, floor)
            scores.links[link], scores.heads[token] = scores.heads[token], link
        link, seen = following, seen + 1
    return seen


@kernel
def merge_by_scores(engine: Engine, scores: Scores, merges: int, floor: int) -> int:
    """As `merge_by_frequency`."""
    table, work = engine.table, 0
    while engine.counters[MERGES] < merges and work < PLACES_A_CALL:
        for pair in range(engine.counters[RANKED], table.size[0]):
            scores.links[2 * pair] = UNCHAINED
            if not scores.likelihood:
                _chain(table, scores, pair)
            _rank_by_bound(table, engine.ranking, engine.tokens, scores, pair, floor)
        engine.counters[RANKED] = table.size[0]
        pair, count, examined = _best(engine, scores, floor)
        if not pair:
            return NO_PAIR
        work += work_of(engine, pair) + 16 * examined
        status = take_pair(engine, pair, count, floor, True)
        if status == SKIPPED:
            table.records[FIELDS * pair + COUNT] = 0
        elif status == PAUSED:
            row = COLUMNS * (engine.counters[MERGES] - 1)
            saved, merged = engine.log[row + SAVED], engine.log[row + MERGED]
            scores.total[0] -= saved
            scores.uses[merged] = saved
            scores.lows[merged] = saved - (saved >> SLACK_SHIFT)
            left, right = sides(table, pair)
            scores.uses[left] -= saved
            scores.uses[right] -= saved
            for side in range(2):
                token = right if side else left
                if scores.uses[token] < scores.lows[token]:
                    work += 8 * _lower(engine, scores, token, floor)
        for k in range(examined):
            _chain(table, scores, i64(scores.examined[k]))
            _rank_by_bound(table, engine.ranking, engine.tokens, scores, i64(scores.examined[k]), floor)
        if status != PAUSED and status != SKIPPED:
            return status
    return PAUSED
