"""The kernels of the relaxation, against twins that list every segmentation of every word."""

import math
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastbpe_nb._kernels.training.relaxation import (
    ADDED,
    ONE,
    USED,
    USED_PRICES,
    Ascent,
    WordScratch,
    cheapest_paths,
    move_prices,
    settle_budgets,
)
from fastbpe_nb._kernels.training.token_worth import add_worths
from fastbpe_nb._train.shortest.lattices import build_lattices
from fastbpe_nb._train.shortest.relaxation import SHARE_TABLE
from fastbpe_nb._train.unigram_seed import make_fragments

pytestmark = pytest.mark.kernel

ALPHABET = ["a", "b", "é"]
CORPORA = st.dictionaries(st.text(ALPHABET, min_size=1, max_size=7), st.integers(1, 9), min_size=1, max_size=5)
LONGEST = 4


def lattices_of(corpus, cutoff=0):
    fragments = make_fragments(pa.array(list(corpus), pa.large_string()), np.array(list(corpus.values())), ALPHABET)
    return build_lattices(fragments, cutoff, LONGEST, (), 1)


def places(corpus, tokens):
    """Each edge as (word, start, token), in the order of a block."""
    return [
        (word, start, word[start:stop])
        for word in corpus
        for start in reversed(range(len(word)))
        for stop in range(len(word), start + 1, -1)
        if word[start:stop] in tokens
    ]


def paths(word, tokens, start=0):
    if start == len(word):
        return [[]]
    stops = [stop for stop in range(start + 1, len(word) + 1) if stop == start + 1 or word[start:stop] in tokens]
    return [[(word, start, word[start:stop]), *rest] for stop in stops for rest in paths(word, tokens, stop)]


def priced(corpus, seed):
    lattices, rng = lattices_of(corpus), np.random.default_rng(seed)
    (block,), tokens = lattices.blocks, lattices.candidates.to_pylist()
    block.prices[:] = rng.uniform(0.05, 1, len(block.prices))
    scales = rng.uniform(0.5, 2, len(tokens)).astype(np.float32)
    edges = places(corpus, tokens)
    prices = {
        edge: float(price) * float(scales[tokens.index(edge[2])])
        for edge, price in zip(edges, block.prices, strict=True)
    }
    return block, tokens, scales, prices


def cost(path, prices):
    return sum(1 + prices.get(edge, 0) for edge in path)


def ascent_of(scales, temperature=0.2):
    count = len(scales)
    steps, floors = np.full(count, 0.5, np.float32), np.zeros(count, np.float32)
    return Ascent(scales, steps, floors, np.zeros(count), np.ones(count), SHARE_TABLE, temperature, 3.0)


@settings(max_examples=40)
@given(CORPORA, st.integers(0, 12))
def test_the_lattices_hold_every_substring_that_could_earn_the_cutoff(corpus, cutoff):
    occurrences = Counter()
    for word, count in corpus.items():
        for start in range(len(word)):
            for stop in range(start + 2, min(start + LONGEST, len(word)) + 1):
                occurrences[word[start:stop]] += count
    lattices = lattices_of(corpus, cutoff)
    tokens, (block,) = lattices.candidates.to_pylist(), lattices.blocks
    worthy = {token: count for token, count in occurrences.items() if count * (len(token) - 1) > cutoff}
    assert dict(zip(tokens, lattices.counts, strict=True)) == worthy
    edges = places(corpus, tokens)
    assert [tokens[candidate] for candidate in block.candidates] == [token for _, _, token in edges]
    assert block.lengths.tolist() == [len(token) for _, _, token in edges]
    starting = Counter((word, start) for word, start, _ in edges)
    units = [(word, start) for word in corpus for start in reversed(range(len(word)))]
    assert block.fan_outs[len(ALPHABET) :].tolist() == [starting[unit] for unit in units]


@settings(max_examples=40)
@given(CORPORA, st.integers(0, 99))
def test_cheapest_paths(corpus, seed):
    block, tokens, scales, prices = priced(corpus, seed)
    spent = np.zeros(len(tokens), np.int64)
    total = cheapest_paths(block, scales, 3.0, np.empty(9), spent)
    expected = sum(count * min(cost(path, prices) for path in paths(word, tokens)) for word, count in corpus.items())
    assert total == pytest.approx(expected, rel=1e-12)
    for token, units in zip(tokens, spent, strict=True):
        due = sum(corpus[word] * price for (word, _, text), price in prices.items() if text == token)
        assert due <= units / ONE * 3.0 <= due + 1e-6


@settings(max_examples=40)
@given(CORPORA, st.integers(0, 99), st.sampled_from([0.2, 1.0, 3.0]))
def test_a_price_rises_by_the_probability_of_its_edge(corpus, seed, temperature):
    block, tokens, scales, prices = priced(corpus, seed)
    used = defaultdict(float)
    for word in corpus:
        weights = [(path, math.exp(-cost(path, prices) / temperature)) for path in paths(word, tokens)]
        whole = sum(weight for _, weight in weights)
        for path, weight in weights:
            for edge in path:
                used[edge] += weight / whole
    sums = np.zeros((len(tokens), 3), np.int64)
    move_prices(
        block, ascent_of(scales, temperature), WordScratch(*np.zeros((5, 9)), np.zeros(9, np.int64), np.zeros(40)), sums
    )
    # The table of shares is exact to 0.5% a node.
    found = np.log(block.prices / np.array(list(prices.values()))) / 0.5
    assert found.tolist() == pytest.approx([used[edge] for edge in prices], abs=0.01)
    expected = np.zeros(sums.shape)
    for (edge, price), probability in zip(prices.items(), found, strict=True):
        row, weight = expected[tokens.index(edge[2])], corpus[edge[0]] * price / 3.0
        row[ADDED] += weight * math.expm1(0.5 * probability)
        row[USED] += weight * probability
        row[USED_PRICES] += weight * probability * price
    assert sums / ONE == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("push", [0.0, 0.3])
def test_settling_gives_each_candidate_its_own_budget_again(push):
    rng = np.random.default_rng(0)
    ascent, sums = ascent_of(np.ones(6, np.float32)), rng.integers(1, ONE // 2, (2, 6, 3))
    ascent.handicaps[:] = before = rng.uniform(0.6, 1.5, 6)
    added, used, _ = sums.sum(axis=0).T / ONE
    size = settle_budgets(ascent, sums, 4.5, push)
    assert size == pytest.approx((used / before).sum())
    assert (before + added) * 3.0 * ascent.scales == pytest.approx(4.5 * ascent.handicaps)
    assert np.sign(ascent.handicaps - before).tolist() == np.sign(push * (0.5 - ascent.memberships)).tolist()
    assert not sums.any()


@settings(max_examples=60)
@given(CORPORA, st.integers(0, 99))
def test_a_candidate_is_worth_what_each_of_its_edges_saves(corpus, seed):
    lattices = lattices_of(corpus)
    tokens = lattices.candidates.to_pylist()
    flags = np.random.default_rng(seed).integers(0, 2, len(tokens), np.uint8)
    chosen = {token for token, flag in zip(tokens, flags, strict=True) if flag}
    allowed = set(places(corpus, chosen))

    def fewest(word, edges):
        return min(len(path) for path in paths(word, tokens) if all(len(e[2]) == 1 or e in edges for e in path))

    expected = Counter()
    for edge in places(corpus, tokens):
        word, _, token = edge
        expected[token] += corpus[word] * (fewest(word, allowed - {edge}) - fewest(word, allowed | {edge}))
    worths = np.zeros(len(tokens), np.int64)
    total = add_worths(lattices.blocks[0], flags, np.empty((5, 9), np.int64), worths)
    assert total == sum(count * fewest(word, allowed) for word, count in corpus.items())
    assert worths.tolist() == [expected[token] for token in tokens]


@given(corpus=CORPORA, data=st.data())
def test_narrowing_keeps_just_the_places_of_the_kept_candidates(corpus, data):
    lattices = lattices_of(corpus)
    tokens = lattices.candidates.to_pylist()
    kept = [number for number in range(len(tokens)) if data.draw(st.booleans())]
    narrowed = lattices.narrowed(np.array(kept, np.int64))
    (block,), remaining = narrowed.blocks, [tokens[number] for number in kept]
    expected = places(corpus, remaining)
    assert narrowed.candidates.to_pylist() == remaining
    assert [remaining[number] for number in block.candidates] == [token for *_, token in expected]
    assert block.lengths.tolist() == [len(token) for *_, token in expected]
    starts = [(word, start) for word in corpus for start in reversed(range(len(word)))]
    of_words = block.fan_outs[len(ALPHABET) :]  # Each letter is a word too.
    assert of_words.tolist() == [sum(edge[:2] == start for edge in expected) for start in starts]
