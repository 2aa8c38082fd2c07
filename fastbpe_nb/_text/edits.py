"""Make the edits that a normalizing step has listed."""

from collections.abc import Callable

import numpy as np

from .._errors import TokenizerError
from .._kernels.jit import Bytes, Int32s
from .._kernels.text import edits as kernels
from .._kernels.text.edits import FIRST, FULL
from .._kernels.utf8 import PADDING
from .segments import Segments

Step = Callable[[Segments], Segments]

MAX_TEXT_BYTES = (1 << 31) - 4 * PADDING  # Positions are int32.
MAX_EXPANSION, FREE_BYTES = 64, 1 << 22  # NFKC can make text 11 times as long.
GROWTH = 4


def check_expansion(before: int, after: int) -> None:
    """Replacements that feed each other would fill the memory from one short text."""
    if after > FREE_BYTES + MAX_EXPANSION * before:
        raise TokenizerError(
            f"The tokenizer's replacements make text more than {MAX_EXPANSION} times as long, which is the limit. "
            "Check the steps in its file."
        )


def more_room(size: int) -> int:
    """The next size to try for a text that did not fit."""
    if size >= MAX_TEXT_BYTES:
        raise TokenizerError("Normalizing makes a document larger than the limit of 2 GiB. Cut it into several rows.")
    return min(size * GROWTH + PADDING, MAX_TEXT_BYTES)


def as_text(out: Bytes, size: int) -> Bytes:
    text = out[: size + PADDING]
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
