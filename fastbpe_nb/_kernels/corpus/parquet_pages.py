"""A Parquet page of id lists: each id's code in the dictionary, and the levels that shape the lists.

A dictionary is two tables. `code_of` has an entry for each value from LOWEST on, which is -1 until the value has a
code. `values` has them in the order of their codes.
"""

from ..intrinsics import leading_zeros, store64
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from ..workspace import NeedsPython

LOWEST = -100
"""Of the values in a list: the label of a token that is not trained on."""
ROW_BYTES, SPARE_BYTES = 24, 64
"""A page takes at most this much for each row, and this much more, beside its codes."""
_NULL, _EMPTY, _PRESENT = 0, 1, 3  # definition levels, where both a list and its items may be null
_SAMPLE = 1 << 17


@inline
def _entry_of(code_of: Int32s, value: int) -> int:
    """Python has the tables grow, or explains."""
    entry = value - LOWEST
    if not 0 <= entry < len(code_of):
        raise NeedsPython
    return entry


@kernel
def start_dictionary(ids: Int32s, code_of: Int32s, values: Int32s, starts: Int64s) -> int:
    """Give codes to a sample of the ids, the frequent ones first, and return their number. `starts` holds 65.

    Ids whose counts have as many bits stay in order, and so the dictionary compresses well too.
    """
    counts = code_of
    for entry in range(len(counts)):
        counts[entry] = 0
    for zeros in range(65):
        starts[zeros] = 0
    for at in range(0, len(ids), len(ids) // _SAMPLE | 1):
        counts[_entry_of(counts, i64(ids[at]))] += 1
    counts[-LOWEST] += i64(len(ids) == 0)  # A dictionary is never empty.
    for count in counts:
        if count:
            starts[leading_zeros(count)] += 1
    used = 0
    for zeros in range(64):
        starts[zeros], used = used, used + starts[zeros]
    for entry in range(len(counts)):
        zeros, code_of[entry] = leading_zeros(counts[entry]), -1
        if zeros < 64:
            code_of[entry] = code = starts[zeros]
            values[code], starts[zeros] = entry + LOWEST, code + 1
    return used


@inline
def _write_varint(out: Bytes, at: int, number: int) -> int:
    while number >= 0x80:
        out[at] = (number & 0x7F) | 0x80
        at, number = at + 1, number >> 7
    out[at] = number
    return at + 1


@inline
def _write_run(out: Bytes, at: int, length: int, level: int) -> int:
    """A run is twice its length as a varint, then its value."""
    if length == 0:
        return at
    at = _write_varint(out, at, 2 * length)
    out[at] = level
    return at + 1


@inline
def _write_size(out: Bytes, at: int, end: int) -> None:
    """Of the levels that follow."""
    for k in range(4):
        out[at + k] = (end - at - 4) >> 8 * k


@inline
def _write_levels(offsets: Int64s, nulls: Bytes, out: Bytes) -> tuple[int, int]:
    """Run-length encode the repetition levels, and then the definition levels. Return their end, and their number.

    Each id has a level of both kinds, and so has a list with none. Repetition 0 starts a row and 1 continues it.
    The lists [7, 8, 9], [] and None have the repetition levels 0 1 1, 0, 0 and the definition levels 3 3 3, 1, 0.
    """
    at, levels = 4, 0
    for row in range(len(offsets) - 1):
        length = max(offsets[row + 1] - offsets[row], 1)
        at, levels = _write_run(out, _write_run(out, at, 1, 0), length - 1, 1), levels + length
    _write_size(out, 0, at)
    start, at, present = at, at + 4, 0
    for row in range(len(offsets) - 1):
        present += offsets[row + 1] - offsets[row]
        if offsets[row + 1] == offsets[row]:
            at = _write_run(out, at, present, _PRESENT)
            at, present = _write_run(out, at, 1, _NULL if len(nulls) and nulls[row] else _EMPTY), 0
    at = _write_run(out, at, present, _PRESENT)
    _write_size(out, start, at)
    return at, levels


@inline
def _code_bytes(used: int) -> int:
    return (71 - leading_zeros(used - 1 | 1)) >> 3


@inline
def _write_codes(ids: Int32s, code_of: Int32s, values: Int32s, used: Int64s, width: int, out: Bytes) -> None:
    """Give a code to each new id."""
    for k in range(len(ids)):
        entry = _entry_of(code_of, i64(ids[k]))
        code = i64(code_of[entry])
        if code < 0:
            code_of[entry] = code = used[0]
            values[code], used[0] = ids[k], code + 1
        store64(out, k * width, code)
    for k in range(len(ids), len(ids) + 7):
        store64(out, k * width, 0)


@kernel
def write_page(
    ids: Int32s, offsets: Int64s, nulls: Bytes, code_of: Int32s, values: Int32s, used: Int64s, out: Bytes
) -> tuple[int, int]:
    """Write the levels, the bits of a code, and all codes as one bit-packed run of groups of eight.

    `nulls` is empty, or has a flag for each row. `used` is one number: that of the codes. Return the page's size,
    and its levels. Codes are whole bytes, so the rare page in which they come to need another is written twice.
    """
    start, levels = _write_levels(offsets, nulls, out)
    groups, width = (len(ids) + 7) // 8, 0
    at = _write_varint(out, start + 1, 2 * groups + 1) if groups else start + 1  # An odd header means bit-packed.
    while width < _code_bytes(used[0]):
        width = _code_bytes(used[0])
        _write_codes(ids, code_of, values, used, width, out[at:])
    out[start] = 8 * width
    return at + 8 * groups * width, levels
