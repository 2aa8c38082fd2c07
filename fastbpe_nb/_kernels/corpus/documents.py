"""What `evaluate` asks of whole documents: whether they came back unchanged, and which half of the corpus has them."""

from ..intrinsics import folded_product, load64
from ..jit import Bytes, Int64s, i64, kernel

_FACTOR = 0x2545F4914F6CDD1D


@kernel
def count_changed(
    text: Bytes, offsets: Int64s, decoded: Bytes, decoded_offsets: Int64s, groups: Int64s, changed: Int64s
) -> None:
    """Add 1 to changed[groups[r]] for each row r that differs between the two texts."""
    for row in range(len(groups)):
        size = offsets[row + 1] - offsets[row]
        difference = size ^ (decoded_offsets[row + 1] - decoded_offsets[row])
        if difference == 0:
            before, after = text[offsets[row] :], decoded[decoded_offsets[row] :]
            for at in range(size):
                difference |= i64(before[at] ^ after[at])
        changed[groups[row]] += i64(difference != 0)


@kernel
def choose_halves(text: Bytes, offsets: Int64s, halves: Int64s) -> None:
    """Give each row 0 or 1 by a hash of its text, so that equal documents are in one half."""
    for row in range(len(halves)):
        at, end = offsets[row], offsets[row + 1]
        state = end - at + 1
        while at + 8 <= end:
            state = folded_product(state ^ load64(text, at), _FACTOR)
            at += 8
        for last in range(at, end):
            state = folded_product(state ^ i64(text[last]), _FACTOR)
        halves[row] = (state >> 32) & 1
