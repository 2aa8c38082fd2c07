"""What a BPE would make of a corpus with fewer merges, from its token counts alone.

BPE applies its merges in order, so each token stands where the two halves of its merge stood just before.
Undoing the merges from the last one back therefore gives the counts at every smaller size, without encoding again.
"""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._models.bpe import merge_ids
from .._spec import Bpe
from .._tokenizer import Tokenizer, spec_of
from .histograms import Histogram
from .metrics import renyi_efficiency


class Point(NamedTuple):
    vocab_size: int
    tokens: int
    vocab_used: int
    renyi_efficiency: float


def size_curve(tokenizer: Tokenizer, histogram: Histogram, power: float) -> list[Point]:
    """Return points from no merges to all, with each power of two and one size between. Other models have none."""
    model = spec_of(tokenizer).model
    if not isinstance(model, Bpe) or not model.merges or not len(histogram.ids):
        return []
    steps = _last_merges(model)
    counts = Counter(dict(zip(histogram.ids.tolist(), histogram.counts.tolist(), strict=True)))
    size, smallest = tokenizer.vocab_size, tokenizer.vocab_size - len(steps)
    wanted = {size, smallest, *(factor << shift for factor in (2, 3) for shift in range(size.bit_length()))}
    points = []
    while True:
        if size in wanted:
            used = np.array([count for count in counts.values() if count])
            points.append(Point(size, int(used.sum()), len(used), renyi_efficiency(used, power)))
        if not steps:
            return points[::-1]
        left, right, merged = steps.pop()
        count = counts.pop(merged, 0)
        counts[left] += count
        counts[right] += count
        size -= 1


def _last_merges(model: Bpe) -> list[tuple[int, int, int]]:
    """Return the one merge that completes each token, in the order in which the tokens were learned."""
    makers = defaultdict(list)
    for rank, (left, right, merged) in enumerate(zip(*(ids.tolist() for ids in merge_ids(model)), strict=True)):
        makers[merged].append(((left, right, merged), rank))
    ranks = dict(zip(model.merges, model.ranks or range(len(model.merges)), strict=True))
    steps = []
    for ways in makers.values():
        # A converted rank file lists every way to cut a token in two.
        halves = _halves("".join(model.merges[ways[0][1]]), ranks) if len(ways) > 1 else None
        steps.append(next((step for step, rank in ways if model.merges[rank] == halves), ways[0][0]))
    return steps


def _halves(token: str, ranks: dict[tuple[str, str], int]) -> tuple[str, ...]:
    parts = list(token)
    while len(parts) > 2 and (found := [(ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks]):
        at = min(found)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return tuple(parts)
