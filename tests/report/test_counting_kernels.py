"""The kernels of `evaluate` against plain Python."""

import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import texts

from fastbpe_nb._arrow.buffers import pack
from fastbpe_nb._kernels.corpus.text_sizes import add_text_sizes
from fastbpe_nb._report.histograms import Histograms

pytestmark = pytest.mark.kernel

UNSPACED = [(0x0E00, 0x107F), (0x1780, 0x17FF), (0x3000, 0x9FFF), (0x20000, 0x3FFFF)]


def naive_sizes(text):
    spaced = "".join(f" {c} " if any(low <= ord(c) <= high for low, high in UNSPACED) else c for c in text)
    return [len(text.encode()), len(text), len(spaced.split())]


def kernel_sizes(rows):
    sizes = np.zeros((len(rows), 3), np.int64)
    add_text_sizes(*pack(row.encode() for row in rows), np.arange(len(rows)), sizes)
    return sizes.tolist()


@given(st.lists(st.lists(texts, max_size=6).map("".join), max_size=5))
def test_text_sizes_match_naive(rows):
    assert kernel_sizes(rows) == list(map(naive_sizes, rows))


def test_every_character_is_classed_as_the_twin_classes_it():
    codes = [
        *range(0xD800),
        *range(0xE000, 0x10000),
        *range(0x10000, sys.maxunicode, 251),
        0x1FFFF,
        0x20000,
        0x3FFFF,
        0x40000,
    ]
    rows = [f"a{chr(code)}b" for code in codes]
    assert kernel_sizes(rows) == list(map(naive_sizes, rows))


@pytest.mark.parametrize("char", [" ", "\xa0", "\u2003", "\u3000", "中", "\U00020bb7", "é", "🦊"])
def test_a_character_may_straddle_two_blocks(char):
    rows = ["a" * before + char + after for before in range(58, 67) for after in ("", "b", " b", char, "b" * 70)]
    assert kernel_sizes(rows) == list(map(naive_sizes, rows))


ROWS = st.lists(st.tuples(st.integers(0, 3), st.lists(st.integers(0, 40), max_size=30)), max_size=8)


def counted(batches):
    histograms = Histograms(41)
    for rows in batches:
        ids = np.array([token for _, row in rows for token in row], np.int32)
        offsets = np.cumsum([0, *(len(row) for _, row in rows)])
        histograms.count(ids, offsets, np.array([group for group, _ in rows], np.int64))
    return histograms


@given(st.lists(ROWS, max_size=4), st.lists(ROWS, max_size=4), st.permutations(range(4)))
def test_histograms_match_counters(ours, theirs, renumbered):
    expected = [Counter() for _ in range(4)]
    for batches, numbers in ((ours, range(4)), (theirs, renumbered)):
        for group, row in (pair for rows in batches for pair in rows):
            expected[numbers[group]].update(row)

    histograms = counted(ours)
    histograms.absorb(counted(theirs), np.array(renumbered))

    found = [list(zip(ids.tolist(), counts.tolist(), strict=True)) for ids, counts in histograms.by_group(4)]
    assert found == [sorted(counter.items()) for counter in expected]
