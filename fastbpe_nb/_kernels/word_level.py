"""A word is one token."""

from typing import NamedTuple

from .jit import Bytes, Int32s, Int64s, inline
from .trie import Trie, descend, token_at


class WordLevelTables(NamedTuple):
    trie: Trie
    unknown: int  # or -1


@inline
def encode_word_level(
    model: WordLevelTables, text: Bytes, begin: int, end: int, ids: Int32s, ends: Int32s, work: Int64s
) -> int:
    token = token_at(descend(model.trie, model.trie.cells[0], text, begin, end))
    ids[0], ends[0] = token if token >= 0 else model.unknown, end - begin
    return 1 if ids[0] >= 0 else -1
