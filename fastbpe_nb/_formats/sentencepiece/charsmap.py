"""SentencePiece's character map: a trie from text to its replacement.

The bytes are: the trie's size (uint32), the trie, and the replacements, each ended by a zero byte.
The trie is a double array of uint32 units. Byte b leads from the node at `base` to unit `base ^ b`, if that unit's
label is b. The unit's offset, XORed with its own place, is the next base. If its leaf bit is set, a key ends there,
and the unit at the next base holds the place of the replacement.
"""

import numpy as np
from numpy.typing import NDArray

from ..._errors import TokenizerError
from ..._kernels.text.sentencepiece_charsmap import HAS_LEAF, IS_VALUE, LONG_OFFSET
from ..._text.char_replacement import spans

MAX_KEY_BYTES = 256
MAX_CHARSMAP_BYTES = 1 << 23
_MAX_STEPS = 1 << 23  # of the walk that checks a map: four for each unit of the largest

BLOCK = 256  # XOR with a byte stays inside a block of units


def _broken(reason: str) -> TokenizerError:
    return TokenizerError(f"the character map is broken: {reason}. Download or save the file again.")


def check_charsmap(charsmap: bytes) -> None:
    """After this, no walk over valid UTF-8 leaves the arrays, runs on without end or writes invalid UTF-8."""
    if len(charsmap) > MAX_CHARSMAP_BYTES:
        raise TokenizerError(f"the character map is larger than the limit of {MAX_CHARSMAP_BYTES >> 20} MiB.")
    size = int.from_bytes(charsmap[:4], "little")
    replacements = charsmap[4 + size :]
    if size == 0 or size % (4 * BLOCK) or not replacements.endswith(b"\0"):
        raise _broken("its parts do not have the sizes that it states")
    try:
        replacements.decode()
    except UnicodeDecodeError:
        raise _broken("a replacement is not UTF-8") from None
    units = np.frombuffer(charsmap, "<u4", size // 4, offset=4).astype(np.int64)
    starts = units[_leaves(units)] & (IS_VALUE - 1)
    continues_character = np.frombuffer(replacements, np.uint8) & 0xC0 == 0x80
    if (starts >= len(replacements)).any() or continues_character[starts].any():
        raise _broken("a key points at no replacement")


def _leaves(units: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Walk the trie a level at a time, and mark the units that hold the values of its keys."""
    places = np.arange(len(units))
    offset_shifts = (units & LONG_OFFSET) >> 6  # 8 where the offset is long, else 0
    offsets = (units >> 10) << offset_shifts
    targets = places ^ offsets
    edges = places[units < IS_VALUE]
    labels = units[edges] & 0xFF
    # Valid text continues a character exactly when bytes are owed, so each base has two groups of edges.
    groups = 2 * (edges ^ labels) + (labels & 0xC0 == 0x80)
    edges, sizes = edges[np.argsort(groups, kind="stable")], np.bincount(groups, minlength=2 * len(units))
    firsts = np.cumsum(sizes) - sizes
    leaves, steps = np.zeros(len(units), bool), 0
    bases, owed = targets[:1], np.zeros(1, np.int64)  # owed: the bytes that the current character still lacks
    for _ in range(MAX_KEY_BYTES + 1):
        if bases.max() >= len(units):
            raise _broken("its trie points outside itself")
        onward = 2 * bases + (owed > 0)
        if (steps := steps + sizes[onward].sum()) > _MAX_STEPS:
            break
        taken, owed = edges[spans(firsts[onward], sizes[onward])], np.repeat(owed, sizes[onward])
        if not len(taken):
            return leaves
        announced = np.searchsorted([0xC0, 0xE0, 0xF0], units[taken] & 0xFF, side="right")
        owed, bases = np.where(owed > 0, owed - 1, announced), targets[taken]
        ends_key = units[taken] & HAS_LEAF > 0
        if owed[ends_key].any():
            raise _broken("a key ends inside a character")
        leaves[bases[ends_key & (bases < len(units))]] = True
        states = np.sort(4 * bases + owed)
        bases, owed = np.divmod(states[np.diff(states, prepend=-1) > 0], 4)
    raise _broken(f"its trie has a loop, too many paths, or a key of more than {MAX_KEY_BYTES} bytes")
