import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastbpe_nb._arrow.buffers import pack, padded
from fastbpe_nb._kernels.models.lattice import fill_lattice
from fastbpe_nb._models.trie import build_trie

TEXT = st.lists(st.sampled_from([0, 1, 97, 255]), max_size=5).map(bytes)


def edges(keys, ids, text):
    """Every (start, size, token) of the lattice, the longest first at each start."""
    trie = build_trie(*pack(keys), ids)
    lattice = np.empty(len(text), np.int32)
    fill_lattice(trie, padded(text), 0, len(text), lattice, 0)
    for start, token in enumerate(lattice.tolist()):
        while token >= 0:
            size, shorter = divmod(int(trie.links[token]), 1 << 32)
            yield start, size, token
            token = shorter - 1


@given(keys=st.lists(TEXT, max_size=30), parts=st.lists(TEXT, max_size=4))
def test_the_lattice_holds_every_occurrence_of_every_key(keys, parts):
    text = b"".join(parts + keys[:3])
    ids = [-1 if k % 5 == 4 else 2 * k for k in range(len(keys))]
    vocab = {key: token for key, token in zip(keys, ids, strict=True) if token >= 0}
    spans = [(start, size) for start in range(len(text)) for size in range(len(text) - start, 0, -1)]
    expected = [(at, size, vocab[text[at : at + size]]) for at, size in spans if text[at : at + size] in vocab]
    assert list(edges(keys, ids, text)) == expected


def test_full_nodes_and_sparse_nodes_both_fit():
    random = np.random.default_rng(0)
    keys = [bytes(key) for size in (1, 2) for key in itertools.product(range(256), repeat=size)]
    keys += sorted({random.bytes(3) for _ in range(30_000)})
    text = random.bytes(2000) + b"".join(keys[-500:])
    vocab = {key: token for token, key in enumerate(keys)}
    spans = [(at, size) for at in range(len(text)) for size in (3, 2, 1) if at + size <= len(text)]
    expected = [(at, size, vocab[text[at : at + size]]) for at, size in spans if text[at : at + size] in vocab]
    assert list(edges(keys, None, text)) == expected
