"""tokenizers is the twin here: it decides how text splits."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import documents, texts
from tokenizers import Regex
from tokenizers import pre_tokenizers as pre

from fastbpe_nb import TokenizerError
from fastbpe_nb import _spec as spec
from fastbpe_nb._arrow.buffers import pack
from fastbpe_nb._formats.tokenizer_json.steps import PRE_TOKENIZER, read_steps
from fastbpe_nb._presets import PATTERNS
from fastbpe_nb._text.segments import Segments
from fastbpe_nb._text.splitter import first_words
from fastbpe_nb._text.word_finder import word_finder

pytestmark = pytest.mark.kernel
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


def split(steps, rows):
    segments, words = word_finder((), steps)(Segments(*pack(row.encode() for row in rows)))
    data, starts = words.text.tobytes(), first_words(segments, words)
    spelled = [data[begin:end] for begin, end in zip(words.begins.tolist(), words.ends.tolist(), strict=True)]
    return [spelled[starts[row] : starts[row + 1]] for row in range(len(rows))]


def assert_splits_alike(oracle, rows):
    steps = read_steps(PRE_TOKENIZER, json.loads(oracle.__getstate__()))
    as_bytes = isinstance(steps[-1], spec.ByteLevel)
    for row, words in zip(rows, split(steps, rows), strict=True):
        ours = ["".join(spec.BYTE_SPELLINGS[b] for b in word) if as_bytes else word.decode() for word in words]
        assert ours == [word for word, _ in oracle.pre_tokenize_str(row)], repr(row[:200])


def built_in(name):
    return pre.Split(Regex(PATTERNS[name]), "isolated")


@pytest.mark.parametrize("name", PATTERNS)
@given(rows=st.lists(texts, max_size=6))
@settings(max_examples=60)
def test_built_in_patterns_split_as_in_tokenizers(name, rows):
    assert_splits_alike(built_in(name), rows)


@pytest.mark.parametrize("name", PATTERNS)
def test_built_in_patterns_on_dense_mixtures_and_real_text(name):
    """Small alphabets make each rule meet each other rule, at every place in a block."""
    rng, chars = random.Random(0), "  \t\n\r'/!asSlL01éÉ中。٣ʰ\u0301\u200d\u00a0🦊"
    alphabets = [rng.sample(chars, rng.randint(2, 8)) for _ in range(1500)]
    rows = ["".join(rng.choices(alphabet, k=rng.choice([1, 3, 9, 70]))) for alphabet in alphabets]
    assert_splits_alike(built_in(name), [*rows, *documents()[::3]])


@pytest.mark.parametrize("name", ["bytes", "o200k"])
def test_every_character_has_its_class(name):
    codes = np.r_[0:0xD800, 0xE000:0x10000, 0x10000:0x32000:3, 0xE0000:0x110000:61]
    assert_splits_alike(built_in(name), ["".join(f"a{chr(code)}" for code in codes)])


ORACLES = {
    "whitespace": pre.Whitespace(),
    "bert": pre.BertPreTokenizer(),
    "digit runs": pre.Digits(),
    "delimiter": pre.CharDelimiterSplit("中"),
    "prefix space": pre.ByteLevel(add_prefix_space=True),
    "digits, then bytes": pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=False)]),
    "dropped, then bytes": pre.Sequence([pre.Punctuation("removed"), pre.ByteLevel(add_prefix_space=True)]),
    "t5": pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()]),
    "kept matches": pre.Split(Regex(PATTERNS["o200k"]), "removed", invert=True),
    "patterns in turn": pre.Sequence([pre.Split(Regex(r"\p{N}{1,3}"), "isolated"), built_in("cl100k")]),
    **{
        f"metaspace {scheme} {cut}": pre.Sequence([pre.Digits(), pre.Metaspace("▁", scheme, cut)])
        for scheme in ("always", "first", "never")
        for cut in (True, False)
    },
}


@pytest.mark.parametrize("name", ORACLES)
@given(rows=st.lists(texts, max_size=6))
@settings(max_examples=30)
def test_pre_tokenizers_split_as_in_tokenizers(name, rows):
    assert_splits_alike(ORACLES[name], rows)


@pytest.mark.parametrize("behavior", BEHAVIORS)
@pytest.mark.parametrize("invert", [False, True])
def test_each_behavior_with_touching_and_empty_matches(behavior, invert):
    rng = random.Random(1)
    rows = ["".join(rng.choices("ab 中", k=rng.randint(0, 12))) for _ in range(150)]
    for pattern in ["中", "ab", Regex("[a中]"), Regex("a+b?"), Regex("a*"), Regex("(?=b)")]:
        assert_splits_alike(pre.Split(pattern, behavior, invert), rows)


def test_marks_stay_with_their_letters_only_under_the_default_pattern():
    def count(name):
        return [len(words) for words in split((spec.Split(spec.Regex(PATTERNS[name])),), ["किताब पढ़ो", "น้ำดื่ม"])]

    assert count("bytes") == [2, 1]
    assert count("gpt2") == [7, 5]


def test_marks_that_feed_each_other_are_refused():
    steps = (spec.Metaspace("▁"), spec.Punctuation(), spec.Metaspace("!"), spec.Punctuation()) * 30
    with pytest.raises(TokenizerError, match="64 times"):
        word_finder((), steps)(Segments(*pack([b"a b" * 1000])))
