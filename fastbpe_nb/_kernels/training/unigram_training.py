"""The two measurements that train a Unigram model (Kudo 2018): how often a piece is used, and what replaces it."""

import math
from typing import NamedTuple

from ..jit import Floats, Int32s, Int64s, inline, kernel
from ..models.trie import Trie, shorter_token, token_size
from .substrings import Fragments

_NEGLIGIBLE = -16.0  # An edge this far below the best one has a share of about 1e-7.
_NO_FLOW = 1e-9


class PathScratch(NamedTuple):
    """Scratch space for one fragment."""

    suffix_scores: Floats  # at each byte, the log of the summed probability of all ways to the end
    flow: Floats  # at each byte, the probability that a piece starts there; zeros between calls
    totals: Floats  # at each byte, the sum of its edges' shares
    first_edge: Int64s  # at each byte
    shares: Floats  # of each edge, relative to the best edge from its byte


@inline
def _share(gap: float) -> float:
    """exp(gap), which most edges can do without."""
    if gap == 0.0:
        return 1.0
    return math.exp(gap) if gap > _NEGLIGIBLE else 0.0


@kernel
def expect_counts(
    fragments: Fragments,
    first: int,
    last: int,
    trie: Trie,
    lattice: Int32s,
    scores: Floats,
    paths: PathScratch,
    expected: Floats,
) -> None:
    """Add to `expected` how often each piece is used in fragments[first:last], over all their segmentations.

    With the probabilities a 0.5, b 0.2 and ab 0.3, the text `ab` is `a b` with 0.1 or `ab` with 0.3. So each time
    that it occurs, `ab` gets 0.75 of a use, and `a` and `b` get 0.25 each.

    The backward pass sums in log space. It leaves each edge's probability given its start, so the
    forward pass only hands one unit of flow on, which cannot overflow and needs no exponentials.
    """
    suffix_scores, flow, shares = paths.suffix_scores, paths.flow, paths.shares
    for fragment in range(first, last):
        begin = fragments.offsets[fragment]
        size = fragments.offsets[fragment + 1] - 1 - begin
        suffix_scores[size] = 0.0
        edges = 0
        for at in range(size - 1, -1, -1):
            token = lattice[begin + at]
            if token < 0:  # Inside a character.
                continue
            paths.first_edge[at] = low = edges
            best = -math.inf
            while token >= 0:
                shares[edges] = scores[token] + suffix_scores[at + token_size(trie, token)]
                best = max(best, shares[edges])
                edges += 1
                token = shorter_token(trie, token)
            total = 0.0
            for edge in range(low, edges):
                gap = shares[edge] - best
                shares[edge] = _share(gap)
                total += shares[edge]
            paths.totals[at] = total
            suffix_scores[at] = best if total == 1.0 else best + math.log(total)
        flow[0] = 1.0
        for at in range(size):
            arriving, flow[at] = flow[at], 0.0
            if arriving < _NO_FLOW:
                continue
            arriving /= paths.totals[at]
            token, edge = lattice[begin + at], paths.first_edge[at]
            while token >= 0:
                flow[at + token_size(trie, token)] += arriving * shares[edge]
                expected[token] += arriving * shares[edge] * fragments.weights[fragment]
                token, edge = shorter_token(trie, token), edge + 1
        flow[size] = 0.0


@kernel
def best_splits(
    trie: Trie, lattice: Int32s, starts: Int64s, first: int, scores: Floats, best: Floats, splits: Floats
) -> None:
    """For pieces from `first` on, write to `splits` the score of the best way to spell each with other pieces.

    Piece p stands at starts[p] in the text, so that part of the lattice holds its splits.
    `best` is scratch space, one entry longer than any piece.
    """
    for piece in range(first, first + len(splits)):
        size = token_size(trie, piece)
        best[size] = 0.0
        for at in range(size - 1, -1, -1):
            best[at] = -math.inf
            token = lattice[starts[piece] + at]
            while token >= 0:
                end = at + token_size(trie, token)
                if end <= size and token != piece:
                    best[at] = max(best[at], scores[token] + best[end])
                token = shorter_token(trie, token)
        splits[piece - first] = best[0]
