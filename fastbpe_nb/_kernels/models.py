"""One name for every model's kernel: the type of the tables picks the kernel at compile time."""

from typing import Any

from numba.extending import overload

from .bpe import BpeTables, encode_bpe
from .jit import _OPTIONS, Int32s, Int64s, kernel
from .max_match import MaxMatchTables, encode_max_match
from .viterbi import UnigramTables, encode_unigram
from .word_level import WordLevelTables, encode_word_level
from .words import Words

_KERNELS: dict[type, Any] = {
    BpeTables: encode_bpe,
    MaxMatchTables: encode_max_match,
    UnigramTables: encode_unigram,
    WordLevelTables: encode_word_level,
}


def _encode(tables: Any, words: Words, ids: Int32s, ends: Int32s, work: Int64s, id_ends: Int32s) -> int:
    raise NotImplementedError("Only kernels can call this.")


@overload(_encode, jit_options={**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True})
def _pick(tables, words, ids, ends, work, id_ends):  # type: ignore[no-untyped-def]
    encode = _KERNELS[tables.instance_class]
    return lambda tables, words, ids, ends, work, id_ends: encode(tables, words, ids, ends, work, id_ends)


@kernel
def encode_words(tables: Any, words: Words, ids: Int32s, ends: Int32s, work: Int64s, id_ends: Int32s) -> int:
    """Return -1, or the first word that the model cannot encode. `WordModel` describes the arrays."""
    return _encode(tables, words, ids, ends, work, id_ends)
