"""Split by a pattern that no scanner can hold: list its matches, and cut at them with NumPy."""

import codecs
from typing import Any

import numpy as np

from .._arrow.buffers import padded
from .._errors import TokenizerError, warn
from .._kernels.jit import Bytes, Int32s, Int64s
from .._kernels.workspace import NEXT, Workspace
from .._spec import BYTE_SPELLINGS, Behavior
from .pattern import Matcher
from .program import MAX_TEXT_BYTES
from .scanner import joins_at_edge


def warn_of_slow(matcher: Matcher) -> None:
    warn(
        f"The pattern {matcher.source[:200]!r} has too many states for one table, and is matched a piece at a time, "
        "which is slower. Long counted repeats are the usual cause."
    )


def _matches_as_spelled(matcher: Matcher, text: Bytes, size: int, begins: Int32s, ends: Int32s) -> Any:
    """Search the text as ByteLevel spells it, a character for each byte."""
    spelled = codecs.charmap_decode(text[:size].data, "strict", BYTE_SPELLINGS)[0].encode()
    if len(spelled) > MAX_TEXT_BYTES:
        raise TokenizerError("Spelling its bytes makes a document larger than 2 GiB. Cut it into several rows.")
    spelled_text = padded(spelled)
    places = np.flatnonzero(spelled_text[: len(spelled) + 1] & 0xC0 != 0x80)  # of each byte, and of the end
    return places.searchsorted(matcher.find(spelled_text, places[begins], places[ends])[:, :2])


def _mask(bits: Any) -> Int64s:
    return np.packbits(bits, bitorder="little").view(np.int64)


def split_at_matches(matcher: Matcher, behavior: Behavior, invert: bool, on_bytes: bool, work: Workspace) -> int:
    """A helper that does a scanner's work. The step before it has listed the pieces as words."""
    size, pieces = int(work.offsets[-1]), (work.begins, work.ends)
    matches = _matches_as_spelled(matcher, work.text, size, *pieces) if on_bytes else matcher.find(work.text, *pieces)
    begins, ends = matches[:, 0], matches[:, 1]
    edges, changes = np.zeros(64 * len(work.starts), bool), np.zeros(64 * len(work.starts), np.int8)
    edges[begins] = edges[ends] = True
    changes[begins[begins < ends]] += 1
    changes[ends[begins < ends]] -= 1
    inside = np.cumsum(changes, dtype=np.int8).view(bool) ^ (invert and behavior != "Contiguous")
    joined = joins_at_edge(behavior, np.roll(inside, 1), inside)
    work.starts = work.starts | _mask(edges & ~joined)
    if behavior == "Removed":
        work.dropped = _mask(inside) | (work.dropped if len(work.dropped) else 0)
    return NEXT
