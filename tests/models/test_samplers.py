"""Samplers and their exact tables, against distributions that the naive twins enumerate."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np
import pytest
from models import word_twins as twins
from models.word_cases import (
    BYTE_TOKENS,
    LETTERS,
    STRANGERS,
    as_words,
    assert_drawn_from,
    numbered,
    random_bpe,
    random_unigram,
    random_word,
    random_word_piece,
    tokens_of,
)

from fastbpe_nb import Dropout, Uniform, UnigramSampling
from fastbpe_nb._models.build import word_model
from fastbpe_nb._models.samplers import make_sampler
from fastbpe_nb._models.segmentations import count_segmentations, segmentations
from fastbpe_nb._models.word_views import merge_steps
from fastbpe_nb._spec import Bpe, MaxMatch, TokenizerSpec, Unigram, WordPiece

pytestmark = pytest.mark.kernel

PREFIX, SUFFIX = {"continuing_subword_prefix": "##"}, {"end_of_word_suffix": "</w>"}
MARKS = {
    "bare": {},
    "prefix": PREFIX,
    "suffix": SUFFIX,
    "both": PREFIX | SUFFIX,
    "symbol": {"end_of_word_symbol": "</w>"},
}


def bpe_with(marks):
    return lambda random, **options: random_bpe(random, letters="aé", merges=80, **marks, **options)


MODELS = {
    **{f"bpe-{name}": bpe_with(marks) for name, marks in MARKS.items()},
    **{f"max-match-{name}": lambda r, marks=marks: MaxMatch(bpe_with(marks)(r)) for name, marks in MARKS.items()},
    "word-piece": lambda random: random_word_piece(random, letters="aé"),
    "unigram": lambda random: random_unigram(random, letters="aé"),
}
CASES = [(name, sampling) for name in MODELS for sampling in (Uniform(), Uniform(0.3))]
CASES += [(name, Dropout(p)) for name in MODELS if name != "unigram" for p in (0.1, 0.6)]
CASES += [("unigram", UnigramSampling(alpha)) for alpha in (0, 0.2, 1, 3)]


def samples(model, words, sampling, seed=0):
    spec = TokenizerSpec(model)
    tables = word_model(spec)
    keys = np.random.default_rng(seed).integers(-(1 << 63), 1 << 63, len(words))
    ids, ends = make_sampler(spec, tables, sampling).encode(as_words(words), keys, lambda w: tables.encode(w)[:3:2])
    tokens = np.array(spec.spellings, object)[ids].tolist()
    return [tuple(tokens[low:high]) for low, high in pairwise([0, *ends.tolist()])]


def table(model, word, sampling, limit=10_000):
    spec = TokenizerSpec(model)
    rows = segmentations(spec, word_model(spec), [part.encode() for part in word.split()], sampling, limit)
    return {tuple(row["tokens"]): row["probability"] for row in rows.to_pylist()}


def enumerated(model, word, sampling):
    base = model.base if isinstance(model, MaxMatch) else model
    if isinstance(sampling, Uniform):
        return twins.uniform(base, word, sampling.p, tokens_of(model, [word])[0])
    if isinstance(sampling, UnigramSampling):
        return twins.unigram_sampling(model, word, sampling.alpha)
    return (twins.bpe_dropout if isinstance(model, Bpe) else twins.match_dropout)(base, word, sampling.p)


@pytest.mark.parametrize(("name", "sampling"), CASES, ids=str)
def test_samples_and_tables_follow_the_enumerated_distribution(name, sampling):
    model, word = MODELS[name](Random(1)), "aaéaaéa"
    expected = enumerated(model, word, sampling)
    assert len(expected) > 3
    assert_drawn_from(samples(model, [word] * 8000, sampling), expected)
    listed = table(model, word, sampling)
    assert listed == pytest.approx(dict(expected), rel=1e-9)
    assert list(listed.values()) == sorted(listed.values(), reverse=True)
    assert list(table(model, word, sampling, 3).values()) == pytest.approx(list(listed.values())[:3])


@pytest.mark.parametrize("name", MODELS)
def test_counts_are_those_of_the_enumeration(name):
    for random in map(Random, range(5)):
        model, word = MODELS[name](random), random_word(random, "aé")
        spec = TokenizerSpec(model)
        every = twins.splits(model.base if isinstance(model, MaxMatch) else model, word)
        assert count_segmentations(spec, word_model(spec), [word.encode()]) == len(every)
        assert table(model, word, None) == pytest.approx(dict.fromkeys(every, 1 / len(every)))


def test_the_table_of_several_words_is_the_product_of_theirs():
    model = MODELS["bpe-prefix"](Random(1))
    first, second = (enumerated(model, word, Dropout(0.3)) for word in ("aaéa", "éaaa"))
    expected = {left + right: p * q for left, p in first.items() for right, q in second.items()}
    assert table(model, "aaéa éaaa", Dropout(0.3)) == pytest.approx(expected)
    likeliest = sorted(expected.values(), reverse=True)[:5]
    assert list(table(model, "aaéa éaaa", Dropout(0.3), 5).values()) == pytest.approx(likeliest)


def test_dropout_draws_alike_on_a_word_that_is_merged_under_a_tree():
    model, padding = random_bpe(Random(1), letters="aé", merges=80, extra=["x"]), ("x",) * 300
    expected = {padding + tokens: chance for tokens, chance in twins.bpe_dropout(model, "aaéaaéa", 0.4).items()}
    assert_drawn_from(samples(model, ["x" * 300 + "aaéaaéa"] * 4000, Dropout(0.4)), expected)


def test_tokens_that_lead_nowhere_are_never_drawn():
    model = WordPiece(numbered(["[UNK]", "abc", "ab", "a", "##bc", "##d", "##b"]))
    for sampling, chance in (Dropout(0.25), 0.75), (Uniform(), 0.5):
        expected = {("abc", "##d"): chance, ("a", "##bc", "##d"): 1 - chance}
        assert_drawn_from(samples(model, ["abcd"] * 2000, sampling), expected)
        assert table(model, "abcd", sampling) == pytest.approx(expected)
    assert set(samples(model, ["abcd"] * 20, Dropout(1))) == {("a", "##bc", "##d")}


def with_unknown_text(random):
    fallback = {"extra": ["<unk>", *BYTE_TOKENS[:0xF0]], "byte_fallback": random.random() < 0.5}
    marks = {} if fallback["byte_fallback"] else random.choice(list(MARKS.values()))
    bpe = random_bpe(random, unk_token=random.choice(["<unk>", None]), fuse_unk=True, **fallback, **marks)
    unigram = random_unigram(random, complete=False, **fallback)
    word_piece = random_word_piece(random, complete=False)
    yield from ((model, Dropout(0.5)) for model in (bpe, word_piece, MaxMatch(bpe), MaxMatch(unigram)))
    yield from ((model, Uniform(0.8)) for model in (bpe, word_piece, MaxMatch(bpe), unigram))
    yield unigram, UnigramSampling(0.1)


def test_a_sample_spells_what_the_plain_ids_spell_and_keeps_their_unknown_tokens():
    def spelled(tokens):
        return "".join(tokens[:1]) + "".join(token.removeprefix("##") for token in tokens[1:])

    changed = 0
    for random in map(Random, range(25)):
        words = [random_word(random, random.choice([LETTERS, LETTERS + STRANGERS]), n) for n in [12] * 60 + [900]]
        for model, sampling in with_unknown_text(random):
            plain, drawn = list(map(tuple, tokens_of(model, words))), samples(model, words, sampling)
            assert list(map(spelled, drawn)) == list(map(spelled, plain))
            changed += drawn != plain
    assert changed > 200


def test_text_that_looks_like_a_mark_does_not_become_one():
    model = WordPiece(numbered(["[UNK]", "#", "###", "##a", "##b", "##ab", "####", "##ac"]))
    assert set(samples(model, ["##ab"] * 100, Uniform())) == {("##ab",), ("##a", "##b")}


def test_dropout_keeps_a_word_that_is_a_token_whole_only_if_its_units_are_unknown():
    model = Bpe(numbered(["?", "a", "b", "ab", "ba", "xy"]), (("a", "b"),), "?", ignore_merges=True)
    assert samples(model, ["ab", "ba", "xy"], Dropout(0)) == [("ab",), ("ba",), ("xy",)]
    assert samples(model, ["ab", "ba", "xy"], Dropout(1e-12)) == [("ab",), ("b", "a"), ("xy",)]
    assert [table(model, word, Dropout(0.5)) for word in ("ba", "xy")] == [{("b", "a"): 1}, {("xy",): 1}]


def test_a_token_merged_from_unknown_text_may_spell_more_than_it_covers():
    model = Bpe(numbered(["<unk>", "a", *"<unk>", "<unk>a"]), (("<unk>", "a"),), "<unk>")
    assert set(samples(model, ["xa"] * 500, Uniform())) == {("<unk>a",), (*"<unk>", "a")}


@pytest.mark.parametrize("alpha", [1e3, 1e300])
def test_a_huge_alpha_gives_the_best_segmentation(alpha):
    model = Unigram(("<unk>", "a", "b", "ab", "ba"), (0.0, -20.0, -21.0, -30.0, -29.0), 0)
    assert set(samples(model, ["ababa"] * 50, UnigramSampling(alpha))) == {("a", "ba", "ba")}
    assert table(model, "ababa", UnigramSampling(alpha), 1) == pytest.approx({("a", "ba", "ba"): 1})


A_AND_AA = Bpe(numbered(["a", "aa"]), (("a", "a"),))
GOLDEN = (1 + 5**0.5) / 2


@pytest.mark.parametrize(
    ("model", "sampling", "share"),
    [
        # Away from the ends a token is `a` with the chance x that solves x + w * x**2 = 1: `aa` weighs w times `a a`.
        (A_AND_AA, Uniform(), 1 / GOLDEN),
        (Unigram(("a", "aa"), (-30.0, -60 + np.log(4))), UnigramSampling(0.5), 0.5),
        (WordPiece(A_AND_AA.vocab, None, "", 10**7), Dropout(0.25), 0.25),
    ],
)
def test_a_million_letters_are_sampled_evenly_from_end_to_end(model, sampling, share):
    (tokens,) = samples(model, ["a" * 1_000_000], sampling)
    assert sum(map(len, tokens)) == 1_000_000
    for part in tokens[:100_000], tokens[-100_000:]:
        assert Counter(part)["a"] / len(part) == pytest.approx(share, abs=0.006)


def test_dropout_on_a_million_letters_leaves_single_letters_only_where_a_merge_was_dropped():
    (tokens,) = samples(A_AND_AA, ["a" * 1_000_000], Dropout(0.1))
    assert sum(map(len, tokens)) == 1_000_000
    # A letter is left alone if the merge at it is dropped and the next one is not: about one token in twelve.
    assert 0.07 < tokens.count("a") / len(tokens) < 0.1


def test_the_merges_of_a_word_are_listed_in_the_order_in_which_they_apply():
    for random in map(Random, range(10)):
        model, word = random_bpe(random, **random.choice(list(MARKS.values()))), random_word(random)
        spec = TokenizerSpec(replace(model, ranks=tuple(range(len(model.merges)))))
        (ids, steps), tokens = merge_steps(word_model(spec), word.encode()), twins.unmerged(model, word)
        for step in steps:
            assert model.merges[step.rank] == tokens[step.place : step.place + 2]
            ids, tokens = step.applied_to(ids), twins.merges_of(model, tokens)[0]
        assert [spec.spellings[token] for token in ids] == list(tokens) == twins.bpe(model, word)
