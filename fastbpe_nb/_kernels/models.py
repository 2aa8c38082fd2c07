"""One name for every model's kernel: the type of the tables picks the kernel when its caller is compiled."""

from typing import Any

from numba.extending import overload

from .bpe import BpeTables, encode_bpe
from .jit import _OPTIONS, Bytes, Int32s, Int64s, i64
from .max_match import MaxMatchTables, encode_max_match
from .viterbi import UnigramTables, encode_unigram
from .word_level import WordLevelTables, encode_word_level

_KERNELS: dict[type, Any] = {
    BpeTables: encode_bpe,
    MaxMatchTables: encode_max_match,
    UnigramTables: encode_unigram,
    WordLevelTables: encode_word_level,
}


def encode_word(tables: Any, text: Bytes, begin: int, end: int, ids: Int32s, ends: Int32s, work: Int64s) -> int:
    """Encode text[begin:end], which is not empty. `WordModel` gives the contract."""
    raise NotImplementedError("Only kernels can call this.")


@overload(encode_word, jit_options={**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True})
def _pick(tables, text, begin, end, ids, ends, work):  # type: ignore[no-untyped-def]
    encode = _KERNELS[tables.instance_class]
    return lambda tables, text, begin, end, ids, ends, work: encode(tables, text, i64(begin), i64(end), ids, ends, work)
