"""Hold rows of ids to `max_length`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._arrow.id_rows import IdRows
from ..._errors import RowError
from ..._kernels.jit import Int64s
from .layout import Layout

Flags = NDArray[np.bool_]


class Fitted(NamedTuple):
    columns: list[IdRows]  # The rows that are left out are empty.
    left_out: Flags
    truncated: int = 0
    cut_to_nothing: int = 0  # of those left out


def places_in_rows(offsets: Int64s) -> Int64s:
    """For each id, its place in its row."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def stretches(rows: IdRows, begins: Int64s, ends: Int64s, tails: Int64s | int = 0) -> IdRows:
    """Keep row[begin:end] of each row, and then its last `tails` ids."""
    lengths = np.diff(rows.offsets)
    sizes = np.column_stack([begins, ends - begins, lengths - ends - tails, np.broadcast_to(tails, len(lengths))])
    is_kept = np.repeat(np.tile([False, True, False, True], len(lengths)), sizes.ravel())
    offsets = np.append(0, np.cumsum(sizes[:, 1] + sizes[:, 3]))
    size = len(is_kept)
    return IdRows(rows.ids[:size][is_kept], offsets, mask=None if rows.mask is None else rows.mask[:size][is_kept])


def trained_counts(rows: IdRows) -> Int64s:
    assert rows.mask is not None
    return np.diff(np.flatnonzero(rows.mask).searchsorted(rows.offsets))


def fitted(columns: list[IdRows], layout: Layout) -> Fitted:
    """`columns` is one column of ids, or a prompt and its two completions."""
    first, *completions = columns
    lengths = np.diff(first.offsets)
    totals = lengths + np.max([np.diff(rows.offsets) for rows in completions], axis=0) if completions else lengths
    limit = layout.max_length
    if limit is None or totals.max(initial=0) <= limit:
        return Fitted(columns, np.zeros(len(totals), bool))
    is_long = totals > limit
    if layout.too_long == "error":
        row = int(is_long.argmax())
        raise RowError(
            row,
            f"it has {totals[row]:,} tokens, and max_length is {limit:,}. "
            'Raise max_length, or pass too_long="truncate" or "skip".',
        )
    if layout.too_long == "skip":
        return Fitted([_without(rows, is_long) for rows in columns], is_long)

    if completions:
        room = np.maximum(limit - lengths, 0)
        cut = [first, *(_first(rows, room) for rows in completions)]
        has_nothing = is_long & (room == 0)
    elif first.mask is not None:
        cut = [_first(first, limit)]
        has_nothing = is_long & (trained_counts(cut[0]) == 0)
    else:  # A document keeps the special tokens at its end.
        tails = is_long * layout.closing_tokens
        cut = [stretches(first, np.zeros_like(lengths), np.minimum(lengths, limit) - tails, tails)]
        has_nothing = np.zeros_like(is_long)
    cut = [_without(rows, has_nothing) for rows in cut]
    return Fitted(cut, has_nothing, int((is_long & ~has_nothing).sum()), int(has_nothing.sum()))


def _first(rows: IdRows, counts: Int64s | int) -> IdRows:
    lengths = np.diff(rows.offsets)
    return stretches(rows, np.zeros_like(lengths), np.minimum(lengths, counts))


def _without(rows: IdRows, left_out: Flags) -> IdRows:
    return _first(rows, np.diff(rows.offsets) * ~left_out)
