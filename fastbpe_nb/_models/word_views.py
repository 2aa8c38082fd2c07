"""One word's ids, merges and lattice as Python objects, for tables and pictures."""

from collections.abc import Callable
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .._arrow.buffers import padded
from .._errors import TokenizerError
from .._kernels.models.bpe import units_of
from .._kernels.models.lattice import fill_lattice
from .._kernels.models.pairs import MERGED_ID, NO_MERGE, RANK_SHIFT, find_merge
from .._kernels.words import Words
from .._spec import TokenizerSpec
from .samplers import lattice_vocabulary
from .word_model import WordModel

Ids = tuple[int, ...]


class Merge(NamedTuple):
    """The tokens at `place` and `place + 1` become `merged`. The smallest of these is the one that BPE applies."""

    rank: int
    place: int
    merged: int

    def applied_to(self, ids: Ids) -> Ids:
        return (*ids[: self.place], self.merged, *ids[self.place + 2 :])


class Edge(NamedTuple):
    token: int
    stop: int


def plain_ids(model: WordModel, word: bytes) -> Ids:
    ids, _, count, failed = model.encode(Words(padded(word), np.zeros(1, np.int32), np.array([len(word)], np.int32)))
    if failed >= 0:
        shown = word[:80].decode(errors="ignore")
        raise TokenizerError(f"The vocabulary cannot spell {shown!r}, and has no unknown token.")
    return tuple(ids[: count[0]].tolist())


def unit_ids(model: WordModel, word: bytes) -> tuple[Ids, bool]:
    """Return what BPE starts from, and whether that spells all of the word without an unknown token."""
    ids, ends = np.empty((2, model.room(len(word))), np.int32)
    units = tuple(ids[: units_of(model.tables, padded(word), len(word), ids, ends)].tolist())
    if 0 < model.tables.first_passing_id <= max(units, default=0):
        shown = word[:80].decode(errors="ignore")
        raise TokenizerError(f"The merges of {shown!r} cannot be listed: they start from a character that is no token.")
    return units, bool(units) and ends[len(units) - 1] >= len(word) and model.tables.unknown not in units


def merge_finder(model: WordModel) -> Callable[[Ids], list[Merge]]:
    """Return a function that lists the merges that some ids allow, the best first."""
    look_up = cache(lambda left, right: find_merge(model.tables.pairs, left, right))

    def possible(ids: Ids) -> list[Merge]:
        found = enumerate(map(look_up, ids, ids[1:]))
        return sorted(Merge(merge >> RANK_SHIFT, at, merge & MERGED_ID) for at, merge in found if merge != NO_MERGE)

    return possible


def merge_steps(model: WordModel, word: bytes) -> tuple[Ids, list[Merge]]:
    """Return a word's units and the merges that BPE applies to them, in order. Quadratic: for short words.

    A word that `ignore_merges` takes whole is one unit.
    """
    if model.tables.ignore_merges and len(whole := plain_ids(model, word)) == 1:
        return whole, []
    units = ids = unit_ids(model, word)[0]
    possible, steps = merge_finder(model), []
    while merges := possible(ids):
        steps.append(merges[0])
        ids = merges[0].applied_to(ids)
    return units, steps


def lattice_edges(spec: TokenizerSpec, model: WordModel, word: bytes) -> list[list[Edge]]:
    """Return the edges that leave each node, the longest first. A segmentation leads from node 0 past the last one.

    Nodes are the bytes of the word's marked keys. Only edges from which the end can be reached are listed.
    A token that samplers leave in place, such as the unknown token, is one node with one edge.
    """
    trie, (keys, offsets) = lattice_vocabulary(spec, model)
    edges: list[list[Edge]] = []
    for has_key, tokens in groupby(plain_ids(model, word), lambda token: offsets[token] < offsets[token + 1]):
        first = len(edges)
        if not has_key:
            edges += [[Edge(token, first + k + 1)] for k, token in enumerate(tokens)]
            continue
        text = b"".join(keys[offsets[token] : offsets[token + 1]].data for token in tokens)
        longest = np.empty(len(text), np.int32)
        fill_lattice(trie, padded(text), 0, len(text), longest, 0)
        edges += [[] for _ in text]
        for at, token in reversed(list(enumerate(longest.tolist(), first))):
            while token >= 0:
                size, shorter = divmod(trie.links.item(token), 1 << 32)
                if at + size == len(edges) or edges[at + size]:
                    edges[at].append(Edge(token, at + size))
                token = shorter - 1
    return edges
