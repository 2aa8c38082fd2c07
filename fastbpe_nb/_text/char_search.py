"""Tables of the characters that a normalizing step cares about, and the search for them."""

import numpy as np

from .._kernels.jit import Int32s
from .._kernels.text import char_search as kernels
from .._kernels.text.char_search import MIN_ENTRIES, QUIET_RANGES, SoughtChars
from .._kernels.text.edits import EDIT, FULL
from .edits import GROWTH
from .segments import Segments

_FIRST_ROOM = 1 << 20

# The first code point of each first byte, from 0xC0 to 0xF4. 0xC0 and 0xC1 start none.
_FIRST_CODES = np.r_[0x80, 0x80, 0x80:0x800:0x40, 0x800, 0x1000:0x10000:0x1000, 0x10000, 0x40000:0x110000:0x40000]

# Roughly how often a character starts with each byte, in the languages that use the byte.
_POPULARITY = np.ones(256)
_POPULARITY[0x21:0x7F] = 10
_POPULARITY[list(b" \n\xd0\xd1\xe4\xe5\xe6\xe7\xe8\xe9\xea\xeb\xec\xed")] = 40
_POPULARITY[0x80:0xC2] = _POPULARITY[0xF0:] = 0


def sought_chars(entries: Int32s) -> SoughtChars:
    """`entries` has one for each code point, as far as it reaches."""
    loud = np.zeros(256, bool)
    loud[:0x80][: len(entries)] = entries[:0x80] != 0
    firsts = _FIRST_CODES[: np.searchsorted(_FIRST_CODES, len(entries))]
    loud[0xC0 : 0xC0 + len(firsts)] = np.bitwise_or.reduceat(entries, firsts) != 0
    quiet = np.flatnonzero(np.diff(loud, prepend=True, append=True)).reshape(-1, 2)
    commonest = sorted(quiet.tolist(), key=lambda bounds: -_POPULARITY[slice(*bounds)].sum())
    begins, ends = np.resize(commonest, (QUIET_RANGES, 2)).T
    if len(entries) < MIN_ENTRIES:
        entries = np.pad(entries, (0, MIN_ENTRIES - len(entries)))
    return SoughtChars(entries, lows=_packed(begins), highs=_packed(ends - 1))


def _packed(values: Int32s) -> int:
    """Up to seven bytes in one number."""
    return int.from_bytes(bytes(values.tolist()), "little")


def find_chars(table: SoughtChars, segments: Segments) -> tuple[Int32s, int]:
    """Return the edits that a table asks for, and their number or UNSURE."""
    size = segments.size
    room = min(size, max(size // 16, _FIRST_ROOM))
    while True:
        edits = np.empty(EDIT * room, np.int32)
        if (count := kernels.find_chars(*table, segments.text, size, edits)) != FULL:
            return edits, count
        room = min(size, room * GROWTH)
