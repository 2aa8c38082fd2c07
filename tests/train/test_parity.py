"""Parity-aware BPE against a naive twin and against tokenizers' ParityBpeTrainer."""

import json
import random
from collections import Counter
from fractions import Fraction

import naive_training as naive
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

from fastbpe_nb import TokenizerError, TokenizerWarning, count_words, train
from fastbpe_nb._train import parity as parity_stage

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary is short")
TIES = ["ids", "lexical", "first", "greatest"]


def count_table(groups):
    rows = [{"word": word, "count": n, "lang": name} for name, counts in groups.items() for word, n in counts.items()]
    return pa.Table.from_pylist(rows)


def text_table(groups):
    return pa.Table.from_pylist([{"text": text, "lang": name} for name, texts in groups.items() for text in texts])


def random_groups(rng, names, units, words=6):
    def word():
        return "".join(rng.choices(units, k=rng.randint(1, 10)))

    return {name: {word(): rng.choice([1, 1, 2, 3, 700]) for _ in range(rng.randint(1, words))} for name in names}


def naive_parity(groups, merges, global_merges, *, parallel=None, ratios=None, ties="ids", end="", **rules):
    """Return (left, right, count, tokens left, group) for each merge."""
    names = sorted(groups)
    vocab = ["<unk>", *sorted({*"".join(word for counts in groups.values() for word in counts), *[end] * bool(end)})]

    def trainer(counts):
        return naive.Trainer(counts, vocab, end=end, **rules)

    whole = trainer(sum(map(Counter, groups.values()), Counter()))
    own = {name: trainer(groups[name]) for name in names}
    measured = {name: trainer(parallel[name]) for name in names} if parallel else own

    def cost(name):
        tokens = naive.size(measured[name].words)
        return tokens if parallel else Fraction(tokens * ratios[name], sum(len(w) * n for w, n in groups[name].items()))

    history, turns, exhausted = [], [], set()
    while len(history) < merges and len(exhausted) < len(names):
        chooser, name = whole, None
        if len(history) >= global_merges or not whole.candidates():
            left = [name for name in names if name not in exhausted]
            due = [name for name in left if Fraction(turns[-100:].count(name), 100) <= Fraction(2, len(names))]
            name = max(due or left, key=cost)
            turns.append(name)
            chooser = own[name]
        pair = chooser.best("frequency", ties)
        if pair is None:
            exhausted.add(name)
            continue
        count = chooser.candidates()[pair]
        if any(whole.joined(pair) in word for word, _ in whole.words):
            exhausted.clear()
        for each in {whole, *own.values(), *measured.values()}:
            each.lengths.update(chooser.lengths)
            each.take(pair)
        history.append((*pair, count, naive.size(whole.words), name))
    return history


def rows(tokenizer):
    return [
        tuple(row.values())
        for row in tokenizer.history.select(["left", "right", "count", "tokens", "group"]).to_pylist()
    ]


@pytest.mark.kernel
@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("measure", ["parallel", "ratios"])
def test_parity_equals_the_twin(ties, measure):
    rng = random.Random(ties + measure)
    for _ in range(15):
        names, units = "uvwxyz"[: rng.randint(1, 6)], rng.choice(["ab", "aab", "abc", "abж🦊"])
        groups = random_groups(rng, names, units)
        groups["u"][units] = 1  # The parallel text has no character of its own.
        merges, first = rng.randint(8, 30), rng.choice([0, 0, 3, 8])
        rules = {"overlap": rng.random() < 0.4, "min_frequency": rng.choice([1, 1, 2])}
        longest = rng.choice([None, None, 3])
        given = random_groups(rng, names, units) if measure == "parallel" else {n: rng.choice([1, 2, 4]) for n in names}
        tokenizer = train(
            count_table(groups),
            by="lang",
            parity=count_table(given) if measure == "parallel" else given,
            preset="whole",
            merges=merges,
            global_merges=first,
            ties=ties,
            max_token_length=longest,
            **rules,
        )
        assert rows(tokenizer) == naive_parity(
            groups, merges, first, ties=ties, longest=longest, **{measure: given}, **rules
        )


@pytest.mark.kernel
def test_a_token_that_is_made_twice_keeps_the_groups_apart():
    rng, reused = random.Random(0), 0
    for _ in range(12):
        groups, parallel = (random_groups(rng, "xyz", ["a", "</w>", "</w>", "<"], words=3) for _ in range(2))
        groups["x"]["a</w>"] = 1
        options = {"by": "lang", "preset": "end-of-word", "merges": 20, "global_merges": 0}
        tokenizer = train(count_table(groups), parity=count_table(parallel), **options)
        assert rows(tokenizer) == naive_parity(groups, 20, 0, parallel=parallel, end="</w>")
        reused += len(tokenizer.history) - len(set(tokenizer.history["vocab_size"].to_pylist()))
    assert reused


@pytest.mark.kernel
def test_a_hundred_languages_with_rankings_that_fill_up(monkeypatch):
    monkeypatch.setattr(parity_stage, "SPARE_ENTRIES", 1)
    rng, names = random.Random(1), [f"l{n:02}" for n in range(100)]
    groups, parallel = random_groups(rng, names, "abcdefg", words=3), random_groups(rng, names, "abcdefg", words=1)
    tokenizer = train(
        count_table(groups), by="lang", parity=count_table(parallel), preset="whole", merges=130, global_merges=5
    )
    assert rows(tokenizer) == naive_parity(groups, 130, 5, parallel=parallel)


def made_up_languages(seed, sentences):
    """Five scripts, with words of different lengths, which make the costs differ."""
    texts = {}
    for name, letters, length in [
        ("de", "enisratdhuäö", 7),
        ("el", "αοιετσνηυρ", 6),
        ("en", "etaoinshrd", 4),
        ("hi", "कखगचजटतदनप", 5),
        ("zh", "的一是不了人我在有他", 3),
    ]:
        rng = random.Random(name)
        words = ["".join(rng.choices(letters, k=rng.randint(2, length))) for _ in range(400)]
        rng, odds = random.Random(seed), [1 / rank for rank in range(1, 401)]
        texts[name] = [" ".join(rng.choices(words, odds, k=12)) + "." for _ in range(sentences.get(name, 30))]
    return texts


CORPUS = made_up_languages(0, {"en": 900, "de": 200})
PARALLEL = made_up_languages(1, {})


@pytest.mark.parametrize("global_merges", [0, 250])
@pytest.mark.parametrize("ratios", [None, {"de": 1.4, "el": 2.2, "en": 1.0, "hi": 2.9, "zh": 1.9}])
def test_the_merges_are_those_of_tokenizers_under_its_rules(global_merges, ratios):
    peer = tokenizers.Tokenizer(tokenizers.models.BPE())
    peer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.ParityBpeTrainer(
        num_merges=700, variant="window", global_merges=global_merges, show_progress=False
    )
    measure = {"ratio": list(ratios.values())} if ratios else {"dev_iterators": list(map(iter, PARALLEL.values()))}
    trainer.train_from_iterator(peer, train_iterators=list(map(iter, CORPUS.values())), **measure)

    options = {"preset": "gpt2", "merges": 700, "global_merges": global_merges, "overlap": True, "ties": "greatest"}
    ours = train(text_table(CORPUS), by="lang", parity=ratios or text_table(PARALLEL), **options)
    assert ours.merges == list(map(tuple, json.loads(peer.to_str())["model"]["merges"]))


def spread(tokenizer):
    costs = [len(tokenizer.encode(" ".join(texts))) for texts in made_up_languages(2, {}).values()]
    return max(costs) / min(costs)


def test_parity_evens_out_the_costs_of_new_text(tmp_path):
    pq.write_table(text_table(PARALLEL), tmp_path / "parallel.parquet")
    plain = train(text_table(CORPUS), vocab_size=857)
    fair = train(text_table(CORPUS), vocab_size=857, by="lang", parity=tmp_path / "parallel.parquet")
    assert fair.vocab_size == 857
    assert fair.merges[:300] == plain.merges[:300]
    assert fair.history["group"].null_count == 300
    assert spread(fair) - 1 < (spread(plain) - 1) * 0.75


def test_neither_threads_nor_the_order_of_rows_nor_spilling_matter(tmp_path):
    corpus, options = text_table(CORPUS), {"merges": 200, "by": "lang", "parity": text_table(PARALLEL)}
    expected = train(corpus, threads=1, **options).merges
    shuffled = corpus.take(random.Random(0).sample(range(len(corpus)), len(corpus)))
    assert train(shuffled, threads=3, memory="40kB", **options).merges == expected
    pq.write_table(corpus, tmp_path / "corpus.parquet")
    for _ in range(2):
        assert train(tmp_path / "corpus.parquet", work_dir=tmp_path / "work", **options).merges == expected


def test_parity_goes_on_from_a_base_and_from_count_tables():
    options = {"by": "lang", "parity": text_table(PARALLEL)}
    expected = train(text_table(CORPUS), preset="gpt2", merges=120, global_merges=50, **options).merges
    base = train(text_table(CORPUS), preset="gpt2", merges=50)
    assert train(text_table(CORPUS), base=base, merges=70, global_merges=0, **options).merges == expected
    tables = {name: count_words(texts=texts, preset="gpt2") for name, texts in CORPUS.items()}
    tables = [table.append_column("lang", pa.array([name] * len(table))) for name, table in tables.items()]
    assert train(tables, merges=120, global_merges=50, **options).merges == expected


def test_words_that_are_left_out_are_left_out_of_their_groups():
    groups = {"x": {"ab": 5, "cdcdcd": 1}, "y": {"ef": 2}}
    with pytest.warns(TokenizerWarning, match="Left out 1 of 3"):
        tokenizer = train(
            count_table(groups), by="lang", parity={"x": 9, "y": 1}, merges=2, global_merges=0, min_word_count=2
        )
    assert tokenizer.merges == [("a", "b"), ("e", "f")]


def test_parallel_text_of_other_languages_is_set_aside():
    corpus = text_table({name: CORPUS[name] for name in ("de", "en")})
    with pytest.warns(TokenizerWarning, match="'el', 'hi', 'zh'.* is not used"):
        tokenizer = train(corpus, merges=20, by="lang", parity=text_table(PARALLEL))
    assert set(tokenizer.history["group"].to_pylist()) <= {None, "de", "en"}


SMALL = text_table({"en": ["low lower"], "el": ["χαμηλά"]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": None}, "parity needs by="),
        ({"by": "language"}, "language"),
        ({"parity": True}, "parity must be parallel text"),
        ({"parity": {"en": 1}}, "'el'.* lacks a ratio"),
        ({"parity": {"en": 1, "el": 2, "fr": 1}}, "ratio for .*'fr'.*no row"),
        ({"parity": {"en": 1, "el": 0}}, "ratio of 'el'.* above 0"),
        ({"parity": SMALL[:1]}, "'el'.* lacks parallel text"),
        ({"parity": SMALL.select(["text"])}, "parallel text.*lang"),
        ({"parity": None, "by": None, "global_merges": 2}, "global_merges"),
        ({"global_merges": -1}, "global_merges"),
        ({"global_merges": 5}, "global_merges=5.*merges=4"),
        ({"model": "wordpiece"}, "parity"),
        ({"model": "unigram", "merges": None, "vocab_size": 400}, "parity"),
        ({"search": "beam"}, "parity.*search="),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(options, message):
    with pytest.raises(TokenizerError, match=message):
        train(SMALL, **{"merges": 4, "by": "lang", "parity": SMALL} | options)
