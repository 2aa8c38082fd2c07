"""Real tokenizers against their own libraries, and the faults that users meet with them."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pyarrow as pa
import pytest
import tokenizers
from conftest import MODELS
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import SENTENCES, documents, texts

import fastbpe_nb

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary cannot spell")


@pytest.fixture(scope="module")
def both(pretrained):
    @cache
    def load(name):
        oracle = tokenizers.Tokenizer.from_file(str(pretrained(name) / "tokenizer.json"))
        oracle.no_padding()
        oracle.no_truncation()
        pad_token = next((token for token in ("[PAD]", "<pad>") if oracle.token_to_id(token) is not None), None)
        return fastbpe_nb.load(pretrained(name), pad_token=pad_token), oracle

    return load


@pytest.fixture(scope="module")
def gpt2(both):
    return both("gpt2")[0]


@pytest.mark.parametrize("name", MODELS)
def test_ids_equal_tokenizers(both, name):
    ours, oracle = both(name)
    specials = [token.content for token in oracle.get_added_tokens_decoder().values()]
    rows = [*documents(), *(f"{token}a  {token} {token}b" for token in specials[:8])]
    expected = [encoding.ids for encoding in oracle.encode_batch(rows)]
    assert ours.encode_batch(rows, parse_special=True).to_pylist() == expected
    assert [ours.encode(row, parse_special=True) for row in rows] == expected


@pytest.mark.parametrize("name", MODELS)
@given(rows=st.lists(texts, min_size=2, max_size=4))
@settings(max_examples=40)
def test_any_text_and_any_pair_equal_tokenizers(both, name, rows):
    ours, oracle = both(name)
    assert ours.encode_batch(rows).to_pylist() == [oracle.encode(row).ids for row in rows]
    assert ours.encode(rows[0], pair=rows[1]) == oracle.encode(*rows[:2]).ids
    assert ours.encode(rows[0], add_special_tokens=False) == oracle.encode(rows[0], add_special_tokens=False).ids


@pytest.mark.parametrize("name", MODELS)
def test_offsets_equal_tokenizers(both, name):
    ours, oracle = both(name)
    for row in [*SENTENCES[:7], *SENTENCES[8:], "a  <mask> [SEP]b </s> <|endoftext|>"]:
        assert ours.offsets(row, parse_special=True) == oracle.encode(row, add_special_tokens=False).offsets, row


def test_offsets_index_the_original_text(both, gpt2):
    assert gpt2.offsets("é🦊 x") == [(0, 1), (1, 2), (1, 2), (1, 2), (2, 4)]
    assert gpt2.offsets("é\ud83e\udd8a x") == [(0, 1), (1, 3), (1, 3), (1, 3), (3, 5)]
    assert both("t5-small")[0].offsets("\ufb01ne day") == [(0, 3), (4, 7)]


def test_gpt2_splits_numbers_unevenly(gpt2):
    assert [len(gpt2.encode(number)) for number in ("1945", "1969", "66666666", "00200000")] == [1] * 4
    assert gpt2.tokenize("1961") == ["19", "61"]
    assert gpt2.tokenize("6666666") == ["6666", "666"]
    assert gpt2.tokenize("00100000") == ["00", "100", "000"]


def test_gpt2_costs_more_for_chinese(gpt2):
    assert len(gpt2.encode("Working on NLP is fun, but tokenization is not fun.")) == 14
    assert len(gpt2.encode("做NLP工作很有趣，但tokenization不有趣。")) == 29


def test_long_runs(gpt2):
    assert gpt2.encode("z" * 20_000) == [3019] * 10_000
    assert len(gpt2.encode(" " * 20_000 + "x")) == 20_000
    assert len(gpt2.encode("=" * 20_000)) == 313
    assert gpt2.encode("z" * 1_000_000) == [3019] * 500_000


def test_surrogates_read_as_in_tiktoken(gpt2):
    rows, expected = ["x\udc00y", "\ud83e\udd8a"], [[87, 4210, 88], gpt2.encode("🦊")]
    assert [gpt2.encode(row) for row in rows] == gpt2.encode_batch(rows).to_pylist() == expected


def test_a_special_token_in_text_stays_text(gpt2):
    assert 50256 not in gpt2.encode("a<|endoftext|>")
    assert gpt2.encode("a<|endoftext|>", parse_special=True) == [64, 50256]


def test_added_tokens_follow_their_flags(both, gpt2):
    assert gpt2.add_tokens(["<x>"], lstrip=True, rstrip=True).encode("a  <x>  b") == [64, 50257, 65]
    ids = gpt2.add_tokens(["zib"], single_word=True).encode("zib zibs _zib zib.")
    assert (ids.count(50257), ids[0], ids[-2]) == (2, 50257, 50257)
    bert = both("bert-base-uncased")[0]
    assert bert.add_tokens("Zib").tokenize("ZIB Zib") == ["Zib", "Zib"]
    assert bert.add_tokens("Zib", normalized=False).tokenize("ZIB Zib") == [*bert.tokenize("zib"), "Zib"]
    assert gpt2.vocab_size == 50257


def _ones(tokenizer):
    return tokenizer.encode_batch(pa.array(["one"] * 10_000)).to_pylist()


@pytest.mark.filterwarnings("ignore:This process")
def test_forked_workers_and_threads_agree(gpt2):
    expected = _ones(gpt2)
    assert expected == [[505]] * 10_000
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(_ones, [gpt2] * 2).get(120) == [expected] * 2
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(_ones, [gpt2] * 4)) == [expected] * 4


def test_a_tokenizer_is_immutable_and_picklable(gpt2):
    with pytest.raises(AttributeError):
        gpt2.eos_token = "a"
    with pytest.raises(TypeError):
        gpt2.vocab["a"] = 1
    copy = pickle.loads(pickle.dumps(gpt2))
    assert (copy.encode(SENTENCES[0]), copy.eos_token) == (gpt2.encode(SENTENCES[0]), "<|endoftext|>")


@pytest.mark.parametrize("name", ["bert-base-uncased", "roberta-base"])
@given(sizes=st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=4), room=st.integers(6, 20))
@settings(max_examples=25)
def test_truncation_and_padding_equal_tokenizers(both, name, sizes, room):
    ours, oracle = both(name)
    pairs = [(" a" * first, " b" * second) for first, second in sizes]
    side = "left" if room % 2 else "right"
    oracle.enable_truncation(room)
    oracle.enable_padding(direction=side, pad_id=ours.vocab[ours.pad_token])
    try:
        expected = oracle.encode_batch(pairs)
    finally:
        oracle.no_padding()
        oracle.no_truncation()
    first, second = zip(*pairs, strict=True)
    inputs = ours(first, pair=second, max_length=room, truncation=True, padding=True, padding_side=side)
    assert inputs["input_ids"].tolist() == [each.ids for each in expected]
    assert inputs["attention_mask"].tolist() == [each.attention_mask for each in expected]
    assert inputs["token_type_ids"].tolist() == [each.type_ids for each in expected]


def test_nothing_is_padded_or_cut_unless_asked(both, gpt2):
    inputs = gpt2(["one", "one two"])
    assert list(inputs) == ["input_ids", "attention_mask"]
    assert [row.tolist() for row in inputs["input_ids"]] == [[505], [505, 734]]
    with pytest.raises(fastbpe_nb.TokenizerError, match="pad_token="):
        gpt2(["one"], padding=True)
    bert = both("bert-base-uncased")[0]
    assert bert("one", padding="max_length", max_length=5)["attention_mask"].tolist() == [[1, 1, 1, 0, 0]]
    with pytest.raises(fastbpe_nb.TokenizerError, match=r"Row 1 .*truncation=True"):
        bert(["one", "one two three four"], padding="max_length", max_length=5)
    with pytest.raises(fastbpe_nb.TokenizerError, match="at least 2"):
        bert(["one"], truncation=True, max_length=1)
