"""Characters in and out of UTF-8. The text is valid: `_arrow.buffers` has checked it."""

from .intrinsics import copy16
from .jit import Bytes, i64, inline

PADDING = 128
"""Every text buffer has this many readable bytes past its end, so that wide loads need no tail loop."""


@inline
def starts_char(byte: int) -> bool:
    return byte & 0xC0 != 0x80


@inline
def char_size(lead: int) -> int:
    return 1 + i64(lead >= 0xC0) + i64(lead >= 0xE0) + i64(lead >= 0xF0)


@inline
def read_char(text: Bytes, at: int) -> tuple[int, int]:
    """Return the code point at a position, and the position after it."""
    lead = i64(text[at])
    if lead < 0x80:
        return lead, at + 1
    second = text[at + 1] & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, at + 2
    third = text[at + 2] & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, at + 3
    return (lead & 0x07) << 18 | second << 12 | third << 6 | text[at + 3] & 0x3F, at + 4


@inline
def write_char(out: Bytes, at: int, code: int) -> int:
    """Write a code point, and return the position after it."""
    if code < 0x80:
        out[at] = code
        return at + 1
    size = 2 + i64(code >= 0x800) + i64(code >= 0x10000)
    for k in range(size - 1, 0, -1):
        out[at + k] = 0x80 | code & 0x3F
        code >>= 6
    out[at] = 0xF00 >> size | code
    return at + size


@inline
def copy_bytes(out: Bytes, at: int, text: Bytes, begin: int, end: int) -> int:
    """Append text[begin:end], and return the position after it. It reads and writes up to 16 bytes too many."""
    copy16(out, at, text, begin)
    done = 16
    while done < end - begin:
        copy16(out, at + done, text, begin + done)
        done += 16
    return at + end - begin
