"""Masks over text: bit i & 63 of mask[i >> 6] speaks of byte i. A block is 64 bytes, and one int64 of a mask."""

from ..intrinsics import clear_lowest_bit, count_bits, shift_right, trailing_zeros
from ..jit import Int32s, Int64s, inline

LIST_MARGIN = 20


@inline
def mask_length(size: int) -> int:
    """The end of the text has a bit too."""
    return (size >> 6) + 1


@inline
def bits_before(end: int, at: int) -> int:
    """Of the 64 places from `at` on, those before the end. There must be one."""
    return shift_right(-1, max(at + 64 - end, 0))


@inline
def clear(mask: Int64s) -> None:
    for block in range(len(mask)):
        mask[block] = 0


@inline
def previous(bits: int, earlier: int) -> int:
    """Give each byte the bit of the byte before it. `earlier` is the same mask's block before this one."""
    return bits << 1 | shift_right(earlier, 63)


@inline
def bit_at(mask: Int64s, at: int) -> int:
    return mask[at >> 6] >> (at & 63) & 1


@inline
def set_bit(mask: Int64s, at: int) -> None:
    mask[at >> 6] |= 1 << (at & 63)


@inline
def fill_bits(mask: Int64s, begin: int, end: int) -> None:
    while begin < end:
        stop = min(end, (begin | 63) + 1)
        mask[begin >> 6] |= shift_right(-1, 64 - (stop - begin)) << (begin & 63)
        begin = stop


@inline
def next_bit(mask: Int64s, at: int) -> int:
    """The first set bit at or after a position. There must be one."""
    block = at >> 6
    bits = mask[block] & -1 << (at & 63)
    while bits == 0:
        block += 1
        bits = mask[block]
    return block * 64 + trailing_zeros(bits)


@inline
def count_set(mask: Int64s) -> int:
    count = 0
    for block in range(len(mask)):
        count += count_bits(mask[block])
    return count


@inline
def list_bits(mask: Int64s, positions: Int32s) -> int:
    """Write the positions of the set bits and return their number. Up to LIST_MARGIN more entries are overwritten."""
    count = 0
    for block in range(len(mask)):
        bits, at = mask[block], count
        count += count_bits(bits)
        # Writing too many is cheaper than a loop whose length the processor must guess.
        for _ in range(16):
            positions[at] = block * 64 + trailing_zeros(bits)
            bits, at = clear_lowest_bit(bits), at + 1
        while bits:
            for _ in range(4):
                positions[at] = block * 64 + trailing_zeros(bits)
                bits, at = clear_lowest_bit(bits), at + 1
    return count
