"""Own the arrays of a word table, and keep room in them."""

import os
import struct
from typing import Any

import numpy as np

from .._kernels.text.word_table import BATCH, ENTRY, Table, index_entries
from .program import aligned

WORDS_AT_ONCE = 1 << 15
"""The most words in a portion. A table keeps room for that many new ones."""
NO_LIMIT = 1 << 62


def grown(array: Any, used: int, needed: int, spare: int = 3) -> Any:
    """Return the array if it is large enough, and else one that starts alike and has `spare` times the need."""
    if needed <= len(array):
        return array
    larger = aligned(spare * needed, array.dtype)
    larger[:used] = array[:used]
    return larger


def new_table(most_bytes: int = NO_LIMIT) -> Table:
    return Table(
        slots=np.zeros(1, np.uint32),
        entries=np.full(ENTRY, -1),
        seeds=struct.unpack("qq", os.urandom(16)),
        most_bytes=most_bytes,
        batch=np.empty(4 * BATCH, np.int64),
        numbers=np.empty(WORDS_AT_ONCE, np.int32),
        new=np.empty(WORDS_AT_ONCE + 1, np.int32),
    )


def is_crowded(table: Table) -> bool:
    """Whether `look_up` finds too few free slots for its portion."""
    slots = len(table.slots)
    return 8 * table.used > 5 * slots or 8 * (table.used + table.portion) >= 7 * slots


def resize(table: Table, slots: int) -> None:
    """Index the entries anew, in at least this many slots."""
    table.slots = np.zeros(1 << max(slots - 1, 1).bit_length(), np.uint32)
    index_entries(table)


def reserve(table: Table, extent: int) -> None:
    """Have entries for all the words that the slots can take, and an arena for a portion of `extent` bytes."""
    entries_used = ENTRY * (table.used + 1)
    if len(table.entries) < ENTRY * len(table.slots):
        entries = aligned(ENTRY * len(table.slots), np.int64)
        entries[:entries_used] = table.entries[:entries_used]
        table.entries = entries
    table.arena = grown(table.arena, table.arena_used, table.arena_used + 2 * extent + 32)
