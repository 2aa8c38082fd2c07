"""Draw a path through a word's lattice: sum the paths backwards, then walk forwards once.

A word is respelled from its plain ids, so a sample decodes to what they decode to. A token without a key, such as
the unknown token, stays where it is, and the stretches on both sides of it are sampled apart.

A sum is a float64 mantissa with an exponent of its own, so that no word is long enough to overflow it.
"""

from typing import NamedTuple

import numpy as np

from .draws import IdRuns, draw, run_start
from .intrinsics import select
from .jit import Bytes, Floats, Int32s, Int64s, i64, inline, kernel
from .trie import Trie, child_cell, is_child, shorter_token, token_at, token_size
from .utf8 import PADDING, copy_bytes

NO_PATH = -(1 << 61)
"""The exponent of a sum of no paths, and of the weight of a node that is no token."""


class Vocabulary(NamedTuple):
    """Token t has the key keys[offsets[t] : offsets[t + 1]]: see `_models.vocabulary.marked_keys`."""

    trie: Trie
    keys: Bytes
    offsets: Int64s


class Weights(NamedTuple):
    """Token t weighs mantissas[t + 1] * 2 ** exponents[t + 1]. The last entry serves all later tokens."""

    mantissas: Floats
    exponents: Int64s


class Lattice(NamedTuple):
    """Scratch space with an entry for each byte of a stretch, and PADDING more."""

    text: Bytes
    longest: Int32s  # as in `lattice.py`
    mantissas: Floats  # the weights of all paths from here to the end, summed
    exponents: Int64s


@inline
def _power_of_two(exponent: int) -> float:
    """For an exponent up to 1023. It is 0 below float64's range."""
    return np.int64(max(exponent + 1023, 0) << 52).view(np.float64)  # type: ignore[return-value]


@inline
def _paths_through(weights: Weights, lattice: Lattice, token: int, after: int) -> tuple[float, int]:
    entry = min(token + 1, len(weights.mantissas) - 1)
    return weights.mantissas[entry] * lattice.mantissas[after], weights.exponents[entry] + lattice.exponents[after]


@inline
def _sum_paths(trie: Trie, weights: Weights, lattice: Lattice, size: int) -> None:
    lattice.mantissas[size], lattice.exponents[size] = 1.0, 0
    for start in range(size - 1, -1, -1):
        node, longest, total, scale = trie.cells[0], -1, 0.0, NO_PATH
        for at in range(start, size):
            byte = i64(lattice.text[at])
            node = trie.cells[child_cell(node, byte)]
            if not is_child(node, byte):
                break
            longest = select(token_at(node) + 1, token_at(node), longest)
            mantissa, exponent = _paths_through(weights, lattice, token_at(node), at + 1)
            higher = max(scale, exponent)
            total, scale = total * _power_of_two(scale - higher) + mantissa * _power_of_two(exponent - higher), higher
        excess = (i64(np.float64(total).view(np.int64)) >> 52) - 1023
        lattice.longest[start] = longest
        lattice.mantissas[start] = total * _power_of_two(-excess)
        lattice.exponents[start] = select(total > 0, scale + excess, NO_PATH)


@inline
def _pick(trie: Trie, weights: Weights, lattice: Lattice, at: int, skip: float, chance: float) -> int:
    """Pick the next token by a draw, `chance`. With `skip` >= 0, skip each with that chance; otherwise by weight.

    Only tokens from which the end can be reached count, and the shortest of them takes what the others leave.
    """
    left = chance if skip >= 0 else chance * lattice.mantissas[at]
    token, picked, share = i64(lattice.longest[at]), -1, 1.0 - skip
    while token >= 0 and left >= 0:
        mantissa, exponent = _paths_through(weights, lattice, token, at + token_size(trie, token))
        if mantissa > 0:
            left -= share if skip >= 0 else mantissa * _power_of_two(exponent - lattice.exponents[at])
            picked, share = token, share * skip
        token = shorter_token(trie, token)
    return picked


@kernel
def sample_lattices(
    vocabulary: Vocabulary,
    weights: Weights,
    skip: float,
    plain: IdRuns,
    chosen: Int32s,
    keys: Int64s,
    lattice: Lattice,
    out: IdRuns,
) -> bool:
    """Sample the chosen words. Return False if `lattice` or `out` is too small."""
    trie, offsets = vocabulary.trie, vocabulary.offsets
    count = 0
    for c in range(len(chosen)):
        w, draws = chosen[c], 0
        k, last = run_start(plain.ends, w), plain.ends[w]
        while k < last:
            size = 0
            while k < last and offsets[plain.ids[k]] < offsets[plain.ids[k] + 1]:
                begin, end = offsets[plain.ids[k]], offsets[plain.ids[k] + 1]
                if size + end - begin + PADDING > len(lattice.text):
                    return False
                size, k = copy_bytes(lattice.text, size, vocabulary.keys, begin, end), k + 1
            if count + size >= len(out.ids):
                return False
            _sum_paths(trie, weights, lattice, size)
            at = 0
            while at < size:
                draws += 1
                out.ids[count] = token = _pick(trie, weights, lattice, at, skip, draw(keys[w], draws))
                at, count = at + token_size(trie, token), count + 1
            if k < last:
                out.ids[count] = plain.ids[k]
                k, count = k + 1, count + 1
        out.ends[c] = count
    return True
