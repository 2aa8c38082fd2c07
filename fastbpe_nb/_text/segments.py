"""The batch of text that flows through normalizing and splitting."""

from typing import NamedTuple

import numpy as np

from .._kernels.jit import Bytes, Int32s, Int64s


class Segments(NamedTuple):
    """Segment s is text[offsets[s] : offsets[s + 1]]: a document, or its part between two added tokens.

    `text` is valid UTF-8, read-only and padded; `offsets` is writable and starts at 0. No step looks across a bound.
    """

    text: Bytes
    offsets: Int64s
    # Kept only for `Tokenizer.offsets`: byte i came from the original bytes origins[i, 0] up to origins[i, 1].
    origins: Int32s | None = None

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    def traced(self) -> "Segments":
        """Start keeping origins: each byte comes from the whole of its own character."""
        starts = np.flatnonzero(self.text[: self.size] & 0xC0 != 0x80).astype(np.int32)
        spans = np.column_stack([starts, np.append(starts[1:], np.int32(self.size))[: len(starts)]])
        return self._replace(origins=np.repeat(spans, spans[:, 1] - spans[:, 0], axis=0))
