"""Search SentencePiece's character map. Its reader in `_formats` has checked that no walk leaves it."""

from typing import NamedTuple

from ..jit import Bytes, Int64s, i64, inline

HAS_LEAF, LONG_OFFSET, IS_VALUE = 1 << 8, 1 << 9, 1 << 31

# Why `find_chars` lists a character, in the place of an edit's size.
KEY = 1  # It is a key by itself, and the edit's source is its replacement.
SECOND = 2  # It comes second in a key. First characters are not listed for that: most letters are among them.
OTHER = 4


class Charsmap(NamedTuple):
    units: Int64s
    replacements: Bytes  # each ended by a zero byte


@inline
def _offset(unit: int) -> int:
    return unit >> 10 << ((unit & LONG_OFFSET) >> 6)


@inline
def match_key(charsmap: Charsmap, text: Bytes, begin: int, limit: int, most: int) -> tuple[int, int]:
    """Of the `most` shortest keys that start here, return the longest's replacement and end; or -1 and `begin`."""
    source, end = -1, begin
    base = _offset(charsmap.units[0])
    for at in range(begin, limit):
        byte = i64(text[at])
        unit = charsmap.units[base ^ byte]
        if byte == 0 or unit & (IS_VALUE | 0xFF) != byte or most == 0:
            break
        base ^= byte ^ _offset(unit)
        if unit & HAS_LEAF:
            source, end, most = charsmap.units[base] & IS_VALUE - 1, at + 1, most - 1
    return source, end


@inline
def replacement_end(charsmap: Charsmap, source: int) -> int:
    while charsmap.replacements[source]:
        source += 1
    return source
