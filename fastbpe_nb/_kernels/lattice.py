"""All the segmentations that a vocabulary allows for a word.

The tokens that start at one place are prefixes of each other, so the longest of them names them all,
and a lattice takes one number for each byte however many edges it has:

    token = lattice[at]
    while token >= 0:  # an edge from `at` to `at + token_size(trie, token)`
        token = shorter_token(trie, token)
"""

from .jit import Bytes, Int32s, kernel
from .trie import Trie, longest_token


@kernel
def fill_lattice(trie: Trie, text: Bytes, begin: int, end: int, lattice: Int32s, first: int) -> None:
    """Write the longest token at each byte of text[begin:end], or -1, to `lattice` from `first` on."""
    root = trie.cells[0]
    for at in range(begin, end):
        lattice[first + at - begin] = longest_token(trie, root, text, at, end)
