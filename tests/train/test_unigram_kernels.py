"""The kernels of Unigram training, against twins that list every substring and every segmentation."""

import math
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastbpe_nb._kernels.training.substrings import MAX_FRAGMENT_BYTES
from fastbpe_nb._train import unigram_seed
from fastbpe_nb._train.unigram import Candidates
from fastbpe_nb._train.unigram_seed import CandidatePieces, frequent_substrings, make_fragments

pytestmark = pytest.mark.kernel

ALPHABET = ["a", "b", "é", "中", "丮", "🦊"]  # 中 and 丮 differ in their last byte only.
WORDS = st.dictionaries(st.text([*ALPHABET, *"aab?"], max_size=8), st.integers(0, 4), max_size=6)


def fragments_of(words):
    return make_fragments(pa.array(list(words), pa.large_string()), np.array(list(words.values()), np.int64), ALPHABET)


def naive_fragments(words):
    return [(fragment, count) for word, count in words.items() for fragment in word.split("?") if fragment and count]


def listed(fragments):
    texts = bytes(fragments.text[: fragments.offsets[-1]]).split(b"\xff")[:-1]
    assert np.diff(fragments.offsets).tolist() == [len(text) + 1 for text in texts]
    return [(text.decode(), weight) for text, weight in zip(texts, fragments.weights, strict=True)][len(ALPHABET) :]


def naive_substrings(words, max_chars, every):
    counts, followers = Counter(), defaultdict(set)
    for fragment, count in naive_fragments(words):
        for begin in range(len(fragment)):
            for end in range(begin + 2, min(begin + max_chars, len(fragment)) + 1):
                counts[fragment[begin:end]] += count
                followers[fragment[begin:end]].add(fragment[end : end + 1])
    return {
        piece: count * len(piece)
        for piece, count in counts.items()
        if every or (count > 1 and (len(piece) == max_chars or len(followers[piece]) > 1 or "" in followers[piece]))
    }


def segmentations(text, scores):
    if not text:
        return [()]
    heads = [text[:end] for end in range(1, len(text) + 1) if text[:end] in scores]
    return [(head, *rest) for head in heads for rest in segmentations(text[len(head) :], scores)]


def candidates(words, seed):
    fragments = fragments_of(words)
    found, _ = frequent_substrings(fragments, 1000, max_chars=4, every=True, threads=1)
    letters = CandidatePieces(fragments.offsets[: len(ALPHABET)], np.array([len(char.encode()) for char in ALPHABET]))
    pieces = CandidatePieces(*map(np.concatenate, zip(letters, found, strict=True)))
    scores = np.random.default_rng(seed).uniform(-9, -1, len(pieces.starts))
    return fragments, Candidates(fragments, pieces, scores, len(ALPHABET), threads=1)


def scores_of(model, fragments):
    return dict(zip(model.pieces.spell(fragments).to_pylist(), model.scores, strict=True))


@given(WORDS)
def test_fragments_are_the_stretches_between_unknown_characters(words):
    assert listed(fragments_of(words)) == naive_fragments(words)


def test_a_long_word_is_cut_between_characters_and_loses_none():
    fragments = listed(fragments_of({"a中" * 3000: 2}))
    assert "".join(fragment for fragment, _ in fragments) == "a中" * 3000
    assert max(len(fragment.encode()) for fragment, _ in fragments) == MAX_FRAGMENT_BYTES


@given(WORDS, st.integers(1, 6), st.booleans(), st.integers(1, 40), st.sampled_from([1, 1000]))
def test_frequent_substrings_match_naive(words, max_chars, every, limit, job_size):
    fragments = fragments_of(words)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unigram_seed, "_SUFFIXES_A_JOB", job_size)
        pieces, covered = frequent_substrings(fragments, limit, max_chars=max_chars, every=every, threads=2)
    expected = naive_substrings(words, max_chars, every)
    text = bytes(fragments.text)
    best = sorted(expected, key=lambda piece: (-expected[piece], text.index(piece.encode()), len(piece)))[:limit]
    assert pieces.spell(fragments).to_pylist() == best
    assert covered.tolist() == [expected[piece] for piece in best]


@given(WORDS, st.integers(0, 99), st.integers(0, 12))
def test_expected_counts_match_naive_after_any_pruning(words, seed, kept):
    fragments, model = candidates(words, seed)
    if len(model.scores) > len(ALPHABET) + kept:
        model.counts = np.random.default_rng(seed).random(len(model.scores))
        model.prune(len(ALPHABET) + kept)
        assert len(model.scores) == len(ALPHABET) + kept
    scores = scores_of(model, fragments)
    expected = dict.fromkeys(scores, 0.0)
    for fragment, count in naive_fragments(words):
        odds = {path: math.exp(sum(map(scores.get, path))) for path in segmentations(fragment, scores)}
        total = sum(odds.values())
        for path, odd in odds.items():
            for piece in path:
                expected[piece] += count * odd / total

    assert model.expected_counts() == pytest.approx(list(expected.values()), abs=1e-4)


@given(WORDS, st.integers(0, 99))
def test_best_splits_match_naive(words, seed):
    fragments, model = candidates({"abab": 1} | {word: count + 1 for word, count in words.items()}, seed)
    scores = scores_of(model, fragments)
    expected = [
        max(sum(map(scores.get, path)) for path in segmentations(piece, scores) if len(path) > 1)
        for piece in scores
        if len(piece) > 1
    ]
    assert model.split_scores(model.scores) == pytest.approx(expected)


def model_with(pieces):
    """`pieces` gives each piece of the word `aba` its probability and its uses."""
    fragments, model = candidates({"aba": 1}, seed=0)
    rows = [pieces.get(piece, (1e-9, 0)) for piece in scores_of(model, fragments)]
    model.scores, model.counts = np.log([row[0] for row in rows]), np.array([row[1] for row in rows], float)
    return fragments, model


def test_losses_of_a_worked_example():
    """`ab` is 8 times as likely as `a b`, and saves a token: 2.079 + 8 nats, on 11.5 - 1.5 uses.

    `aba` is half as likely as `ab a`, its best split: -0.693 + 8 nats, on 3.5 - 1.5 uses.
    """
    fragments, model = model_with({"a": (1 / 4, 9), "b": (1 / 8, 9), "ab": (1 / 4, 11.5), "aba": (1 / 32, 3.5)})
    losses = dict(zip(list(scores_of(model, fragments))[len(ALPHABET) :], model.losses(), strict=True))
    assert losses["ab"] == pytest.approx(100.79, abs=0.01)
    assert losses["aba"] == pytest.approx(14.61, abs=0.01)


@pytest.mark.parametrize(
    ("ab", "ba", "survivor"),
    [
        ((0.1, 50), (0.1, 40), "ab"),  # used more
        ((0.1, 50), (0.2, 50), "ba"),  # likelier
        ((0.1, 1.0), (0.1, 1.2), "ba"),  # Even uses below the discount keep their order.
        ((0.4, 1.4), (0.001, 3), "ba"),  # What was seen once is hardly expected again.
    ],
)
def test_pruning_keeps_the_piece_that_would_be_missed_most(ab, ba, survivor):
    fragments, model = model_with({"a": (0.2, 9), "b": (0.2, 9), "ab": ab, "ba": ba})
    model.prune(len(ALPHABET) + 1)
    assert list(scores_of(model, fragments)) == [*ALPHABET, survivor]
