"""The steps from which pre-tokenizers are made. Pieces of text are two masks: their `starts`, and `dropped` bytes."""

from typing import NamedTuple

from ..intrinsics import bytes_between, clear_lowest_bit, load64, store64, trailing_zeros
from ..jit import Bytes, Int64s, i64, inline, kernel
from ..utf8 import copy_bytes, read_char
from ..words import Words
from .masks import previous, spread

BEHAVIORS = ("Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous")
_ISOLATED, _REMOVED, _WITH_PREVIOUS, _WITH_NEXT, _CONTIGUOUS = range(5)


class CharClass(NamedTuple):
    members: Bytes  # 1 for each code point in the class
    first_bytes: Int64s  # rows (low, high): the ranges of its members' first bytes


@inline
def first_bytes_in(ranges: Int64s, text: Bytes, at: int) -> int:
    bits = 0
    for k in range(len(ranges)):
        bits |= bytes_between(text, at, ranges[k, 0], ranges[k, 1])
    return bits


@kernel
def mark_class(chars: CharClass, text: Bytes, size: int, edges: Int64s, inside: Int64s) -> None:
    """Make each character of the class a match: mark its two `edges` and the bytes `inside` it."""
    earlier = 0
    for block in range((size + 63) >> 6):
        at = block * 64
        firsts = first_bytes_in(chars.first_bytes, text, at)
        if size - at < 64:
            firsts &= ~(-1 << size - at)
        unchecked = firsts & bytes_between(text, at, 0x80, 0xFF)
        while unchecked:
            bit, unchecked = trailing_zeros(unchecked), clear_lowest_bit(unchecked)
            firsts ^= (1 - i64(chars.members[read_char(text, at + bit)[0]])) << bit
        bits = spread(firsts, earlier, bytes_between(text, at, 0x80, 0xBF))
        edges[block], inside[block] = firsts | previous(bits, earlier) & ~bits, bits
        earlier = bits


@kernel
def split_at_matches(edges: Int64s, inside: Int64s, behavior: int, invert: bool, masks: Int64s) -> None:
    """Cut the pieces at matches, as one of BEHAVIORS says. `masks` holds the rows `starts` and `dropped`."""
    flip = -1 if invert and behavior != _CONTIGUOUS else 0
    earlier = 0
    for block in range(len(edges)):
        cuts, bits = edges[block], inside[block] ^ flip
        after = previous(bits, earlier)
        if behavior == _REMOVED:
            masks[1, block] |= bits
        elif behavior == _WITH_PREVIOUS:
            cuts &= ~bits | after
        elif behavior == _WITH_NEXT:
            cuts &= bits | ~after
        elif behavior == _CONTIGUOUS:
            cuts &= ~(bits & after)
        masks[0, block] |= cuts
        earlier = bits


@kernel
def keep_pieces(masks: Int64s, begins: Int64s, ends: Int64s) -> None:
    """Mark where the pieces that are not dropped begin and end."""
    earlier = 0
    for block in range(len(begins)):
        starts, kept = masks[0, block], ~masks[1, block]
        begins[block], ends[block] = starts & kept, starts & previous(kept, earlier)
        earlier = kept


@kernel
def mark_pieces(words: Words, mark: int, mark_size: int, added: Bytes, out: Bytes, offsets: Int64s) -> None:
    """Copy the words. One that starts with a space gets the bytes of `mark` in its place.

    Any other gets them in front, if `added` is 1 and it does not start with them. `added` becomes the bytes gained.
    """
    at = offsets[0] = 0
    for w in range(len(added)):
        begin = i64(words.begins[w])
        head = load64(words.text, begin)
        space, unmarked = i64(head & 0xFF == 32), i64(head & ~(-1 << 8 * mark_size) != mark)
        size = mark_size * (space | added[w] & unmarked)
        store64(out, at, mark)
        at = copy_bytes(out, at + size, words.text, begin + space, i64(words.ends[w]))
        added[w], offsets[w + 1] = size - space, at
