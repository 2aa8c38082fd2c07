"""The parts of a Parquet page of id lists: each id's code in the dictionary, and the levels that shape the lists."""

from ..intrinsics import store64
from ..jit import Bytes, Int32s, Int64s, inline, kernel

LOWEST = -100
"""Of the values in a list: the label of a token that is not trained on."""
LEVEL_BYTES = 12
"""The most that one row adds to either kind of level."""
_NULL, _EMPTY, _PRESENT = 0, 1, 3  # definition levels, where both a list and its items may be null


@kernel
def tally_ids(ids: Int32s, counts: Int64s) -> None:
    """The tables here have an entry for each value from LOWEST on."""
    for at in range(len(ids)):
        counts[ids[at] - LOWEST] += 1


@kernel
def write_codes(ids: Int32s, code_of: Int32s, width: int, out: Bytes) -> None:
    """Write each id's code in `width` bytes, and up to 8 bytes too many."""
    for at in range(len(ids)):
        store64(out, at * width, code_of[ids[at] - LOWEST])


@inline
def _write_run(out: Bytes, at: int, length: int, level: int) -> int:
    """A run is twice its length as a varint, then its value."""
    if length == 0:
        return at
    header = 2 * length
    while header >= 0x80:
        out[at] = (header & 0x7F) | 0x80
        at, header = at + 1, header >> 7
    out[at], out[at + 1] = header, level
    return at + 2


@kernel
def write_levels(lengths: Int64s, repetition: Bytes, definition: Bytes) -> tuple[int, int]:
    """Run-length encode the levels of lists, where a null has length -1. Return the bytes used of each.

    Each id has a level of both kinds, and so has a list with none. Repetition 0 starts a row and 1 continues it.
    The lists [7, 8, 9], [] and None have the repetition levels 0 1 1, 0, 0 and the definition levels 3 3 3, 1, 0.
    """
    repeated = defined = present = 0
    for length in lengths:
        repeated = _write_run(repetition, repeated, 1, 0)
        if length > 0:
            repeated = _write_run(repetition, repeated, length - 1, 1)
            present += length
        else:
            defined = _write_run(definition, defined, present, _PRESENT)
            defined = _write_run(definition, defined, 1, _EMPTY if length == 0 else _NULL)
            present = 0
    return repeated, _write_run(definition, defined, present, _PRESENT)
