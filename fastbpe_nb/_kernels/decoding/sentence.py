"""From the ids of one short row to its bytes, in one pass.

For a sentence, the call costs more than the loop. So the ids come in an `array.array`, which is made from a list in
a fraction of the time of a NumPy array. This kernel is also all that a first `decode` has to compile.
"""

from array import array

from ..intrinsics import copy16, prefetch
from ..jit import Bytes, i64, kernel
from ..utf8 import copy_bytes
from .token_bytes import ODD, SLOT, UNKNOWN, TokenTexts, kept_range, text_at

REFUSED = -1


@kernel
def write_sentence(tokens: TokenTexts, ids: "array[int]", out: Bytes) -> tuple[int, int, int]:
    """Return the number of bytes written: REFUSED if an id has no token, or `out` is too small. The ids are unsigned.

    Also return a range of the row that holds each 0 and 1. They may have been False and True, which are no ids.
    """
    first_doubt, doubts_end = len(ids), 0
    for at in range(len(ids)):
        if ids[at] >= len(tokens.skipped):
            return REFUSED, 0, 0
        if ids[at] <= 1:
            first_doubt, doubts_end = min(first_doubt, at), at + 1
        prefetch(tokens.slots, SLOT * ids[at])
    begin, end = kept_range(tokens, ids, 0, len(ids))
    size, strips = 0, tokens.strip_count
    for at in range(begin, end):
        slot = SLOT * i64(ids[at])
        short_size = i64(tokens.slots[slot + SLOT - 1])
        in_middle = begin < at < end - 1 and not strips
        if in_middle and short_size != ODD and size + SLOT <= len(out):
            copy16(out, size, tokens.slots, slot)
            size += short_size
            continue
        low, high, strips = text_at(tokens, ids, at, begin, end, strips)
        if tokens.sizes[ids[at]] == UNKNOWN or size + high - low + SLOT > len(out):
            return REFUSED, 0, 0
        size = copy_bytes(out, size, tokens.pool, low, high)
    return size, first_doubt, doubts_end
