"""Find the characters of a table. Text is searched 64 bytes at a time for the bytes that they start with."""

import numpy as np
from numpy import uint8

from ..intrinsics import bytes_between, clear_lowest_bit, trailing_zeros
from ..jit import Bytes, Int32s, i64, inline, kernel
from ..records import Record
from ..utf8 import PADDING, read_char
from ..workspace import NEXT, NeedsPython, Workspace, take
from .edits import EDIT, FULL, GROWTH, add_edit
from .masks import bits_before
from .tiles import text_size

QUIET_RANGES = 5
SIZE_BITS = 8
UNSURE = -2
MIN_ENTRIES = 0x10000
BLANKS = 3
_FIRST_ROOM = 1 << 17  # edits

_SIZE = (1 << SIZE_BITS) - 1
_TWO_BYTE_MARKS, _THREE_BYTE_MARKS = (0xC0 << 6) + 0x80, (0xE0 << 12) + (0x80 << 6) + 0x80


class SoughtChars(Record):
    # Of MIN_ENTRIES or more code points: 0 to pass one over, UNSURE, or source << SIZE_BITS | size.
    entries: Int32s
    # QUIET_RANGES bytes each. No character with an entry starts with a byte from the k-th low to the k-th high.
    lows: int
    highs: int
    pool: Bytes  # that the sources point into
    skipped: int = 0  # the steps that have nothing to do if no character is found


class AsciiChanges(Record):
    capitals: bool  # are lowered
    blanks: int  # BLANKS bytes, which become spaces


@inline
def _candidates(entries: Int32s, lows: int, highs: int, text: Bytes, block: int, size: int) -> int:
    """The starts of the block's characters that have an entry, and of a few others."""
    passed = bytes_between(text, block, 0x80, 0xBF)
    for k in range(QUIET_RANGES):
        passed |= bytes_between(text, block, lows >> 8 * k, highs >> 8 * k)
    starts = ~passed & bits_before(size, block)
    if not starts:
        return 0
    # Most letters of most scripts drop out here, in loops that have no other branch.
    twos, threes = starts & bytes_between(text, block, 0xC0, 0xDF), starts & bytes_between(text, block, 0xE0, 0xEF)
    starts ^= twos | threes
    while twos:
        bit, twos = trailing_zeros(twos), clear_lowest_bit(twos)
        at = block + bit
        starts |= i64(entries[(i64(text[at]) << 6) + text[at + 1] - _TWO_BYTE_MARKS] != 0) << bit
    while threes:
        bit, threes = trailing_zeros(threes), clear_lowest_bit(threes)
        at = block + bit
        code = (i64(text[at]) << 12) + (i64(text[at + 1]) << 6) + text[at + 2] - _THREE_BYTE_MARKS
        starts |= i64(entries[code] != 0) << bit
    return starts


@inline
def _list_chars(entries: Int32s, lows: int, highs: int, text: Bytes, size: int, edits: Int32s) -> int:
    """List an edit for each character with an entry. Return their number, FULL or UNSURE."""
    count = 0
    for block in range(0, size, 64):
        starts = _candidates(entries, lows, highs, text, block, size)
        if starts and EDIT * (count + min(size - block, 64)) > len(edits):
            return FULL
        while starts:
            begin = block + trailing_zeros(starts)
            starts = clear_lowest_bit(starts)
            code, end = read_char(text, begin)
            entry = i64(entries[code]) if code < len(entries) else 0
            if entry > 0:
                count = add_edit(edits, count, begin, end, entry >> SIZE_BITS, entry & _SIZE)
            elif entry < 0:
                return UNSURE
    return count


@kernel
def find_chars(sought: SoughtChars, work: Workspace) -> int:
    """List the edits that the entries ask for. The step's helper takes over a text with an UNSURE character."""
    size = text_size(work)
    room = min(size, max(size // 16, _FIRST_ROOM))
    while True:
        edits = take(work, EDIT * room, np.int32)
        count = _list_chars(sought.entries, sought.lows, sought.highs, work.text, size, edits)
        if count == UNSURE:
            raise NeedsPython
        if count != FULL:
            work.edits, work.pool = edits[: EDIT * count], sought.pool
            return NEXT if count else NEXT + sought.skipped
        room = min(size, room * GROWTH)


@kernel
def change_ascii(changes: AsciiChanges, work: Workspace) -> int:
    """Make the commonest changes in one pass, which needs no edit for each."""
    text, size, capitals, blanks = work.text, text_size(work), changes.capitals, changes.blanks
    found = block = 0
    while block < size and not found:
        found = bytes_between(text, block, 0x41, 0x5A) if capitals else 0
        for k in range(BLANKS):
            found |= bytes_between(text, block, blanks >> 8 * k, blanks >> 8 * k)
        found &= bits_before(size, block)
        block += 64
    if not found:
        return NEXT
    out = take(work, size + PADDING, np.uint8)
    # LLVM vectorizes this loop, as long as it sees only bytes.
    case, one, two, three = uint8(32 * capitals), uint8(blanks), uint8(blanks >> 8), uint8(blanks >> 16)
    for at in range(size):
        byte = text[at]
        lowered = uint8(byte | case) if uint8(byte - 0x41) < uint8(26) else byte
        out[at] = uint8(0x20) if (byte == one) | (byte == two) | (byte == three) else lowered
    work.text = out
    return NEXT
