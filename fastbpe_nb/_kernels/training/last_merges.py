"""Encode each token of a ranked vocabulary by itself, to find the merge that makes it."""

from typing import NamedTuple

from ..jit import Bytes, Int64s, inline, kernel
from ..models.trie import Trie, descend, token_at
from ..utf8 import starts_char

_NO_PAIR = 1 << 62


class RankedTokens(NamedTuple):
    """Token t is text[offsets[t] : offsets[t + 1]]. Any two parts that spell a token merge, the lowest rank first."""

    text: Bytes
    offsets: Int64s
    ranks: Int64s
    trie: Trie


class TokenParts(NamedTuple):
    """Scratch space for a token of n bytes. The part that begins at byte i ends at ends[i], and follows before[i]."""

    ends: Int64s
    before: Int64s
    tree: Int64s  # a tournament: node n + i is rank << 32 | i for the pair that begins at i, and node 1 the lowest


class LastMerges(NamedTuple):
    """The merge that completes each token."""

    cuts: Int64s  # the characters on its left side; 0 if merging stops before the token is whole
    lefts: Int64s  # the token on that side, or -1 for a character that is none
    rights: Int64s


@inline
def _token_of(tokens: RankedTokens, begin: int, end: int) -> int:
    return token_at(descend(tokens.trie, tokens.trie.cells[0], tokens.text, begin, end))


@inline
def _enter(tree: Int64s, node: int, key: int) -> None:
    tree[node] = key
    while node > 1:
        node >>= 1
        tree[node] = min(tree[2 * node], tree[2 * node + 1])


@inline
def _rank_pair(tokens: RankedTokens, parts: TokenParts, first: int, size: int, begin: int) -> None:
    merged, middle = -1, parts.ends[begin]
    if middle < size:
        end = parts.ends[middle]
        merged = _token_of(tokens, first + begin, first + end)
    _enter(parts.tree, size + begin, tokens.ranks[merged] << 32 | begin if merged >= 0 else _NO_PAIR)


@kernel
def find_last_cuts(tokens: RankedTokens, low: int, high: int, parts: TokenParts, last: LastMerges) -> None:
    """Fill `last`, which starts as zeros, for the tokens from `low` up to `high`.

    O(n log n) and the look-ups for a token of n bytes.
    """
    ends, before, tree = parts
    for token in range(low, high):
        first = tokens.offsets[token]
        size = tokens.offsets[token + 1] - first
        for node in range(2 * size):
            tree[node] = _NO_PAIR
        end = size
        for begin in range(size - 1, -1, -1):
            if starts_char(tokens.text[first + begin]):
                ends[begin] = end
                before[end] = begin
                end = begin
                _rank_pair(tokens, parts, first, size, begin)
        while size and tree[1] != _NO_PAIR:
            begin = tree[1] & 0xFFFFFFFF
            middle = ends[begin]
            end = ends[begin] = ends[middle]
            before[end] = begin
            _enter(tree, size + middle, _NO_PAIR)
            _rank_pair(tokens, parts, first, size, begin)
            if begin:
                _rank_pair(tokens, parts, first, size, before[begin])
            elif end == size:
                for at in range(middle):
                    last.cuts[token] += starts_char(tokens.text[first + at])
                last.lefts[token] = _token_of(tokens, first, first + middle)
                last.rights[token] = _token_of(tokens, first + middle, first + size)
