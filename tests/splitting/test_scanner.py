"""Any sequence of Split steps runs as one table, and splits as tokenizers does."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from splitting.test_pattern import patterns
from splitting.test_splitter import BEHAVIORS, assert_splits_alike, split
from tokenizers import Regex
from tokenizers import pre_tokenizers as pre

from fastbpe_nb import _spec as spec
from fastbpe_nb._formats.tokenizer_json.steps import PRE_TOKENIZER, read_steps
from fastbpe_nb._kernels.text.scanner import scan
from fastbpe_nb._text.splitter import splitter_steps

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore:The pattern")]
RANDOM = random.Random(0)
# The long rows are read in lanes, and those of one character never let the lanes agree.
ROWS = ["".join(RANDOM.choices("aabAé中🦊 \n1", k=size)) for size in [*range(12), *range(12), 70, 700, 2_500]]
ROWS += ["a" * 1_001, "", " " * 700 + "\n" + " " * 700]

splits = st.builds(pre.Split, patterns.map(Regex), st.sampled_from(BEHAVIORS), st.booleans())


def steps_of(oracle):
    return read_steps(PRE_TOKENIZER, json.loads(oracle.__getstate__()))


@given(steps=st.lists(splits, min_size=1, max_size=3))
@settings(max_examples=100)
def test_random_sequences_of_patterns_split_as_in_tokenizers(steps):
    assert_splits_alike(pre.Sequence(steps), ROWS)


@pytest.mark.parametrize(
    "late",
    [
        [pre.Digits(), pre.Split(Regex("[0-9][0-9][0-9]"), "isolated")],
        [pre.Split(Regex(r"Ġ+|\p{Lu}\p{N}?"), "removed")],
        [pre.Split(Regex(r"(.)\1|²"), "merged_with_next")],
    ],
    ids=["falcon", "dropped", "backreference"],
)
def test_steps_after_byte_level_see_the_spelling_of_bytes(late):
    oracle = pre.Sequence([pre.Punctuation("contiguous"), pre.ByteLevel(add_prefix_space=False), *late])
    rows = ["".join(RANDOM.choices("a11  .'sвé中🦊", k=size)) for size in [*range(30), 3_000]]
    for row, words in zip(rows, split(steps_of(oracle), rows), strict=True):
        spelled = ["".join(spec.BYTE_SPELLINGS[byte] for byte in word) for word in words]
        assert spelled == [word for word, _ in oracle.pre_tokenize_str(row)]


@pytest.mark.parametrize("behavior", BEHAVIORS)
@pytest.mark.parametrize("source", [r"(a|中)\1", r"[ab]{2,400}", r"(?<=aa)"])
def test_a_pattern_that_fits_no_table_stands_between_others(source, behavior):
    for invert in (False, True):
        oracle = pre.Sequence([pre.Split("1", "removed"), pre.Split(Regex(source), behavior, invert), pre.Digits()])
        assert_splits_alike(oracle, ROWS)


def test_a_pattern_that_backtracking_would_take_quadratic_time_for_is_one_pass():
    steps = (spec.Split(spec.Regex("a*b|a")),)
    assert [step.kernel for step in splitter_steps(steps)].count(scan) == 1
    assert split(steps, ["a" * 300_000 + "c" + "a" * 300_000 + "b"]) == [
        [b"a"] * 300_000 + [b"c", b"a" * 300_000 + b"b"]
    ]
