"""Masks over text: bit i & 63 of mask[i >> 6] speaks of byte i. A block is 64 bytes, and one int64 of a mask."""

from ..intrinsics import clear_lowest_bit, count_bits, leading_zeros, shift_right, trailing_zeros
from ..jit import Int32s, Int64s, inline, kernel


@inline
def previous(bits: int, earlier: int) -> int:
    """Give each byte the bit of the byte before it. `earlier` is the same mask's block before this one."""
    return bits << 1 | shift_right(earlier, 63)


@inline
def spread(bits: int, earlier: int, continuing: int) -> int:
    """Extend the bits of characters' first bytes over their other bytes. `earlier` has been spread already."""
    for _ in range(3):
        bits |= previous(bits, earlier) & continuing
    return bits


@inline
def set_bit(mask: Int64s, at: int) -> None:
    mask[at >> 6] |= 1 << (at & 63)


@inline
def fill_bits(mask: Int64s, begin: int, end: int, fill: int) -> None:
    """Set (`fill` is -1) or clear (0) the bits of a range."""
    while begin < end:
        stop = min(end, (begin | 63) + 1)
        bits = shift_right(-1, 64 - (stop - begin)) << (begin & 63)
        mask[begin >> 6] = mask[begin >> 6] & ~bits | fill & bits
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
def last_bit(mask: Int64s, at: int) -> int:
    """The last set bit at or before a position. There must be one."""
    block = at >> 6
    bits = mask[block] & shift_right(-1, 63 - (at & 63))
    while bits == 0:
        block -= 1
        bits = mask[block]
    return block * 64 + 63 - leading_zeros(bits)


@kernel
def mark_ranges(begins: Int32s, ends: Int32s, edges: Int64s, inside: Int64s) -> None:
    """Mark both ends of each range in `edges`, and its bytes in `inside` unless that is empty."""
    for k in range(len(begins)):
        set_bit(edges, begins[k])
        set_bit(edges, ends[k])
        if len(inside):
            fill_bits(inside, begins[k], ends[k], -1)


LIST_MARGIN = 20


@kernel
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
