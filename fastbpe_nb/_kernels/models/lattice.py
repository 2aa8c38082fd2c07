"""All the segmentations that a vocabulary allows for a word.

The tokens that start at one place are prefixes of each other, so the longest of them names them all,
and a lattice takes one number for each byte however many edges it has:

    token = lattice[at]
    while token >= 0:  # an edge from `at` to `at + token_size(trie, token)`
        token = shorter_token(trie, token)

With the tokens a, b, c, ab, bc and abc, the word `abc` has this lattice:

    at    lattice[at]    its edges, the longest first
    0     abc            abc to 3, ab to 2, a to 1
    1     bc             bc to 3, b to 2
    2     c              c to 3

Each way from 0 to 3 is a segmentation: `abc`, `ab c`, `a bc` and `a b c`.
"""

from typing import NamedTuple

from ..intrinsics import prefetch, select
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from .trie import Trie, child_cell, has_children, is_child, longest_token, token_at

SEPARATOR, WORD_END, WORD_START = 0xFD, 0xFE, 0xFF
"""Bytes that UTF-8 never uses. No key holds the first: see `_models.vocabulary.marked_keys` for the others."""
CHUNK = 1024


@kernel
def fill_lattice(trie: Trie, text: Bytes, begin: int, end: int, lattice: Int32s, first: int) -> None:
    """Write the longest token at each byte of text[begin:end], or -1, to `lattice` from `first` on."""
    root = trie.cells[0]
    for at in range(begin, end):
        lattice[first + at - begin] = longest_token(trie, root, text, at, end)


class Edges(NamedTuple):
    """A trie whose links share their cache line with a number of the caller's, such as the token's score."""

    cells: Int64s
    rows: Int64s  # token t has its link at 2t and its number at 2t + 1
    byte_level: bool


@inline
def edge(edges: Edges, token: int) -> tuple[int, int, int]:
    """Return a token's size, the next shorter token or -1, and its number."""
    link = edges.rows[2 * token]
    return link >> 32, (link & 0xFFFFFFFF) - 1, edges.rows[2 * token + 1]


@inline
def fill_chunk(edges: Edges, text: Bytes, size: int, lattice: Int32s, starts: Int32s, walkers: Int64s) -> int:
    """Fill lattice[:size], list the places at which a unit starts, and return their number.

    `text` holds words with a SEPARATOR after each, and may go on past `size`. A large trie misses the cache at most
    steps, so all places walk down it together, a level at a time, and each step asks ahead for the next one's cell.
    """
    cells, root, count = edges.cells, edges.cells[0], 0
    tail_bits = 0 if edges.byte_level else 0xC0
    for at in range(size):
        byte = i64(text[at])
        starts[count] = at
        walkers[count] = child_cell(root, byte) << 32 | at  # the cell to try next, and where the walker started
        lattice[at] = -1
        starts_unit = (byte & tail_bits) != 0x80
        count += i64(starts_unit & (byte != SEPARATOR))
    walking, depth = count, 0
    while walking:
        kept = 0
        for k in range(walking):
            start, node = walkers[k] & 0xFFFFFFFF, cells[walkers[k] >> 32]
            node = select(is_child(node, text[start + depth]), node, 0)
            ends_token = token_at(node) + 1
            lattice[start] = token = select(ends_token, token_at(node), lattice[start])
            below = child_cell(node, text[start + depth + 1])
            prefetch(cells, below)
            prefetch(edges.rows, 2 * token)
            walkers[kept] = below << 32 | start
            kept += i64(has_children(node))
        walking, depth = kept, depth + 1
    return count
