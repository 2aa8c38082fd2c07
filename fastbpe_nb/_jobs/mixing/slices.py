"""Documents as slices of one array of tokens: they are chosen, cut and ordered without a token being moved."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..._kernels.encoding.word_cache import copy_slices
from ..._kernels.jit import Int64s, read_only

_DOCUMENT_COST = 16


class Slices(NamedTuple):
    begins: Int64s
    lengths: Int64s

    def take(self, chosen: NDArray[Any] | slice) -> "Slices":
        return Slices(self.begins[chosen], self.lengths[chosen])

    def gather(self, tokens: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        """Copy the slices' tokens, end to end."""
        offsets = offsets_of(self.lengths)
        gathered = np.empty(offsets[-1], dtype)
        copy_slices(read_only(tokens), np.ascontiguousarray(self.begins), gathered, offsets)
        return gathered


def end_to_end(lengths: Int64s) -> Slices:
    return Slices(offsets_of(lengths)[:-1], lengths)


def offsets_of(lengths: NDArray[Any]) -> Int64s:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def memory_cost(tokens: int, documents: int) -> int:
    """In tokens. Very short documents take more memory for their keys and places than for their tokens."""
    return tokens + _DOCUMENT_COST * documents
