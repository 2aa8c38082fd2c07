"""Text that is being split: segments, and masks that cut them into pieces."""

import numpy as np

from .._errors import TokenizerError
from .._kernels.jit import Bytes, Int32s, Int64s, read_only
from .._kernels.text.masks import LIST_MARGIN, list_bits, mark_ranges
from .._kernels.text.splitting import BEHAVIORS, CharClass, keep_pieces, mark_class, mark_pieces, split_at_matches
from .._kernels.utf8 import PADDING
from .._kernels.words import Words
from .._spec import Behavior
from .edits import MAX_TEXT_BYTES
from .pattern import Matcher
from .segments import Segments

_FEW_BLOCKS = 256  # Counting their bits takes longer than it saves.


def count_set(mask: Int64s) -> int:
    return int(np.bitwise_count(mask.view(np.uint64)).sum())  # Of a signed number NumPy counts the absolute value.


def _positions(mask: Int64s) -> Int32s:
    most = count_set(mask) if len(mask) > _FEW_BLOCKS else 64 * len(mask)
    positions = np.empty(most + LIST_MARGIN, np.int32)
    return positions[: list_bits(mask, positions)]


class SplitText:
    """A piece runs from a bit of `starts` to the next, and is dropped whole or not at all. The end has a bit too."""

    def __init__(self, segments: Segments, bounds: Int64s) -> None:
        self.segments, self._bounds = segments, bounds.astype(np.int32)
        self._made: Int64s | None = None
        self._any_dropped = False

    @property
    def _masks(self) -> Int64s:
        """The rows `starts` and `dropped`."""
        if self._made is None:
            self._made = np.zeros((2, (self.segments.size >> 6) + 2), np.int64)
            mark_ranges(self._bounds, self._bounds, self._made[0], self._made[0, :0])
        return self._made

    @property
    def starts(self) -> Int64s:
        return self._masks[0]

    def drop(self, begins: Int32s, ends: Int32s) -> None:
        mark_ranges(begins, ends, *self._masks)
        self._any_dropped = True

    def split_at_class(self, chars: CharClass, behavior: Behavior, invert: bool = False) -> None:
        edges, inside = np.zeros(self._masks.shape, np.int64)
        mark_class(chars, self.segments.text, self.segments.size, edges, inside)
        self._split(edges, inside, behavior, invert)

    def split_at_pattern(self, matcher: Matcher, behavior: Behavior, invert: bool) -> None:
        edges, inside = np.zeros(self._masks.shape, np.int64)
        mark_ranges(*matcher.find(*self.words()), edges, inside[:0] if behavior == "Isolated" else inside)
        self._split(edges, inside, behavior, invert)

    def _split(self, edges: Int64s, inside: Int64s, behavior: Behavior, invert: bool) -> None:
        split_at_matches(edges, inside, BEHAVIORS.index(behavior), invert, self._masks)
        self._any_dropped |= behavior == "Removed"

    def words(self) -> Words:
        if self._made is None and (self._bounds[:-1] < self._bounds[1:]).all():
            return Words(self.segments.text, self._bounds[:-1], self._bounds[1:])
        block, bit = divmod(self.segments.size, 64)
        self.starts[block] &= ~(-2 << bit) if bit < 63 else -1
        if not self._any_dropped:
            bounds = _positions(self.starts)
            return Words(self.segments.text, bounds[:-1], bounds[1:])
        self._masks[1, block] |= -1 << bit
        begins, ends = np.empty_like(self._masks)
        keep_pieces(self._masks, begins, ends)
        return Words(self.segments.text, _positions(begins), _positions(ends))


def with_marks(segments: Segments, words: Words, mark: bytes, wanted: Bytes) -> Segments:
    """Make each word a segment. `mark` replaces a leading space, or else is put in front where `wanted` is 1."""
    room = segments.size + len(mark) * len(wanted)
    text, offsets = np.empty(room + PADDING, np.uint8), np.empty(len(wanted) + 1, np.int64)
    mark_pieces(words, int.from_bytes(mark, "little"), len(mark), added := wanted.copy(), text, offsets)
    if offsets[-1] > MAX_TEXT_BYTES:
        raise TokenizerError(
            "Marking spaces makes a document larger than the limit of 2 GiB. Cut it into several rows."
        )
    origins = segments.origins
    if origins is not None:
        lengths = np.diff(offsets)
        into_word = np.arange(offsets[-1]) - np.repeat(offsets[:-1] + added, lengths)
        origins = origins[np.repeat(words.begins, lengths) + np.maximum(into_word, 0)]
    return Segments(read_only(text[: offsets[-1] + PADDING]), offsets, origins)
