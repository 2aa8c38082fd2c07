"""A tournament tree over the pairs. Unlike a heap, it lets any pair's priority rise or fall where it stands."""

from typing import NamedTuple

from ..intrinsics import prefetch
from ..jit import Int32s, Int64s, i64, inline, kernel
from .merge_tokens import Tokens, sorts_before

FAN_OUT = 8
OUT = 0
"""The priority of a pair that is out of the running. Fresh, untouched memory is a ranking of no pairs."""
BY_IDS, BY_PLACE, BY_TEXT, BY_LAST_TEXT = range(4)


class Ranking(NamedTuple):
    """Node 0 is the root, and pair p is node `leaves` + p. A node holds the best pair below it.

    The highest priority wins. Then the tie decides: the pair's key, or with BY_PLACE its first place. The lowest
    wins, or the pair whose text sorts first (BY_TEXT) or last (BY_LAST_TEXT).
    """

    priorities: Int64s
    ties: Int64s
    winners: Int32s
    leaves: int
    rule: int


@inline
def _beats(ranking: Ranking, tokens: Tokens, node: int, other: int) -> bool:
    if ranking.priorities[node] != ranking.priorities[other]:
        return ranking.priorities[node] > ranking.priorities[other]
    if ranking.rule >= BY_TEXT and ranking.priorities[node] != OUT:
        if ranking.rule == BY_LAST_TEXT:
            node, other = other, node
        return sorts_before(tokens, ranking.ties[node], ranking.ties[other])
    return ranking.ties[node] < ranking.ties[other]


@kernel
def rank(ranking: Ranking, tokens: Tokens, pair: int, priority: int, tie: int) -> None:
    """Set a pair's leaf, and replay the matches above it for as long as their winners change."""
    node = ranking.leaves + pair
    ranking.priorities[node] = priority
    ranking.ties[node] = tie
    ranking.winners[node] = pair
    while node:
        parent = (node - 1) // FAN_OUT
        if ranking.winners[parent] == pair:  # It may have fallen behind a sibling.
            first_child = parent * FAN_OUT + 1
            for child in range(first_child, first_child + FAN_OUT):
                if child != node and _beats(ranking, tokens, child, node):
                    node = child
        elif not _beats(ranking, tokens, node, parent):
            return
        ranking.priorities[parent] = ranking.priorities[node]
        ranking.ties[parent] = ranking.ties[node]
        ranking.winners[parent] = ranking.winners[node]
        node = parent


@inline
def prefetch_path(ranking: Ranking, pair: int) -> None:
    """Ask for the lowest nodes that ranking a winner anew will read. The higher ones are in the cache."""
    node = ranking.leaves + pair
    for _ in range(2):
        node = (node - 1) // FAN_OUT
        for child in range(node * FAN_OUT + 1, (node + 1) * FAN_OUT + 1, FAN_OUT - 1):
            prefetch(ranking.priorities, child)
            prefetch(ranking.ties, child)
            prefetch(ranking.winners, child)


@inline
def withdraw(ranking: Ranking, tokens: Tokens, pair: int) -> None:
    rank(ranking, tokens, pair, i64(OUT), i64(0))
