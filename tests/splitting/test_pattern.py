import random
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import SENTENCES
from tokenizers import Regex, normalizers

from fastbpe_nb import TokenizerError
from fastbpe_nb import _spec as spec
from fastbpe_nb._arrow.buffers import pack
from fastbpe_nb._text import pattern as pattern_module
from fastbpe_nb._text.normalizer import Normalizer
from fastbpe_nb._text.pattern import Matcher
from fastbpe_nb._text.segments import Segments

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore:The pattern")]
RANDOM = random.Random(0)
ROWS = ["".join(RANDOM.choices("aabAé中 \n1", k=RANDOM.randint(1, 9))) for _ in range(25)]


def replaced(source, row):
    result = Normalizer((spec.Replace(spec.Regex(source), "<>"),))(Segments(*pack([row.encode()])))
    return bytes(result.text[: result.size]).decode()


def assert_matches_alike(source, rows):
    oracle = normalizers.Replace(Regex(source), "<>")
    assert [replaced(source, row) for row in rows] == [oracle.normalize_str(row) for row in rows]


atoms = st.sampled_from(["a", "b", "中", ".", r"\s", r"\p{L}", "[^a]", "[a-c1]", r"\w", "(?i:a)", r"\n"])
anchors = st.sampled_from(["", "", "", "^", "$", r"\A", r"\z", r"\b", r"\B", "(?=a)", r"(?!\S)", "(?<=a)", "(?<!b)"])
signs = st.sampled_from(["", "?", "*", "+", "+?", "*?", "++", "?+", "{2}", "{1,2}", "{,2}", "{1,2}+", "{1,3}?"])


def sequences(items):
    repeated = st.lists(st.tuples(anchors, items, signs).map("".join), max_size=2).map("".join)
    return st.tuples(repeated, items, anchors).map("".join)


patterns = st.recursive(
    atoms, lambda inner: st.lists(sequences(inner), min_size=1, max_size=3).map(lambda each: f"(?:{'|'.join(each)})"),
    max_leaves=6,
)  # fmt: skip


@given(source=patterns)
@settings(max_examples=150)
def test_random_patterns_match_as_in_tokenizers(source):
    assert_matches_alike(source, ROWS)


@pytest.mark.parametrize(
    "source",
    [
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s+(?!\S)|\s",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+| ?[\p{P}\p{S}]+[\r\n]*""",
        r"[\p{Han}]+|[\p{Lu}\p{M}&&[^\p{Han}A-F]]+",
        r" ?[^(\s|[.,!?…。，、।۔،])]+",
        r"[一-龥\u3040-\x{309F}]+|\x41|[]a]|\p{Cyrillic}+|\P{^Nd}",
        r"(?i)über|eau|x(?-i:Y)",
        " {2,}",
    ],
)
def test_patterns_like_real_models_run_in_a_kernel(source):
    assert Matcher(spec.Regex(source)).automaton is not None
    assert_matches_alike(source, SENTENCES)


@pytest.mark.parametrize("source", [r"(\p{L})\1", r"\d{1,3}(?=(?:\d{3})*\b)", r"(?<=ab)\s", r"(?>a|ab)b", r"\S\Z"])
def test_other_patterns_run_through_regex_and_say_so_once(source):
    pattern_module.matcher.cache_clear()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        assert_matches_alike(source, SENTENCES + ROWS)
    assert len(said) == 1
    assert "slower" in str(said[0].message)


@pytest.mark.parametrize(
    "source", ["(a", "a)", "[a", "*a", r"\p{Nonsense}", r"\K", "[z-a]", "a{9999999}", "(" * 500 + ")" * 500, "a\\"]
)
def test_a_bad_pattern_is_refused(source):
    with pytest.raises(TokenizerError, match="Cannot use the pattern"):
        Matcher(spec.Regex(source))


@pytest.mark.parametrize(("source", "size"), [("a*b|a", 100_000), (r"(a|aa)+\1b", 100)])
def test_a_search_that_would_not_end_is_stopped(source, size, monkeypatch):
    monkeypatch.setattr(pattern_module, "FREE_SECONDS", 0.05)
    with pytest.raises(TokenizerError, match="limit on matching time"):
        replaced(source, "a" * size + "cb")


@pytest.mark.parametrize(
    ("source", "message"),
    [("a" * 10_001, "10,000"), (r"(a)\1" + r"\w" * 1_000, "classes are too large")],
    ids=["long", "wide"],
)
def test_a_pattern_past_a_limit_is_refused(source, message):
    with pytest.raises(TokenizerError, match=message):
        Matcher(spec.Regex(source))
