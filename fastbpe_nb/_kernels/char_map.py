"""Find or replace the characters of a table. Text is searched 64 bytes at a time for the bytes they start with."""

from typing import NamedTuple

from numpy import uint8

from .edits import EDIT, FULL, add_edit
from .intrinsics import bytes_between, clear_lowest_bit, copy16, shift_right, trailing_zeros
from .jit import Bytes, Int32s, Int64s, i64, inline, kernel
from .utf8 import PADDING, copy_bytes, read_char

QUIET_RANGES = 5
SIZE_BITS = 8
UNCHANGED, UNSURE = -2, -3
BLANKS = 3

_SIZE = (1 << SIZE_BITS) - 1


class CharTable(NamedTuple):
    # Of each code point: 0 to pass it over, UNSURE, or source << SIZE_BITS | size.
    entries: Int32s
    # QUIET_RANGES bytes each. No character with an entry starts with a byte from the k-th low to the k-th high.
    lows: int
    highs: int


@inline
def _inside(block: int, size: int) -> int:
    return shift_right(-1, max(block + 64 - size, 0))


@inline
def _candidates(lows: int, highs: int, text: Bytes, block: int, size: int) -> int:
    passed = bytes_between(text, block, 0x80, 0xBF)
    for k in range(QUIET_RANGES):
        passed |= bytes_between(text, block, lows >> 8 * k, highs >> 8 * k)
    return ~passed & _inside(block, size)


@kernel
def find_chars(entries: Int32s, lows: int, highs: int, text: Bytes, size: int, edits: Int32s) -> int:
    """List an edit for each character with an entry in a CharTable, and return their number."""
    count = 0
    for block in range(0, size, 64):
        starts = _candidates(lows, highs, text, block, size)
        if starts and EDIT * (count + min(size - block, 64)) > len(edits):
            return FULL
        while starts:
            begin = block + trailing_zeros(starts)
            starts = clear_lowest_bit(starts)
            code, end = read_char(text, begin)
            entry = i64(entries[code]) if code < len(entries) else 0
            if entry:
                count = add_edit(edits, count, begin, end, entry >> SIZE_BITS, entry & _SIZE)
    return count


@inline
def _has_ascii_change(capitals: bool, blanks: int, text: Bytes, size: int) -> bool:
    for block in range(0, size, 64):
        found = bytes_between(text, block, 0x41, 0x5A) if capitals else 0
        for k in range(BLANKS):
            found |= bytes_between(text, block, blanks >> 8 * k, blanks >> 8 * k)
        if found & _inside(block, size):
            return True
    return False


@inline
def _change_ascii(capitals: bool, blanks: int, text: Bytes, size: int) -> None:
    """LLVM vectorizes this loop, as long as it sees only bytes."""
    case, one, two, three = uint8(32 * capitals), uint8(blanks), uint8(blanks >> 8), uint8(blanks >> 16)
    for at in range(size):
        byte = text[at]
        lowered = uint8(byte | case) if uint8(byte - 0x41) < uint8(26) else byte
        text[at] = uint8(0x20) if (byte == one) | (byte == two) | (byte == three) else lowered


@kernel
def map_chars(
    entries: Int32s,
    lows: int,
    highs: int,
    pool: Bytes,
    capitals: bool,
    blanks: int,
    text: Bytes,
    offsets: Int64s,
    out: Bytes,
    out_offsets: Int64s,
) -> int:
    """`find_chars` and `splice` in one pass, for edits that come thick. Return the new size, or why there is none.

    The commonest changes need no entry: ASCII `capitals` are lowered and the BLANKS bytes of `blanks` become spaces.
    """
    read = write = out_offsets[0] = 0
    size = offsets[len(offsets) - 1]
    segment, bound = 1, offsets[min(1, len(offsets) - 1)]  # the first whose new offset is still unknown
    spare = len(out) - PADDING - size  # by which the text may grow
    for block in range(0, size, 64):
        starts = _candidates(lows, highs, text, block, size)
        while starts:
            begin = block + trailing_zeros(starts)
            starts = clear_lowest_bit(starts)
            code, end = read_char(text, begin)
            entry = i64(entries[code]) if code < len(entries) else 0
            if not entry:
                continue
            write += begin - read
            if entry < 0 or write + (entry & _SIZE) - end > spare:
                return UNSURE if entry < 0 else FULL
            while bound <= begin:
                out_offsets[segment] = bound + write - begin
                segment += 1
                bound = offsets[segment]
            copy_bytes(out, write - (begin - read), text, read, begin)
            copy16(out, write, pool, entry >> SIZE_BITS)
            if entry & _SIZE > 16:
                copy_bytes(out, write, pool, entry >> SIZE_BITS, (entry >> SIZE_BITS) + (entry & _SIZE))
            read, write = end, write + (entry & _SIZE)
    changes_ascii = (capitals or blanks != -1) and _has_ascii_change(capitals, blanks, text, size)
    if read == 0 and not changes_ascii:
        return UNCHANGED
    while segment < len(offsets):
        out_offsets[segment] = offsets[segment] + write - read
        segment += 1
    write = copy_bytes(out, write, text, read, size)
    if changes_ascii:
        _change_ascii(capitals, blanks, out, write)
    return write
