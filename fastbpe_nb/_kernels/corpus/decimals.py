"""Rows of ids to and from lines of decimal numbers."""

from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel

MAX_DIGITS = 9
"""More than any id has, and few enough for int32."""
_NEWLINE, _SPACE, _ZERO = b"\n 0"
_TAB, _RETURN, _COMMA, _OPEN, _CLOSE = b"\t\r,[]"


@kernel
def write_decimals(ids: Int32s, offsets: Int64s, text: Bytes) -> int:
    """Write each row as a line, with spaces between its ids; return the size. No id is negative."""
    at = 0
    for row in range(len(offsets) - 1):
        for place in range(offsets[row], offsets[row + 1]):
            value = i64(ids[place])
            digits = 1
            for power in (10, 100, 1000, 10**4, 10**5, 10**6, 10**7, 10**8):
                digits += value >= power
            for digit in range(digits):
                text[at + digits - 1 - digit] = _ZERO + value % 10
                value //= 10
            text[at + digits] = _SPACE
            at += digits + 1
        at += offsets[row] == offsets[row + 1]
        text[at - 1] = _NEWLINE
    return at


@inline
def _is_separator(byte: int) -> bool:
    blank = (byte == _SPACE) | (byte == _TAB) | (byte == _RETURN)
    return blank | (byte == _COMMA) | (byte == _OPEN) | (byte == _CLOSE)


@kernel
def read_decimals(text: Bytes, ids: Int32s, offsets: Int64s) -> int:
    """Read lines that all end in a newline. Return the position of the first byte that does not fit, or -1.

    Blanks, commas and square brackets separate numbers, so a printed Python list reads too.
    """
    count = row = value = digits = 0
    for at in range(len(text)):
        byte = i64(text[at])
        if 0 <= byte - _ZERO <= 9 and digits < MAX_DIGITS:
            value, digits = 10 * value + byte - _ZERO, digits + 1
            continue
        if digits:
            ids[count] = value
            count, value, digits = count + 1, 0, 0
        if byte == _NEWLINE:
            row += 1
            offsets[row] = count
        elif not _is_separator(byte):
            return at
    return -1
