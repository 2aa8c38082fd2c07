"""What the word cache needs to know about a model."""

from dataclasses import dataclass
from typing import Any


@dataclass
class WordModel:
    """Each model has a named tuple of tables and a kernel that encodes one word:

        encode(tables, text, begin, end, ids, ends, work) -> count

    It writes the ids to ids[:count] and, to ends[:count], how many bytes of the word are covered after each.
    A token that ends where the one before it ends shares that token's span. It returns -1 if the word
    needs an unknown token and the model has none. `work` is int64 scratch space that holds anything on entry.
    """

    tables: Any
    ids_per_byte: int  # `ids` and `ends` hold this many for each byte of the word, and for 8 bytes more
    work_per_byte: int  # and `work` this many
    # Whether a word may be cut between two units that are tokens and stand side by side in no token.
    cuttable: bool
    lattice_vocabulary: Any = None  # the samplers' tables, once they are needed
