"""Rows of text, as Python hands them to a program and gets them back."""

from typing import NamedTuple

from .._kernels.jit import Bytes, Int32s, Int64s


class Segments(NamedTuple):
    """Segment s is text[offsets[s] : offsets[s + 1]]: a document, or its part between two added tokens.

    `text` is valid UTF-8, read-only and padded; `offsets` is writable and starts at 0. No step looks across a bound.
    """

    text: Bytes
    offsets: Int64s
    # Only from a program that traces: byte i came from the original bytes origins[i, 0] up to origins[i, 1].
    origins: Int32s | None = None

    @property
    def size(self) -> int:
        return int(self.offsets[-1])
