"""The two moves of a normalizing step, with the arrays that their kernels need: find characters, and make edits."""

from collections.abc import Callable

import numpy as np

from .._errors import TokenizerError
from .._kernels import edits as kernels
from .._kernels.edits import EDIT, FIRST, FULL, QUIET_RANGES, CharTable
from .._kernels.jit import Bytes, Int32s
from .._kernels.utf8 import PADDING
from .segments import Segments

Step = Callable[[Segments], Segments]

MAX_TEXT_BYTES = (1 << 31) - 4 * PADDING  # Positions are int32.
GROWTH = 4
_FIRST_ROOM = 1 << 20

# Roughly how often a character starts with each byte, in the languages that use the byte.
_POPULARITY = np.ones(256)
for _bytes, _weight in [(b" \n", 40), (bytes(range(0x21, 0x7F)), 10), (b"\xd0\xd1\xe4\xe5\xe6\xe7\xe8\xe9", 30)]:
    _POPULARITY[list(_bytes)] = _weight
_POPULARITY[0x80:0xC2] = _POPULARITY[0xF0:] = 0


def char_table(table: Int32s) -> CharTable:
    """`table` has the entry of each code point. Its last is 0, and stands for all higher ones."""
    # The first code point of each first byte, from 0xC0 to 0xF4. 0xC0 and 0xC1 start none.
    firsts = np.r_[0x80, 0x80, 0x80:0x800:0x40, 0x800, 0x1000:0x10000:0x1000, 0x10000, 0x40000:0x110000:0x40000]
    loud = np.zeros(256, bool)
    loud[:0x80][: len(table)] = table[:0x80] != 0
    firsts = firsts[firsts < len(table)]
    loud[0xC0 : 0xC0 + len(firsts)] = np.logical_or.reduceat(table, firsts)
    runs = np.flatnonzero(np.diff(loud, prepend=True, append=True)).reshape(-1, 2)
    best = sorted(runs.tolist(), key=lambda run: -_POPULARITY[run[0] : run[1]].sum())
    return CharTable(table, np.resize(np.array(best, np.int64) - [0, 1], 2 * QUIET_RANGES))


def find_chars(table: CharTable, segments: Segments) -> tuple[Int32s, int, int]:
    """Return the edits that a table asks for, their number, and the OR of their entries."""
    size = segments.size
    room = min(size, max(size // 16, _FIRST_ROOM))
    while True:
        edits = np.empty(EDIT * room, np.int32)
        count, seen = kernels.find_chars(*table, segments.text, size, edits)
        if count != FULL:
            return edits, count, seen
        room = min(size, room * GROWTH)


def more_room(size: int) -> int:
    """The next size to try for a text that did not fit."""
    if size >= MAX_TEXT_BYTES:
        raise TokenizerError("Normalizing makes a document larger than the limit of 2 GiB. Cut it into several rows.")
    return min(size * GROWTH + PADDING, MAX_TEXT_BYTES)


def as_text(out: Bytes, size: int) -> Bytes:
    text = out[: size + PADDING]
    text[size:] = 0
    text.setflags(write=False)
    return text


def apply_edits(segments: Segments, edits: Int32s, count: int, pool: Bytes, anchor: int = FIRST) -> Segments:
    """`pool` is read-only and padded."""
    if not count:
        return segments
    text, offsets, origins = segments
    room = min(len(text) + 4 * count, MAX_TEXT_BYTES)
    new_offsets = np.empty(len(offsets), np.int64)
    while True:
        out = np.empty(room + PADDING, np.uint8)
        if (size := kernels.splice(text, offsets, edits, count, anchor, pool, out, new_offsets)) != FULL:
            break
        room = more_room(room)
    if origins is None:
        return Segments(as_text(out, size), new_offsets)
    new_origins = np.empty((size, 2), np.int32)
    kernels.trace_edits(np.ascontiguousarray(origins[: segments.size]), edits, count, anchor, new_origins)
    return Segments(as_text(out, size), new_offsets, new_origins)
