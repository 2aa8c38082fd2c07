"""Replace characters one by one, whatever their neighbours."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._arrow.buffers import padded
from .._kernels.jit import Int64s
from .._kernels.text.char_search import BLANKS, SIZE_BITS, UNSURE, AsciiChanges, change_ascii
from .._kernels.workspace import Workspace
from .char_search import char_search
from .edits import SPLICE
from .program import Step
from .unicode import table

MAX_IMAGE_BYTES = (1 << SIZE_BITS) - 1
_CAPITALS = bytes(range(0x41, 0x5B))
_NONE = np.empty(0, np.int64)


def spans(begins: Any, sizes: Any) -> Int64s:
    """The positions of many ranges, one range after the other."""
    ends = np.cumsum(sizes, dtype=np.int64)
    return np.repeat(begins - ends + sizes, sizes) + np.arange(ends[-1] if len(ends) else 0)


def members(ranges: Any) -> Int64s:
    """The code points in inclusive ranges."""
    return spans(ranges[:, 0], ranges[:, 1] - ranges[:, 0] + 1)


class Images(NamedTuple):
    """keys[k] becomes the next sizes[k] of `codes`, and any other character stays. All are code points."""

    keys: Any
    sizes: Any
    codes: Any

    @classmethod
    def of(cls, images: Mapping[str, str]) -> "Images":
        keys, codes = (np.frombuffer("".join(part).encode("utf-32-le"), np.int32) for part in (images, images.values()))
        return cls(keys, np.array([len(image) for image in images.values()], np.int64), codes)

    @classmethod
    def stored(cls, name: str) -> "Images":
        return cls(np.cumsum(table(f"{name}.steps")), table(f"{name}.sizes").astype(np.int64), table(f"{name}.codes"))

    @classmethod
    def dropping(cls, keys: Any) -> "Images":
        return cls(keys, np.zeros(len(keys), np.int64), np.zeros(0, np.int32))

    @property
    def bounds(self) -> Int64s:
        return np.append(0, np.cumsum(self.sizes))

    def only(self, kept: Any) -> "Images":
        return Images(self.keys[kept], self.sizes[kept], self.codes[np.repeat(kept, self.sizes)])

    def without(self, keys: Any) -> "Images":
        return self.only(~np.isin(self.keys, keys, kind="table"))

    def beside(self, other: "Images") -> "Images":
        """Join maps that have no key in common."""
        return Images(*map(np.concatenate, zip(self, other, strict=True)))

    def then(self, later: "Images") -> "Images":
        """One map that does the work of two."""
        places = np.zeros(np.max(later.keys, initial=0) + 2, np.int32)  # 1 + the number of each key
        places[later.keys] = np.arange(1, len(later.keys) + 1)
        place = places.take(self.codes, mode="clip")
        sizes = np.append(1, later.sizes)[place]
        codes = np.repeat(self.codes, sizes)
        mapped = place[place > 0] - 1
        codes[np.repeat(place > 0, sizes)] = later.codes[spans(later.bounds[mapped], later.sizes[mapped])]
        through = Images(self.keys, np.diff(np.append(0, np.cumsum(sizes))[self.bounds]), codes)
        return through.beside(later.without(self.keys))


def ascii_replacement(*, capitals: bool, blanks: bytes) -> list[Step]:
    """The step, if one is needed, that lowers ASCII capitals and turns these blanks into spaces."""
    packed = int.from_bytes(blanks.ljust(BLANKS, b"\xff"), "little")  # No text holds 0xFF.
    return [Step(change_ascii, AsciiChanges(capitals=capitals, blanks=packed))] if capitals or blanks else []


def char_replacement(
    images: Mapping[str, str] | Images, *, unsure: Int64s = _NONE, fallback: Callable[[Workspace], None] | None = None
) -> list[Step]:
    """The steps that replace characters. A tile with one of the characters `unsure` goes to `fallback` instead."""
    images = images if isinstance(images, Images) else Images.of(images)
    # The pool starts with a spare byte, so that no entry is 0.
    spelled = b"\0" + str(images.codes.astype("<i4").data, "utf-32-le").encode()
    pool = padded(spelled)
    starts = np.flatnonzero(pool & 0xC0 != 0x80)[1:][images.bounds]
    entries = np.zeros(max(np.max(images.keys, initial=0x7F), np.max(unsure, initial=0)) + 1, np.int32)
    entries[images.keys] = starts[:-1] << SIZE_BITS | np.diff(starts)

    def is_plain(byte: int, image: int) -> bool:
        """Whether a last pass over the new text can make this change."""
        size, source = entries[byte] & MAX_IMAGE_BYTES, entries[byte] >> SIZE_BITS
        return size == 1 and spelled[source] == image and byte not in spelled

    capitals = all(is_plain(byte, byte + 32) for byte in _CAPITALS)
    blanks = bytes(byte for byte in b"\t\n\r" if is_plain(byte, ord(" ")))
    entries[[*blanks, *_CAPITALS * capitals]] = 0
    entries[unsure] = UNSURE

    def take_over(work: Workspace) -> int:
        assert fallback
        fallback(work)
        return len(steps)

    steps = [char_search(entries, 1, pool, take_over), SPLICE, *ascii_replacement(capitals=capitals, blanks=blanks)]
    return steps
