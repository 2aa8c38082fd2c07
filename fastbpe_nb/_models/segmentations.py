"""The exact distribution of a sampler over a word's segmentations."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice

import pyarrow as pa

from .._errors import TokenizerError, require_int
from .._spec import TokenizerSpec
from .samplers import log_weights, require_fit
from .sampling import Sampling, Uniform, UnigramSampling
from .word_model import WordModel
from .word_views import Edge, Ids, lattice_edges, merge_finder, plain_ids, unit_ids

MAX_COUNTED_BYTES = 2_000_000
MAX_LISTED_BYTES = 100_000
MAX_TABLE_SIZE = 10_000_000
"""Rows times the bytes of the text."""
MAX_DROPOUT_WORK = 10_000_000
"""The tokens of all the states that BPE dropout can reach, once for each merge that leads on from them."""

Word = bytes | int
"""An int is the id of an added token, which is never split."""
Row = tuple[float, Ids]
Chances = list[list[tuple[float, Edge]]]
"""For each node, its edges with the log2 of the chance that a sample which has come so far takes them."""


def count_segmentations(spec: TokenizerSpec, model: WordModel, words: list[Word]) -> int:
    _size(words, MAX_COUNTED_BYTES, "count_segmentations")
    return math.prod(_count_paths(_edges(spec, model, word)) for word in words if isinstance(word, bytes))


def segmentations(
    spec: TokenizerSpec, model: WordModel, words: list[Word], sampling: Sampling | None, limit: int
) -> pa.Table:
    """Return the `limit` likeliest segmentations. Words are sampled apart, so their probabilities multiply."""
    limit, size = require_int("limit", limit, 1), _size(words, MAX_LISTED_BYTES, "segmentations")
    if sampling is not None:
        require_fit(spec, sampling)
    most_rows = MAX_TABLE_SIZE // max(size, 1)
    if limit > most_rows and count_segmentations(spec, model, words) > most_rows:
        raise TokenizerError(
            f"A table of {limit:,} rows for {size:,} bytes of text is too large. "
            f"Pass a limit of at most {most_rows:,}, or a shorter word."
        )
    limit = min(limit, most_rows)
    rows: list[Row] = [(1.0, ())]
    for word in words:
        of_word = list(islice(_rows(spec, model, word, sampling or Uniform()), limit))
        rows = list(islice(_products(rows, of_word), limit))
    rows.sort(key=lambda row: -row[0])  # Rounding may have swapped near ties.
    tokens = [[spec.spellings[token] for token in ids] for _, ids in rows]
    return pa.table({"tokens": pa.array(tokens, pa.list_(pa.string())), "probability": [row[0] for row in rows]})


def _size(words: list[Word], most: int, caller: str) -> int:
    if (size := sum(len(word) if isinstance(word, bytes) else 1 for word in words)) > most:
        raise TokenizerError(f"The word is too long: it has {size:,} bytes, and {caller} takes at most {most:,}.")
    return size


def _edges(spec: TokenizerSpec, model: WordModel, word: bytes) -> list[list[Edge]]:
    if not spec.model.splits_words:
        return [[Edge(plain_ids(model, word)[0], 1)]]
    return lattice_edges(spec, model, word)


def _count_paths(edges: list[list[Edge]]) -> int:
    """Counts have as many digits as the word has letters, so each is dropped once it is used."""
    arriving = defaultdict(int, {0: 1})
    for at, leaving in enumerate(edges):
        paths = arriving.pop(at, 0)
        for edge in leaving:
            arriving[edge.stop] += paths
    return arriving[len(edges)]


def _products(left: list[Row], right: list[Row]) -> Iterator[Row]:
    """Join every row of one sorted table with every row of another, the likeliest first."""
    heap = [(-left[0][0] * right[0][0], 0, 0)]
    while heap:
        chance, i, j = heapq.heappop(heap)
        yield -chance, left[i][1] + right[j][1]
        for a, b in [(i, j + 1)] if j else [(i, 1), (i + 1, 0)]:
            if a < len(left) and b < len(right):
                heapq.heappush(heap, (-left[a][0] * right[b][0], a, b))


def _rows(spec: TokenizerSpec, model: WordModel, word: Word, sampling: Sampling) -> Iterator[Row]:
    """Yield a word's segmentations, the likeliest first, without those that the sampler never gives."""
    if isinstance(word, int):
        yield 1.0, (word,)
    elif not isinstance(sampling, UnigramSampling) and sampling.p == 0:
        yield 1.0, plain_ids(model, word)
    elif isinstance(sampling, Uniform):
        edges, plain = _edges(spec, model, word), plain_ids(model, word)
        share = sampling.p * (1 / _count_paths(edges))
        yield 1 - sampling.p + share, plain
        paths = _likeliest([[(0.0, edge) for edge in leaving] for leaving in edges])
        yield from ((share, ids) for _, ids in paths if ids != plain)
    elif isinstance(sampling, UnigramSampling):
        yield from _likeliest(_by_weight(_edges(spec, model, word), log_weights(spec, sampling).tolist()))
    elif spec.model.has_merges:
        yield from _merge_dropout(model, word, sampling.p)
    else:
        yield from _likeliest([_by_skipping(leaving, sampling.p) for leaving in _edges(spec, model, word)])


def _by_skipping(leaving: list[Edge], p: float) -> list[tuple[float, Edge]]:
    if p == 1:
        return [(0.0, edge) for edge in leaving[-1:]]
    log_drop, log_keep = math.log2(p), math.log2(1 - p)
    # An edge is taken if all longer ones are dropped and it is kept. The shortest is never dropped.
    return [(longer * log_drop + log_keep * (edge != leaving[-1]), edge) for longer, edge in enumerate(leaving)]


def _by_weight(edges: list[list[Edge]], weights: list[float]) -> Chances:
    chances: Chances = [[] for _ in edges]
    sums = [0.0] * (len(edges) + 1)
    for at in reversed(range(len(edges))):
        if logs := [weights[edge.token] + sums[edge.stop] for edge in edges[at]]:
            top = max(logs)
            rest = math.log2(sum(2 ** (log - top) for log in logs))
            sums[at] = top + rest
            chances[at] = [(log - top - rest, edge) for log, edge in zip(logs, edges[at], strict=True)]
    return chances


def _likeliest(chances: Chances) -> Iterator[Row]:
    """Yield all paths in order. Each is an earlier path up to some node, one other edge, and the best way from there.

    A detour's cost is never negative, so even 2 ** 1000 equally likely paths come out one by one.
    """
    best = [0.0] * (len(chances) + 1)
    ways: list[list[tuple[float, Edge]]] = [[] for _ in chances]  # each edge with its cost against the node's best
    for at in reversed(range(len(chances))):
        totals = [(log + best[edge.stop], edge) for log, edge in chances[at]]
        best[at] = max((total for total, _ in totals), default=0.0)
        ways[at] = sorted(((best[at] - total, edge) for total, edge in totals), key=lambda way: way[0])

    # A detour: its cost, a tie-breaker, the path that it leaves, how much of it stays, and the edge taken there.
    detours: list[tuple[float, int, Ids, int, Edge]] = []
    cost, at, path, order = 0.0, 0, list[int](), count()
    while True:
        found = []
        while at < len(ways):
            found += [(cost + more, len(path), edge) for more, edge in ways[at][1:]]
            token, at = ways[at][0][1]
            path.append(token)
        ids = tuple(path)
        yield 2 ** (best[0] - cost), ids
        for dearer, kept, edge in found:
            heapq.heappush(detours, (dearer, next(order), ids, kept, edge))
        if not detours:
            return
        cost, _, ids, kept, edge = heapq.heappop(detours)
        at, path = edge.stop, [*ids[:kept], edge.token]


def _merge_dropout(model: WordModel, word: bytes, p: float) -> list[Row]:
    """Follow every way through the merges. All states after k merges have the same length, so they form a level."""
    units, complete = unit_ids(model, word)
    if model.tables.ignore_merges and not complete and len(whole := plain_ids(model, word)) == 1:
        return [(1.0, whole)]
    possible, level, work, rows = merge_finder(model), {units: 1.0}, 0, []
    while level:
        following: defaultdict[Ids, float] = defaultdict(float)
        for ids, chance in level.items():
            for merge in possible(ids):
                if (work := work + len(ids)) > MAX_DROPOUT_WORK:
                    raise TokenizerError(
                        f"A word of {len(units):,} units is too long for an exact table of BPE dropout: it can merge "
                        "in too many ways. Use a shorter word, or count samples from encode_batch."
                    )
                if p < 1:
                    following[merge.applied_to(ids)] += chance * (1 - p)
                chance *= p
            rows.append((chance, ids))
        level = following
    return sorted(rows, key=lambda row: -row[0])
