"""Cut texts, or pairs of texts, to a model's length, and put what overflows into further windows.

With room for 4 tokens and a stride of 1, the tokens `a b c d e f g h` give `a b c d`, `d e f g` and `g h`.
The rules and the order of windows are those of tokenizers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import RowError, TokenizerError
from .._kernels.jit import Int64s
from .._types import Side, TruncationStrategy

MAX_WINDOW_TOKENS = 1 << 30
"""Overlaps and the windows of pairs multiply the tokens. A call may not add more than these to those of its texts."""

Validity = NDArray[np.bool_] | None
"""Which rows are not null, or None if all."""


class Cutting(NamedTuple):
    max_length: int  # the template's tokens included
    strategy: TruncationStrategy = "longest_first"
    side: Side = "right"  # from which tokens are removed
    overflow: bool = False  # whether those go into further windows
    stride: int = 0  # the tokens that a window shares with the one before


class Windows(NamedTuple):
    """Window w belongs to row rows[w]. Of text t it holds lengths[t][w] tokens, from the flat place begins[t][w]."""

    rows: Int64s
    begins: list[Int64s]
    lengths: list[Int64s]
    numbers: list[Int64s]  # which window of each text it holds, from 0


def cut_windows(offsets: list[Int64s], cutting: Cutting | None, template_tokens: int, valid: Validity) -> Windows:
    """`offsets` bounds the rows of the first text and, for pairs, those of the second. A null row is empty."""
    lengths = [each[1:] - each[:-1] for each in offsets]
    if valid is not None:
        lengths = [length * valid for length in lengths]
    rows = np.arange(len(lengths[0]))
    first_windows = [np.zeros(len(rows), np.int64)] * len(lengths)
    if cutting is None:
        return Windows(rows, [each[:-1] for each in offsets], lengths, first_windows)
    room = cutting.max_length - template_tokens
    if room < 0:
        raise TokenizerError(f"max_length must be at least {template_tokens}, to hold the special tokens.")
    kept = _kept_lengths(lengths, room, cutting.strategy)
    if cutting.overflow:
        counts = [_window_counts(length, size, cutting.stride) for length, size in zip(lengths, kept, strict=True)]
        _require_few_enough(counts, lengths, cutting.max_length)
        rows, numbers = _window_numbers(counts)
    else:
        numbers = first_windows
    windows = Windows(rows, [], [], numbers)
    for text_offsets, length, size, number in zip(offsets, lengths, kept, numbers, strict=True):
        passed = number * (size[rows] - cutting.stride)  # counted from the side that is kept
        remaining = length[rows] - passed
        taken = np.minimum(size[rows], remaining)
        first = passed if cutting.side == "right" else remaining - taken
        windows.begins.append(text_offsets[rows] + first)
        windows.lengths.append(taken)
    return windows


def _kept_lengths(lengths: list[Int64s], room: int, strategy: TruncationStrategy) -> list[Int64s]:
    """How many tokens of each text fit into a window."""
    if len(lengths) == 1:
        if strategy == "only_second":
            _refuse(lengths[0] > room, "it is too long, and truncation='only_second' has no second text to cut.")
        return [np.minimum(lengths[0], room)]
    first, second = lengths
    if strategy == "longest_first" or room == 0:
        # If both must be cut, the longer keeps the odd token, or the second of equals.
        first_half = room // 2 + room % 2 * (first > second)
        first = np.minimum(first, np.maximum(first_half, room - second))
        return [first, np.minimum(second, room - first)]
    cut, whole = (first, second) if strategy == "only_first" else (second, first)
    _refuse(
        (cut + whole > room) & (whole >= room),
        f"the text that truncation={strategy!r} keeps whole leaves no room for the other. "
        "Raise max_length, or use 'longest_first'.",
    )
    cut = np.minimum(cut, room - whole)
    return [cut, whole] if strategy == "only_first" else [whole, cut]


def _window_counts(lengths: Int64s, kept: Int64s, stride: int) -> Int64s:
    overflowing, steps = lengths - kept, kept - stride
    _refuse(
        (overflowing > 0) & (steps <= 0),
        f"a window holds no more of its text than the stride of {stride} tokens, so windows would not advance. "
        "Lower stride, or raise max_length.",
    )
    steps = np.maximum(steps, 1)
    return 1 + (overflowing + steps - 1) // steps


def _require_few_enough(counts: list[Int64s], lengths: list[Int64s], max_length: int) -> None:
    further_windows = np.prod(counts, axis=0, dtype=np.float64) - 1
    if further_windows.sum() * max_length > MAX_WINDOW_TOKENS + sum(each.sum() for each in lengths):
        raise RowError(
            int(further_windows.argmax()),
            f"its {further_windows.max() + 1:,.0f} windows put the call over the limit of {MAX_WINDOW_TOKENS:,} "
            "repeated tokens. Lower stride, cut only one text of a pair, or give fewer texts at a time.",
        )


def _window_numbers(counts: list[Int64s]) -> tuple[Int64s, list[Int64s]]:
    """Return each window's row, and which window of each text it holds.

    A pair has every combination. With 2 and 3 windows, tokenizers lists them as 00, then 10 11 12, and last 01 02.
    """
    totals = np.prod(counts, axis=0)
    rows = np.repeat(np.arange(len(totals)), totals)
    places = np.arange(len(rows)) - (np.cumsum(totals) - totals)[rows]
    if len(counts) == 1:
        return rows, [places]
    second_counts, others = counts[1][rows], totals[rows] - 1
    # In plain order the combinations after the first would be 01 02 10 11 12: ours are those, rotated.
    rotated = 1 + (places - 1 + second_counts - 1) % np.maximum(others, 1)
    plain = np.where(places == 0, 0, rotated)
    return rows, [plain // second_counts, plain % second_counts]


def _refuse(is_bad: NDArray[np.bool_], problem: str) -> None:
    if is_bad.any():
        raise RowError(int(is_bad.argmax()), problem)
