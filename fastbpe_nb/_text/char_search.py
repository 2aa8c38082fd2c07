"""Tables of the characters that a normalizing step cares about, and the search for them."""

import numpy as np

from .._kernels.jit import Bytes, Int32s
from .._kernels.text.char_search import MIN_ENTRIES, QUIET_RANGES, SoughtChars, find_chars
from .._kernels.workspace import NO_TEXT
from .code_point_ranges import FIRST_CODES
from .program import Helper, Step

# Roughly how often a character starts with each byte, in the languages that use the byte.
_POPULARITY = np.ones(256)
_POPULARITY[0x21:0x7F] = 10
_POPULARITY[list(b" \n\xd0\xd1\xe4\xe5\xe6\xe7\xe8\xe9\xea\xeb\xec\xed")] = 40
_POPULARITY[0x80:0xC2] = _POPULARITY[0xF0:] = 0


def char_search(entries: Int32s, skipped: int, pool: Bytes = NO_TEXT, helper: Helper | None = None) -> Step:
    """The step that lists characters. `entries` has one for each code point, as far as it reaches.

    If it finds none, it skips as many steps.
    """
    loud = np.zeros(256, bool)
    loud[:0x80][: len(entries)] = entries[:0x80] != 0
    firsts = FIRST_CODES[: np.searchsorted(FIRST_CODES, len(entries))]
    loud[0xC0 : 0xC0 + len(firsts)] = np.bitwise_or.reduceat(entries, firsts) != 0
    quiet = np.flatnonzero(np.diff(loud, prepend=True, append=True)).reshape(-1, 2)
    commonest = sorted(quiet.tolist(), key=lambda bounds: -_POPULARITY[slice(*bounds)].sum())
    begins, ends = np.resize(commonest, (QUIET_RANGES, 2)).T
    if len(entries) < MIN_ENTRIES:
        entries = np.pad(entries, (0, MIN_ENTRIES - len(entries)))
    sought = SoughtChars(entries=entries, lows=_packed(begins), highs=_packed(ends - 1), pool=pool, skipped=skipped)
    return Step(find_chars, sought, helper)


def _packed(values: Int32s) -> int:
    """Up to seven bytes in one number."""
    return int.from_bytes(bytes(values.tolist()), "little")
