"""Ids with the places that they come from."""

from typing import NamedTuple

from .._kernels.jit import Int32s, Int64s


class LocatedRows(NamedTuple):
    """Row r has the entries from offsets[r] up to offsets[r + 1] of the other arrays."""

    ids: Int32s
    offsets: Int64s
    starts: Int32s  # of the token's text, from the start of its row
    ends: Int32s
    words: Int32s  # the number of the token's word in its row. An added token is a word too.
