from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fastbpe_nb._formats.ranked import merges_of, ranked_bpe
from fastbpe_nb._spec import BYTE_SPELLINGS

pytestmark = pytest.mark.kernel


def naive_merges(ranks):
    for token in sorted(ranks, key=ranks.get):
        parts = list(token)
        while len(parts) > 2:
            pairs = [(ranks.get(parts[at] + parts[at + 1], 99), at) for at in range(len(parts) - 1)]
            rank, at = min(pairs)
            if rank == 99:
                break
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        if len(parts) == 2:
            yield tuple(parts)


@given(st.dictionaries(st.text("aé🦊", max_size=3) | st.text("aé", max_size=7), st.integers(0, 9), max_size=40))
@example({"bc": 0, "ab": 1, "abc": 2, "pqr": 3})
@example({"a" * size: 0 for size in range(12)})
def test_implied_merges_match_naive(ranks):
    assert merges_of(ranks) == tuple(naive_merges(ranks))


def test_a_long_token_comes_from_its_halves():
    assert merges_of({"a" * (2 << rank): rank for rank in range(17)})[-1] == ("a" * (1 << 16),) * 2


def test_a_ranked_model_knows_the_ids_of_its_merges():
    vocab = {token: 2 * rank for rank, token in enumerate([*BYTE_SPELLINGS, "bc", "ab", "abc", "xyz", "Ġabc"])}
    model = ranked_bpe(vocab)
    assert (model.merges, model.ignore_merges) == (merges_of(vocab), True)
    assert model.merge_ids == replace(model).merge_ids
