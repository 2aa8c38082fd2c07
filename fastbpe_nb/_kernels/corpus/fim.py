"""Choose the documents to rearrange for fill in the middle, and where to cut them."""

from ..jit import Bytes, Int64s, i64, inline, kernel
from ..models.draws import draw, split_mix


@inline
def _starts_character(byte: int) -> bool:
    return (byte & 0xC0) != 0x80


@inline
def _after_characters(text: Bytes, at: int, end: int, characters: int) -> int:
    while at < end:
        characters -= _starts_character(i64(text[at]))
        if characters < 0:
            break
        at += 1
    return at


@kernel
def cut_in_three(
    text: Bytes, offsets: Int64s, seed: int, first_row: int, rate: float, bounds: Int64s, orders: Int64s
) -> None:
    """Cut row r into a prefix, a middle and a suffix, at bounds[3 * r : 3 * r + 4].

    With the chance `rate`, the cuts fall at two uniform places between characters, and orders[r] is 1 or 2 alike.
    Any other row, and an empty one, is all prefix and has the order 0. A row's draws depend on its number alone.
    """
    for row in range(len(orders)):
        begin, end = offsets[row], offsets[row + 1]
        key = split_mix(seed, first_row + row + 1)
        middle = suffix = end
        orders[row] = 0
        if begin < end and draw(key, 1) < rate:
            characters = 0
            for at in range(begin, end):
                characters += _starts_character(i64(text[at]))
            one, other = i64(draw(key, 2) * (characters + 1)), i64(draw(key, 3) * (characters + 1))
            middle = _after_characters(text, begin, end, min(one, other))
            suffix = _after_characters(text, middle, end, abs(one - other))
            orders[row] = 1 + (draw(key, 4) < 0.5)
        bounds[3 * row], bounds[3 * row + 1], bounds[3 * row + 2] = begin, middle, suffix
    bounds[3 * len(orders)] = offsets[len(orders)]
