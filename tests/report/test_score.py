import io
import math
from collections import Counter

import pytest
import tokenization_scorer
from hypothesis import given
from hypothesis import strategies as st
from samples import documents

from fastbpe_nb import TokenizerError, score

PICKS = "pick @@ed pick @@l @@ed pick @@les"
LETTERS = "pick @@e @@d pick @@l @@e @@d pick @@l @@e @@s"
METRICS = [
    *("renyi", "renyi_efficiency", "renyi_entropy", "shannon", "shannon_efficiency", "shannon_entropy", "entropy"),
    *("sequence_length", "sequence_len", "seq_len", "document_length", "doc_len"),
    *("gowda", "percentile_freq", "perc_freq", "bits"),
]


def close(value):
    return pytest.approx(value, abs=1e-9, rel=0)


def with_counts(*counts):
    return " ".join(f"t{token}" for token, count in enumerate(counts) for _ in range(count))


@pytest.fixture(scope="module")
def real_text(gpt2):
    return "\n".join(" ".join(gpt2.tokenize(text)) for text in documents())


@pytest.mark.parametrize(
    ("text", "at_3", "at_2_5"), [(PICKS, 0.8031528501359657, 0.8265064834), (LETTERS, 0.9105681923824472, 0.9204840242)]
)
def test_textbook_efficiencies(text, at_3, at_2_5):
    assert score(text) == close(at_3)
    assert score(text, power=2.5) == close(at_2_5)


@pytest.mark.parametrize(
    ("counts", "entropy", "percent"), [((2, 2, 1, 1, 1, 1), 2.50, 97), ((9, 4, 3, 2, 2, 1, 1, 1, 1, 1, 1, 1), 3.08, 86)]
)
def test_textbook_shannon_efficiencies(counts, entropy, percent):
    assert round(score(with_counts(*counts), metric="shannon_entropy"), 2) == entropy
    assert round(100 * score(with_counts(*counts), metric="shannon_efficiency")) == percent


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_agrees_with_tokenization_scorer(real_text, metric):
    lines = real_text.split("\n")
    for text in (real_text, lines, [lines[:5], lines[5:]]):
        assert score(text, metric=metric) == close(tokenization_scorer.score(text, metric=metric))


@pytest.mark.parametrize("power", [0, 0.5, 0.95, 1.05, 2.5, 50])
@pytest.mark.parametrize("metric", ["renyi_entropy", "renyi_efficiency"])
def test_every_power_agrees_with_tokenization_scorer(real_text, metric, power):
    options = {"metric": metric, "power": power, "vocab": 50257}
    assert score(real_text, **options) == close(tokenization_scorer.score(real_text, **options))


@given(st.lists(st.integers(1, 5), min_size=1, max_size=9), st.floats(0, 1), st.floats(0, 1))
def test_percentiles_agree_with_tokenization_scorer_on_few_tokens(counts, one, other):
    options = {"metric": "percentile_freq", "perc_start": min(one, other), "perc_end": max(one, other)}
    assert score(with_counts(*counts), **options) == close(tokenization_scorer.score(with_counts(*counts), **options))


def test_the_limits_of_the_power_follow_their_definitions(real_text):
    counts = Counter(real_text.split())
    shares = [count / counts.total() for count in counts.values()]
    shannon, least = -sum(p * math.log2(p) for p in shares), -math.log2(max(shares))
    limits = {0: math.log2(len(shares)), 1: shannon, 1 - 1e-12: shannon, 1 + 1e-12: shannon}
    for power, entropy in (limits | {1e12: least, 1e308: least, math.inf: least}).items():
        assert score(real_text, metric="renyi_entropy", power=power) == close(entropy)
        assert score(real_text, power=power) == close(entropy / math.log2(len(shares)))


def test_tokens_end_at_all_that_python_calls_whitespace():
    spaces = [chr(code) for code in range(0x3001) if chr(code).isspace()]
    assert score("x\u200b".join(["", *spaces, ""]), metric="sequence_length") == -len(spaces) - 1


def test_long_text_is_cut_only_between_tokens():
    text = "ab cde\u3000" * 200_000
    for given_as in (text, [text, text], iter(text.split())):
        assert score(given_as, metric="renyi_entropy") == close(1)


def test_one_distinct_token_has_no_efficiency():
    assert score("a a", metric="renyi_entropy") == 0
    assert math.isnan(score("a a"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (" \n", {}, "no tokens"),
        ([], {}, "no tokens"),
        (None, {}, "not NoneType"),
        (b"a b", {}, "not bytes"),
        ([[1, 2]], {}, "not int"),
        (PICKS, {"metric": "bleu"}, "renyi_efficiency"),
        (PICKS, {"power": -1}, "power"),
        (PICKS, {"power": math.nan}, "power"),
        (PICKS, {"vocab": 1}, "vocab"),
        (PICKS, {"perc_start": 0.9}, "perc_start"),
    ],
)
def test_bad_input_is_refused(text, options, message):
    with pytest.raises(TokenizerError, match=message):
        score(text, **options)


def test_the_command_reads_files_and_standard_input(command, tmp_path, monkeypatch):
    saved = b"\xef\xbb\xbf" + PICKS.replace(" @@l ", "\r\n@@l\r\n\r\n").encode()
    (path := tmp_path / "tokens.txt").write_bytes(saved)
    assert float(command("score", path)) == close(0.8031528501359657)
    assert command("score", path, path, "--metric", "bits", "--json") == {"metric": "bits", "score": -28}
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert float(command("score", "--power", 2.5)) == close(0.8265064834)
    path.write_bytes(PICKS.encode("utf-16"))
    assert "tokens.txt is not UTF-8" in command("score", path, fails=True)
