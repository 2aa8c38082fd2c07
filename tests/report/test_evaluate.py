import json
import math
import tracemalloc
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenization_scorer
import tokenizers
from samples import SENTENCES, documents

from fastbpe_nb import Dropout, Tokenizer, TokenizerError, evaluate, load
from fastbpe_nb._spec import Bpe, TokenizerSpec, Unigram, WordLevel

COUNTS = ["documents", "bytes", "characters", "words", "tokens", "vocab_used", "duplicates_used"]
PARALLEL = pa.table(
    {"text": ["one two", "eins zwei", "три", "three", "drei", "один два"], "lang": ["en", "de", "ru", "en", "de", "ru"]}
)


def only_row(*args, **options):
    (row,) = evaluate(*args, **options).to_pylist()
    return row


@pytest.fixture(scope="module")
def corpus():
    """Several chunks, whose groups alternate."""
    texts = [*documents()] * 45
    return pa.table({"text": texts, "kind": [row % 7 for row in range(len(texts))]})


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased", "t5-small"])
def test_columns_agree_with_the_peers(pretrained, name):
    texts, folder = list(documents()), pretrained(name)
    peer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    rows = [encoding.ids for encoding in peer.encode_batch(texts, add_special_tokens=False)]
    counts, lines = Counter(token for ids in rows for token in ids), [" ".join(map(str, ids)) for ids in rows]
    unknown = {"gpt2": None, "bert-base-uncased": 100, "t5-small": 2}[name]
    size, tokens = len("".join(texts).encode()), counts.total()
    expected = {
        "documents": len(texts),
        "bytes": size,
        "characters": len("".join(texts)),
        "tokens": tokens,
        "bytes_per_token": size / tokens,
        "parity": 1,
        "unknown_rate": counts[unknown] / tokens,
        "vocab_used": len(counts),
        "bits": tokens * math.ceil(math.log2(peer.get_vocab_size())),
        "sequence_length": tokens / len(texts),
    }
    for metric in ("percentile_freq", "shannon_entropy", "shannon_efficiency", "renyi_entropy", "renyi_efficiency"):
        expected[metric] = tokenization_scorer.score(lines, metric=metric, power=2.5)

    row = only_row(load(folder), texts=iter(texts), power=2.5)

    assert {column: row[column] for column in expected} == pytest.approx(expected, abs=1e-9, rel=0)
    assert row["fertility"] == tokens / row["words"]
    assert (row["unknown_rate"] > 0) == (unknown is not None)


def test_bits_fall_as_in_the_textbook():
    text = "they_picked_pickled_pickles"
    merges = [["p", "i"], ["c", "k"], ["pi", "ck"], ["pick", "l"], ["e", "d"]]
    found = []
    for kept in ([], merges):
        vocab = {token: number for number, token in enumerate([*sorted(set(text)), *map("".join, kept)])}
        row = only_row(Tokenizer(TokenizerSpec(Bpe(vocab, tuple(map(tuple, kept))))), texts=[text])
        found.append((len(vocab), row["tokens"], row["bits"]))
    assert found == [(12, 27, 108), (17, 14, 70)]


def test_chinese_costs_more_tokens_for_fewer_characters(gpt2):
    texts = ["Working on NLP is fun, but tokenization is not fun.", "做NLP工作很有趣，但tokenization不有趣。"]
    table = evaluate(gpt2, pa.table({"text": texts, "lang": ["en", "zh"]}), by="lang")
    assert table.select(["characters", "words", "tokens", "parity"]).to_pydict() == {
        "characters": [51, 27],
        "words": [10, 14],
        "tokens": [14, 29],
        "parity": [1, 29 / 14],
    }


def test_each_group_gets_the_row_that_it_would_get_alone(gpt2, bert, corpus):
    both = {"b": gpt2, "a": bert}
    table = evaluate(both, corpus, by="kind", threads=3)
    assert table.column_names[:3] == ["tokenizer", "kind", "documents"]
    assert table.select([0, 1]).to_pydict() == {"tokenizer": ["b"] * 7 + ["a"] * 7, "kind": [*range(7)] * 2}
    alone = evaluate(both, texts=corpus["text"][2::7]).drop_columns("parity")
    assert (
        table.take([2, 9]).drop_columns(["kind", "parity", "gini"]).to_pylist()
        == alone.drop_columns("gini").to_pylist()
    )


def test_samples_are_those_of_encode_batch_on_any_threads_files_or_cluster(gpt2, corpus, tmp_path):
    from distributed import Client

    options = {"by": "kind", "sampling": Dropout(0.02), "seed": 5}
    expected = evaluate(gpt2, corpus, threads=1, **options)
    sampled = gpt2.encode_batch(corpus["text"], sampling=Dropout(0.02), seed=5)
    assert sum(expected["tokens"].to_pylist()) == len(sampled.values) > only_row(gpt2, corpus)["tokens"]
    pq.write_table(corpus[:1000], tmp_path / "a.parquet", row_group_size=300)
    pq.write_table(corpus[1000:], tmp_path / "b.parquet", row_group_size=700)
    assert evaluate(gpt2, tmp_path, threads=3, **options) == expected
    with Client(processes=False, n_workers=2, dashboard_address=None, set_as_default=False) as client:
        assert evaluate(gpt2, tmp_path, cluster=client, **options) == expected
        assert only_row(gpt2, texts=[], cluster=client)["documents"] == 0


def test_one_long_document_is_measured_in_parts(gpt2):
    text = "\n".join(documents()) * 25
    row = only_row(gpt2, texts=[text], threads=2)
    assert (row["documents"], row["characters"], row["tokens"]) == (1, len(text), len(gpt2.encode(text)))


def test_memory_does_not_grow_with_the_corpus(gpt2):
    def peak(copies):
        tracemalloc.start()
        evaluate(gpt2, texts=(text for _ in range(copies) for text in documents()), threads=1)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(400) < 1.25 * peak(80)


def test_parity_is_against_english_or_else_the_largest_group_or_the_one_named(gpt2):
    def parities(source, **options):
        table = evaluate(gpt2, source, by="lang", **options)
        return table.schema.metadata[b"reference"], table["parity"].to_pylist(), table.to_pydict()

    reference, found, columns = parities(PARALLEL)
    assert (reference, found) == (b"en", pytest.approx([tokens / 3 for tokens in columns["tokens"]]))
    assert parities(PARALLEL.take([1, 2, 5]))[0] == b"ru"
    per_byte = [columns["bytes_per_token"][0] / each for each in columns["bytes_per_token"]]
    assert parities(PARALLEL, reference="de", parity_per="byte")[:2] == (b"de", pytest.approx(per_byte))


def test_an_empty_group_gives_nulls(gpt2):
    source = pa.table({"text": ["one two", "", None, "three"], "lang": ["xx", "en", "nothing", None]})
    empty, nothing, full, unnamed = evaluate(gpt2, source, by="lang").to_pylist()
    for row in (empty, nothing, only_row(gpt2, texts=[]), only_row(gpt2, source[:0])):
        assert {row[column] for column in COUNTS[1:]} == {0}
        assert {value for column, value in row.items() if column not in (*COUNTS, "tokenizer", "lang")} == {None}
    assert (empty["documents"], nothing["documents"], full["parity"], unnamed["lang"]) == (1, 0, 1, None)
    assert unnamed["renyi_entropy"] == 0 and unnamed["renyi_efficiency"] is None
    assert evaluate(gpt2, source, by="lang", reference="en")["parity"].null_count == 4
    assert evaluate(gpt2, source[:0], by="lang").num_rows == 0


def test_copies_of_a_token_raise_the_efficiency_but_not_the_folded_one(gpt2):
    texts = ["At dawn, the fox met the hen; the hen told the dog, and the dog, the cat."] * 3
    gamed = gpt2.add_tokens(" the", single_word=True)
    plain, copied = evaluate({"plain": gpt2, "gamed": gamed}, texts=texts).to_pylist()
    assert copied["tokens"] == plain["tokens"]
    assert (plain["duplicates_used"], copied["duplicates_used"]) == (0, 1)
    assert copied["renyi_efficiency"] > plain["renyi_efficiency"] + 0.05
    assert copied["renyi_efficiency_folded"] == pytest.approx(plain["renyi_efficiency"], abs=1e-12)


def test_files_of_several_kinds_share_their_groups(gpt2, tmp_path):
    pq.write_table(pa.table({"text": ["one"], "year": pa.array([1961]).dictionary_encode()}), tmp_path / "a.parquet")
    (tmp_path / "b.csv").write_bytes(b"\xef\xbb\xbftext,year\r\ntwo,1961\r\n\r\n")
    (tmp_path / "c.jsonl").write_text(f"{json.dumps({'text': 'three', 'year': '1961'})}\n\n\n")
    row = only_row(gpt2, tmp_path, by="year")
    assert (row["year"], row["documents"], row["tokens"]) == ("1961", 3, 3)


def test_groups_may_be_64_bit_hashes(gpt2):
    table = pa.table({"text": ["one"], "hash": pa.array([2**64 - 1], pa.uint64())})
    assert only_row(gpt2, table, by="hash")["hash"] == 2**64 - 1


def test_json_rows_that_leave_the_key_out_form_the_null_group(gpt2, tmp_path):
    rows = [{"text": "one", "lang": "en"}, *[{"text": "two " * 1000}] * 1200]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table = evaluate(gpt2, path, by="lang")
    assert table.select(["lang", "documents"]).to_pydict() == {"lang": ["en", None], "documents": [1, 1200]}
    with pytest.raises(TokenizerError, match="no column 'language'"):
        evaluate(gpt2, path, by="language")


def test_a_row_that_one_tokenizer_refuses_is_named_or_left_out_for_all(gpt2, tmp_path):
    both = {"gpt2": gpt2, "strict": Tokenizer(TokenizerSpec(WordLevel({"one": 0})))}
    texts = pa.array([b"one", b"two", b"\xff", b"one"])
    pq.write_table(pa.table({"text": texts, "kind": ["a", "b", "a", "a"]}), tmp_path / "rows.parquet")
    with pytest.raises(TokenizerError, match=r"rows\.parquet, row 2 .*UTF-8"):
        evaluate(both, tmp_path)
    with pytest.warns(UserWarning, match="Skipped 2 bad rows"):
        table = evaluate(both, tmp_path, by="kind", on_error="skip")
    assert table.select(["documents", "bytes", "tokens"]).to_pylist() == [{"documents": 2, "bytes": 6, "tokens": 2}] * 2


def test_thousands_of_groups_work_and_more_are_refused(gpt2):
    source = pa.table({"text": [SENTENCES[0]] * 10_001, "url": range(10_001)})
    assert set(evaluate(gpt2, source[:2000], by="url")["tokens"].to_pylist()) == {len(gpt2.encode(SENTENCES[0]))}
    with pytest.raises(TokenizerError, match="over 10,000 groups"):
        evaluate(gpt2, source, by="url")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "language"}, "no column 'language'.*'lang'.*by="),
        ({"by": "words"}, "does not use itself"),
        ({"by": ["lang"]}, "one column"),
        ({"column": "body"}, "no column 'body'"),
        ({"by": "lang", "reference": "fr"}, "'de', 'en', 'ru'"),
        ({"reference": "en"}, "by="),
        ({"parity_per": "token"}, "parity_per"),
        ({"power": -1}, "power"),
        ({"sampling": 0.1}, "sampling"),
        ({"report": "report.pdf"}, r"\.html"),
        ({"sample": "text"}, "report="),
        ({"texts": ["one"]}, "either"),
    ],
)
def test_bad_options_are_refused(gpt2, options, message):
    with pytest.raises(TokenizerError, match=message):
        evaluate(gpt2, PARALLEL, **options)


@pytest.mark.parametrize("wrong", [{}, None, "gpt2", {"a": "gpt2"}])
def test_only_tokenizers_are_evaluated(wrong):
    with pytest.raises(TokenizerError, match="Expected a Tokenizer"):
        evaluate(wrong, texts=["one"])


def test_a_sampler_that_does_not_fit_names_the_tokenizer(gpt2):
    unigram = Tokenizer(TokenizerSpec(Unigram(("one",), (-1.0,))))
    with pytest.raises(TokenizerError, match="second: Dropout does not fit"):
        evaluate({"first": gpt2, "second": unigram}, texts=["one"], sampling=Dropout(0.1))
