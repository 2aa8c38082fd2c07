from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixing.mix_helpers import naive_batch_row, naive_best_fit, pieces_of

from fastbpe_nb._jobs.mixing import sorted_files
from fastbpe_nb._jobs.mixing.keys import KEY_END, random_keys
from fastbpe_nb._jobs.mixing.packing import best_fit, concatenated, fitted_rows
from fastbpe_nb._jobs.mixing.slices import end_to_end, offsets_of
from fastbpe_nb._kernels.corpus.mixing import PackedBlock, hash_documents, spread_rows
from fastbpe_nb._kernels.jit import read_only
from fastbpe_nb._storage.locations import find_files

pytestmark = pytest.mark.kernel
LENGTHS = st.lists(st.integers(1, 20), min_size=1, max_size=12)


def int64s(values):
    return np.array(values, np.int64)


def flat(lists, dtype):
    return np.array([value for values in lists for value in values], dtype)


@given(st.sampled_from([1, 8, 63, 64, 65, 4095, 4096, 20_000]), st.data())
def test_best_fit_leaves_the_same_room_as_the_naive_one(size, data):
    lengths = data.draw(st.lists(st.integers(1, size) | st.integers(1, min(size, 5)), min_size=1, max_size=30))
    row_of, rows = fitted_rows(int64s(lengths), size)
    assert sorted(size - np.bincount(row_of, lengths, rows)) == sorted(naive_best_fit(lengths, size))


@given(LENGTHS, st.integers(1, 9), st.sampled_from([None, 1]))
def test_layouts_hold_every_token_once(lengths, size, seed):
    tokens = np.arange(sum(lengths), dtype=np.int32)
    bounds = list(accumulate(lengths, initial=0))
    documents = [tuple(range(begin, end)) for begin, end in pairwise(bounds)]

    fitted = best_fit(end_to_end(int64s(lengths)), size, seed)
    pieces = [tuple(range(begin, begin + length)) for begin, length in zip(*fitted.pieces, strict=True)]
    assert sorted(pieces) == sorted(pieces_of(documents, size))
    assert np.diff(fitted.offsets).max() <= size

    joined = concatenated(end_to_end(int64s(lengths)), size)
    assert joined.pieces.gather(tokens, np.int32).tolist() == tokens.tolist()
    assert joined.offsets.tolist() == [*range(0, len(tokens), size), len(tokens)]
    assert set(joined.pieces.begins) == {*bounds[:-1], *range(0, len(tokens), size)}


@given(st.lists(st.lists(st.integers(-3, 2), max_size=4), min_size=1, max_size=20), st.integers(0, 2**62))
def test_hashes_are_equal_just_where_the_ids_are(documents, seed):
    hashes = np.empty(len(documents), np.int64)
    hash_documents(read_only(flat(documents, np.int32)), *end_to_end(int64s([*map(len, documents)])), seed, hashes)
    plain = [tuple(token if token >= 0 else -token - 1 for token in document) for document in documents]
    assert len(set(plain)) == len(set(hashes)) == len(set(zip(plain, hashes, strict=True)))


@given(st.lists(st.lists(st.lists(st.integers(-4, 3), min_size=1, max_size=3), min_size=1, max_size=3), min_size=1))
def test_rows_are_spread_as_by_the_naive_twin(rows):
    documents = [document for row in rows for document in row]
    starts, first = offsets_of(int64s([*map(len, documents)])), offsets_of(int64s([*map(len, rows)]))
    block = PackedBlock(read_only(flat(documents, np.int32)), starts[first], starts[:-1], first)
    out = [np.full((len(rows), 9), 77) for _ in range(3)]
    spread_rows(block, np.arange(len(rows))[::-1].copy(), 50, *out)
    for place, row in enumerate(reversed(rows)):
        tokens = flat(row, int).tolist()
        stored = {"input_ids": [token if token >= 0 else -token - 1 for token in tokens]}
        stored |= {"labels": [token if token >= 0 else -100 for token in tokens], "seq_lengths": [*map(len, row)]}
        assert tuple(tuple(matrix[place]) for matrix in out) == naive_batch_row(stored, 9, 50)


def test_keys_are_the_top_bits_of_split_mix():
    state, expected = 1234567, []
    for _ in range(5):
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        value = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        expected.append((value ^ value >> 31) >> 33)  # The last step of SplitMix64 leaves these bits alone.
    assert (random_keys(1234567, 2, 3) >> 31).tolist() == expected[2:]


KEYS = st.integers(0, 12) | st.just(KEY_END - 1)


@settings(max_examples=60)
@given(st.lists(st.tuples(KEYS, st.lists(st.integers(0, 9), max_size=3)), min_size=1), KEYS, KEYS, st.integers(1, 5))
def test_a_sorted_file_gives_any_range_of_keys(tmp_path_factory, documents, one, other, step):
    documents, low, high = sorted(documents), min(one, other), max(one, other) + 1
    parts = []
    for at in range(0, len(documents), step):
        keys, ids = zip(*documents[at : at + step], strict=True)
        parts.append(sorted_files.KeyedDocuments(int64s(keys), int64s([*map(len, ids)]), flat(ids, np.uint16)))
    path = tmp_path_factory.getbasetemp() / "one.sorted"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorted_files, "_FENCE_EVERY", 3)
        sorted_files.write_sorted(path, len(documents), parts)
        file = sorted_files.SortedFile(find_files(path)[0], len(documents), sum(len(ids) for _, ids in documents))
        tokens, [(keys, slices)] = sorted_files.load([sorted_files.Wanted([file], low, high)], "uint16")
    found = [(key, tokens[begin : begin + length].tolist()) for key, begin, length in zip(keys, *slices, strict=True)]
    assert found == [(key, ids) for key, ids in documents if low <= key < high]
