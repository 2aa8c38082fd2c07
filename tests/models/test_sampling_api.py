"""Sampling through the public interface, on worked examples and on pretrained tokenizers."""

import math
from collections import Counter
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sentencepiece
import tokenizers
from models.word_cases import assert_drawn_from, numbered
from samples import SENTENCES, documents

import fastbpe_nb
from fastbpe_nb import Dropout, Tokenizer, TokenizerError, Uniform, UnigramSampling
from fastbpe_nb._spec import Bpe, TokenizerSpec, WordLevel

EACH_SAMPLER = [
    ("gpt2", Dropout(0.3)),
    ("gpt2", Uniform(0.5)),
    ("bert-base-uncased", Dropout(0.3)),
    ("bert-base-uncased", Uniform(0.5)),
    ("t5-small", Uniform(0.5)),
    ("t5-small", UnigramSampling(0.1)),
]


@pytest.fixture(scope="module")
def load(pretrained):
    return cache(lambda name: fastbpe_nb.load(pretrained(name) / "tokenizer.json"))


def bpe(letters, *merges):
    pairs = tuple(tuple(merge.split()) for merge in merges)
    return Tokenizer(TokenizerSpec(Bpe(numbered([*letters, *map("".join, pairs)]), pairs)))


def table(tokenizer, word, **options):
    rows = tokenizer.segmentations(word, **options).to_pylist()
    return {" ".join(row["tokens"]): row["probability"] for row in rows}


def drawn(tokenizer, word, sampling, count=6000):
    spellings = {number: token for token, number in tokenizer.vocab.items()}
    rows = tokenizer.encode_batch([word] * count, sampling=sampling, seed=0, add_special_tokens=False)
    return [" ".join(map(spellings.get, ids)) for ids in rows.to_pylist()]


def test_ababc_has_six_equally_likely_segmentations():
    tokenizer = bpe("abc", "a b", "b c")
    expected = dict.fromkeys(["a b a b c", "ab a b c", "a b ab c", "a b a bc", "ab ab c", "ab a bc"], 1 / 6)
    assert tokenizer.count_segmentations("ababc") == 6
    assert table(tokenizer, "ababc") == table(tokenizer, "ababc", sampling=Uniform()) == pytest.approx(expected)
    assert_drawn_from(drawn(tokenizer, "ababc", Uniform()), expected)


def test_counts_are_exact_past_int64_and_float64():
    tokenizer, fibonacci = bpe("a", "a a"), [0, 1]
    while len(fibonacci) < 3002:
        fibonacci.append(sum(fibonacci[-2:]))
    for letters in (0, 1, 2, 91, 92, 1476, 3000):
        assert tokenizer.count_segmentations("a" * letters) == fibonacci[letters + 1]
    assert list(table(tokenizer, "a" * 200).values()) == [1 / fibonacci[201]] * 1000


def test_dropout_decides_anew_at_each_step():
    tokenizer, expected = bpe("ab", "a b"), {"ab ab": 3 / 8, "a b a b": 1 / 4, "ab a b": 1 / 4, "a b ab": 1 / 8}
    assert table(tokenizer, "abab", sampling=Dropout(0.5)) == expected
    assert_drawn_from(drawn(tokenizer, "abab", Dropout(0.5)), expected)


def test_a_merge_needs_the_merges_of_its_parts():
    assert bpe("pickles", "p i", "c k", "pi ck", "pick l").tokenize("pickles") == ["pickl", "e", "s"]
    vocab, merges = numbered([*"pickles", "pi", "ck", "pick", "pickl"]), (("p", "i"), ("c", "k"), ("pick", "l"))
    assert Tokenizer(TokenizerSpec(Bpe(vocab, merges))).tokenize("pickles") == ["pi", "ck", "l", "e", "s"]


def test_dropout_bypasses_the_word_cache_and_leaves_it_clean(load):
    gpt2 = load("gpt2")
    assert gpt2.tokenize(" table") == ["Ġtable"]
    assert len({tuple(gpt2.encode(" table", sampling=Dropout(0.5), seed=seed)) for seed in range(200)}) > 10
    assert gpt2.tokenize(" table", sampling=Dropout(1)) == [*"Ġtable"]
    assert gpt2.tokenize(" table", sampling=Dropout(0)) == gpt2.tokenize(" table") == ["Ġtable"]


def test_dropout_works_on_a_model_just_trained():
    tokenizer = fastbpe_nb.train(texts=[" table"] * 5, merges=5)
    assert len(tokenizer.encode(" table")) == 1
    assert len(set(drawn(tokenizer, " table", Dropout(0.5), 200))) > 3


@pytest.mark.parametrize(("name", "sampling"), EACH_SAMPLER, ids=str)
def test_a_seed_gives_one_output_at_any_thread_count_and_batch_size(load, name, sampling):
    tokenizer, rows = load(name), [SENTENCES[0] * 150] * 100

    def encode(rows=rows, **options):
        return tokenizer.encode_batch(rows, sampling=sampling, **options)

    whole = encode(seed=7, threads=1)
    assert encode(seed=7, threads=3) == whole
    assert pa.concat_arrays([encode(rows[at : at + 7], seed=7, first_row=at) for at in range(0, 100, 7)]) == whole
    assert tokenizer.encode(rows[0], sampling=sampling, seed=7) == whole[0].as_py()
    assert len(set(map(tuple, whole.to_pylist()))) == 100
    assert encode(rows[:1], seed=8) != whole[:1]
    assert encode(rows[:1]) != encode(rows[:1])


@pytest.mark.parametrize(("name", "sampling"), EACH_SAMPLER, ids=str)
def test_samples_decode_as_the_plain_ids_and_keep_special_and_unknown_tokens(load, name, sampling):
    tokenizer, special = load(name), ["<|endoftext|>", "[SEP]", "[UNK]", "</s>", "<unk>"]
    rows = [*documents(), " ".join(special)]
    plain = tokenizer.encode_batch(rows, parse_special=True)
    sampled = tokenizer.encode_batch(rows, parse_special=True, sampling=sampling, seed=0)
    assert len(sampled.values) > len(plain.values)
    assert tokenizer.decode_batch(sampled) == tokenizer.decode_batch(plain)
    before, after = (Counter(ids.values.to_pylist()) for ids in (plain, sampled))
    assert all(
        before[tokenizer.vocab[token]] == after[tokenizer.vocab[token]] for token in special if token in tokenizer.vocab
    )


def test_a_dataset_job_samples_as_encode_batch_does(load, tmp_path):
    gpt2, rows = load("gpt2"), SENTENCES * 5
    pq.write_table(pa.table({"text": rows}), tmp_path / "text.parquet")
    done = fastbpe_nb.tokenize_dataset(tmp_path / "text.parquet", tmp_path / "ids", gpt2, sampling=Dropout(0.2), seed=3)
    written = pq.read_table(done.files[0])["input_ids"].to_pylist()
    assert written == gpt2.encode_batch(rows, sampling=Dropout(0.2), seed=3).to_pylist()


def assert_close_to(seen, chances):
    """For a peer that cannot be seeded: the bounds are six standard deviations wide."""
    count = seen.total()
    assert set(seen) <= set(chances)
    assert all(abs(seen[split] - count * p) < 6 * math.sqrt(count * p) + 5 for split, p in chances.items())


def drawn_by_tokenizers(tokenizer, word, p):
    peer = tokenizers.models.BPE(dict(tokenizer.vocab), list(tokenizer.merges), dropout=p)
    return Counter(" ".join(token.value for token in peer.tokenize(word)) for _ in range(20_000))


@pytest.mark.parametrize("word", ["abab", "pickles", "abpickab"])
def test_dropout_agrees_with_tokenizers(word):
    tokenizer = bpe("abpickles", "a b", "p i", "c k", "pi ck", "pick l", "e s")
    assert_close_to(drawn_by_tokenizers(tokenizer, word, 0.3), table(tokenizer, word, sampling=Dropout(0.3)))


def test_tokenizers_gives_a_dropped_merge_a_second_chance_where_merges_overlap():
    """`b c` stays in its queue after `a b`. Popping that stale entry brings a dropped `ab c` back."""
    tokenizer = bpe("abc", "a b", "ab c", "b c")
    expected = {"abc": 1 / 4, "ab c": 1 / 4, "a bc": 1 / 4, "a b c": 1 / 4}
    assert table(tokenizer, "abc", sampling=Dropout(0.5)) == expected
    assert_close_to(drawn_by_tokenizers(tokenizer, "abc", 0.5), expected | {"abc": 5 / 16, "ab c": 3 / 16})


@pytest.fixture(scope="module")
def t5_and_peer(pretrained):
    path = pretrained("t5-small") / "spiece.model"
    return fastbpe_nb.load(path), sentencepiece.SentencePieceProcessor(model_file=str(path))


def test_unigram_sampling_agrees_with_sentencepiece(t5_and_peer):
    tokenizer, peer = t5_and_peer
    expected = table(tokenizer, "the table", sampling=UnigramSampling(0.2))
    options = {"out_type": str, "enable_sampling": True, "alpha": 0.2, "nbest_size": -1}
    assert_close_to(Counter(" ".join(peer.encode("the table", **options)) for _ in range(10_000)), expected)
    assert_drawn_from(drawn(tokenizer, "the table", UnigramSampling(0.2)), expected)


def test_the_top_rows_of_a_unigram_table_are_the_n_best_list(t5_and_peer):
    tokenizer, peer = t5_and_peer
    rows = tokenizer.segmentations("unbelievable stories", sampling=UnigramSampling(1), limit=8)
    assert rows["tokens"].to_pylist() == peer.nbest_encode_as_pieces("unbelievable stories", 8)


@pytest.mark.parametrize("kind", [Dropout, Uniform, UnigramSampling])
@pytest.mark.parametrize("value", [-0.1, math.nan, math.inf, "0.1", None, True])
def test_a_bad_number_is_refused(kind, value):
    with pytest.raises(TokenizerError, match=f"{kind.__name__}'s (p|alpha) must be"):
        kind(value)


@pytest.mark.parametrize("kind", [Dropout, Uniform])
def test_p_is_at_most_one(kind):
    with pytest.raises(TokenizerError, match="from 0 to 1"):
        kind(1.01)


def test_a_sampler_that_does_not_fit_is_refused_with_those_that_do(load):
    words = Tokenizer(TokenizerSpec(WordLevel({"a": 0})))
    assert (words.count_segmentations("a"), table(words, "a")) == (1, {"a": 1})
    for tokenizer, sampling, advice in [
        (load("gpt2"), UnigramSampling(0.1), "Dropout or Uniform"),
        (load("t5-small"), Dropout(0.1), "UnigramSampling or Uniform"),
        (words, Uniform(), "max_match"),
        (load("gpt2"), 0.1, r"Dropout\(p\)"),
    ]:
        for call in tokenizer.encode, tokenizer.segmentations:
            with pytest.raises(TokenizerError, match=advice):
                call("a", sampling=sampling)


def test_tables_past_their_limits_are_refused():
    tokenizer = bpe("a", "a a")
    with pytest.raises(TokenizerError, match="too long for an exact table"):
        tokenizer.segmentations("a" * 200, sampling=Dropout(0.1))
    with pytest.raises(TokenizerError, match="limit of at most 50,000"):
        tokenizer.segmentations("a" * 200, limit=10**9)
    with pytest.raises(TokenizerError, match="limit must be"):
        tokenizer.segmentations("a", limit=0)
    for call in tokenizer.segmentations, tokenizer.count_segmentations:
        with pytest.raises(TokenizerError, match="too long"):
            call("a" * 3_000_000)
    assert tokenizer.segmentations("aaa", limit=10**9).num_rows == 3


@pytest.mark.parametrize("letters", [20_000, 1_000_000])
def test_long_runs_of_one_character(load, letters):
    gpt2 = load("gpt2")
    assert gpt2.encode("z" * letters) == [3019] * (letters // 2)
    assert len(gpt2.encode(" " * letters + "x")) == letters
    assert len(gpt2.encode("=" * letters)) == math.ceil(letters / 64)
