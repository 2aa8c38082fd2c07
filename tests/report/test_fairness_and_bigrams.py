"""Gini, round trips, bigram bits and the bound in `evaluate`, each against a plain twin."""

import json
import math
import random
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastbpe_nb import evaluate, lower_bound, train
from fastbpe_nb._arrow.buffers import pack
from fastbpe_nb._cli.main import main
from fastbpe_nb._kernels.corpus.documents import choose_halves, count_changed

SAMPLE = Path(__file__).parents[2] / "data" / "multilingual.jsonl"
ROWS = [json.loads(line) for line in SAMPLE.read_text(encoding="utf-8").splitlines()]
TEXTS = [row["text"] for row in ROWS]
GROUPS = ["abc"[number % 7 % 3] for number in range(len(TEXTS))]
TABLE = pa.table({"text": TEXTS, "group": GROUPS})


@pytest.fixture(scope="module")
def small():
    return train(texts=TEXTS, vocab_size=500)


def halves_of(texts):
    halves = np.empty(len(texts), np.int64)
    choose_halves(*pack(text.encode() for text in texts), halves)
    return halves.tolist()


@pytest.mark.kernel
@given(st.lists(st.tuples(st.text("aé", max_size=3), st.text("aé", max_size=3), st.integers(0, 2)), min_size=1))
def test_count_changed(rows):
    before, after, groups = zip(*rows, strict=True)
    changed = np.zeros(3, np.int64)
    count_changed(*pack(map(str.encode, before)), *pack(map(str.encode, after)), np.array(groups), changed)
    assert changed.tolist() == [sum(old != new and own == group for old, new, own in rows) for group in range(3)]


@pytest.mark.kernel
def test_the_halves_are_even_and_follow_the_text_alone():
    texts = [f"{'x' * (number % 23)}{number}" for number in range(2000)]
    halves = dict(zip(texts, halves_of(texts), strict=True))
    assert 900 < sum(halves.values()) < 1100
    random.Random(0).shuffle(texts)
    assert halves_of(texts) == [halves[text] for text in texts]


@pytest.mark.parametrize("unit", ["document", "byte"])
def test_gini(small, unit):
    rows = evaluate(small, TABLE, by="group", parity_per=unit).to_pylist()
    costs = [row["tokens"] / row[f"{unit}s"] for row in rows]
    expected = sum(abs(a - b) for a in costs for b in costs) / (2 * 3**2 * np.mean(costs))
    assert expected > 0
    assert [row["gini"] for row in rows] == pytest.approx([expected] * 3)
    assert evaluate(small, TABLE)["gini"].to_pylist() == [0]


def test_round_trip_rate(small):
    lossy = train(texts=["the fox", "a hen"], preset="bert", merges=3)
    table = pa.table({"text": ["the fox", "The fox", None, "", "a  hen", "zebra", None], "group": list("xxxxyyz")})
    rates = evaluate({"lossy": lossy, "bytes": small}, table, by="group")["round_trip_rate"].to_pylist()
    assert rates == [pytest.approx(2 / 3), 0, None, 1, 1, None]


def naive_bits(fitted, held_out, vocab_size):
    after = defaultdict(Counter)
    for ids in fitted:
        for previous, token in zip(["start", *ids], ids, strict=False):
            after[previous][token] += 1
    predecessors = Counter(token for followers in after.values() for token in followers)

    def probability(previous, token):
        fallback = (predecessors[token] + 1) / (predecessors.total() + vocab_size)
        if not (seen := after.get(previous)):
            return fallback
        return (max(seen[token] - 0.75, 0) + 0.75 * len(seen) * fallback) / seen.total()

    assert sum(probability("start", token) for token in range(vocab_size)) == pytest.approx(1)
    return -sum(math.log2(probability(*pair)) for ids in held_out for pair in zip(["start", *ids], ids, strict=False))


def test_bigram_bits_per_byte(small):
    rows = list(zip(small.encode_batch(TEXTS).to_pylist(), halves_of(TEXTS), GROUPS, strict=True))
    found = evaluate(small, [TABLE[:20], TABLE[20:]], by="group", bigram=True).to_pylist()
    for result in found:
        bits = 0
        for half in (0, 1):
            fitted = [ids for ids, own, _ in rows if own != half]
            bits += naive_bits(fitted, [ids for ids, *own in rows if own == [half, result["group"]]], 500)
        assert result["bigram_bits_per_byte"] == pytest.approx(bits / result["bytes"])
    assert "bigram_bits_per_byte" not in evaluate(small, TABLE).column_names


def test_a_repeated_document_does_not_predict_itself(small):
    (row,) = evaluate(small, texts=TEXTS[:1] * 9, bigram=True).to_pylist()
    assert row["bigram_bits_per_byte"] == pytest.approx(row["tokens"] * math.log2(500) / row["bytes"])


def test_the_bound_is_for_each_tokenizers_own_size_and_longest_token():
    texts = TEXTS[:4]
    pair = {size: train(texts=texts, vocab_size=size) for size in (270, 300)}
    rows = evaluate(pair, texts=iter(texts), bound=True).to_pylist()
    for row, (size, tokenizer) in zip(rows, pair.items(), strict=True):
        longest = max(len(left + right) for left, right in tokenizer.merges)
        assert row["lower_bound"] == lower_bound(texts=texts, vocab_size=size, max_token_length=longest)
        assert 0 <= row["above_bound"] == pytest.approx(row["tokens"] / row["lower_bound"] - 1)
    grouped = evaluate(pair, TABLE[:4], by="group", bound=True)
    assert set(grouped["above_bound"].to_pylist()) == {row["above_bound"] for row in rows}


def test_an_empty_corpus_has_no_bits_and_no_distance(small):
    (row,) = evaluate(small, texts=[""], bound=True, bigram=True).to_pylist()
    assert (row["lower_bound"], row["above_bound"], row["bigram_bits_per_byte"]) == (0, None, None)


def test_the_command_and_the_report_show_the_distance(small, tmp_path, capsys):
    small.save(tmp_path / "t.json")
    (tmp_path / "text.txt").write_text(TEXTS[0], encoding="utf-8")
    command = ["evaluate", str(tmp_path / "text.txt"), "-t", str(tmp_path / "t.json"), "--bound", "--bigram"]
    assert main([*command, "--report", str(tmp_path / "page.html")]) == 0
    (row,) = evaluate(small, texts=TEXTS[:1], bound=True).to_pylist()
    shown, page = capsys.readouterr().out, (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"{row['above_bound']:#.4g}" in shown.split("above_bound")[1]
    assert f"<td>{row['above_bound']:.3f}</td>" in page.split("<dt>")[0]
    assert "<dt>bigram_bits_per_byte</dt>" in page
