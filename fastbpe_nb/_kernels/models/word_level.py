"""A word is one token."""

from typing import NamedTuple

from ..jit import Int32s, Int64s, i64, kernel
from ..words import Words
from .trie import Trie, descend, token_at


class WordLevelTables(NamedTuple):
    trie: Trie
    unknown: int  # or -1


@kernel
def encode_word_level(
    model: WordLevelTables, words: Words, ids: Int32s, ends: Int32s, work: Int64s, id_ends: Int32s
) -> int:
    for w in range(len(id_ends)):
        begin, end = i64(words.begins[w]), i64(words.ends[w])
        token = token_at(descend(model.trie, model.trie.cells[0], words.text, begin, end))
        ids[w] = token if token >= 0 else model.unknown
        ends[w] = end - begin
        id_ends[w] = w + 1
        if ids[w] < 0:
            return w
    return -1
