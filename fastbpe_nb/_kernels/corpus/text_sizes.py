"""Count characters and words, 64 bytes at a time. Bit i of a mask speaks of the character that starts at byte i."""

from ..intrinsics import bytes_between, count_bits, shift_right
from ..jit import Bytes, Int64Matrix, Int64s, i64, inline, kernel
from ..text.masks import bits_before


@inline
def _is(text: Bytes, at: int, byte: int) -> int:
    return bytes_between(text, at, byte, byte)


@inline
def _wide_spaces(text: Bytes, at: int) -> tuple[int, int]:
    """The whitespace of `str.split` that takes two bytes, and that which takes three."""
    two = _is(text, at, 0xC2) & (_is(text, at + 1, 0x85) | _is(text, at + 1, 0xA0))
    second_80, third_80 = _is(text, at + 1, 0x80), _is(text, at + 2, 0x80)
    in_2000 = (
        bytes_between(text, at + 2, 0x80, 0x8A) | bytes_between(text, at + 2, 0xA8, 0xA9) | _is(text, at + 2, 0xAF)
    )
    three = _is(text, at, 0xE2) & (second_80 & in_2000 | _is(text, at + 1, 0x81) & _is(text, at + 2, 0x9F))
    three |= third_80 & (_is(text, at, 0xE1) & _is(text, at + 1, 0x9A) | _is(text, at, 0xE3) & second_80)
    return two, three


@inline
def _unspaced(text: Bytes, at: int) -> tuple[int, int]:
    """The characters of scripts without spaces that take three bytes, and those that take four."""
    three = bytes_between(text, at, 0xE3, 0xE9)  # U+3000 to U+9FFF: kana and Han
    three |= _is(text, at, 0xE0) & bytes_between(text, at + 1, 0xB8, 0xBF)  # U+0E00 to U+0FFF: Thai, Lao, Tibetan
    myanmar, khmer = bytes_between(text, at + 1, 0x80, 0x81), bytes_between(text, at + 1, 0x9E, 0x9F)
    three |= _is(text, at, 0xE1) & (myanmar | khmer)  # U+1000 to U+107F, U+1780 to U+17FF
    return three, _is(text, at, 0xF0) & bytes_between(text, at + 1, 0xA0, 0xBF)  # U+20000 to U+3FFFF: rare Han


@kernel
def add_text_sizes(text: Bytes, offsets: Int64s, groups: Int64s, sizes: Int64Matrix) -> None:
    """Add each row's bytes, characters and words to sizes[group, 0], sizes[group, 1] and sizes[group, 2].

    A word is what stands between whitespace, or one character of a script without spaces: "to 東京 now" has four.
    """
    for row in range(len(groups)):
        at, end = offsets[row], offsets[row + 1]
        characters, words, carried = end - at, 0, 1
        while at < end:
            inside = bits_before(end, at)
            space = bytes_between(text, at, 0x09, 0x0D) | bytes_between(text, at, 0x1C, 0x20)
            # `starts` holds the characters that begin a word unless they are whitespace.
            starts, carried = carried | space << 1, shift_right(space, 63)
            if bytes_between(text, at, 0x80, 0xFF) & inside:
                characters -= count_bits(bytes_between(text, at, 0x80, 0xBF) & inside)
                space2, space3 = _wide_spaces(text, at)
                alone3, alone4 = _unspaced(text, at)
                starts |= alone3 | alone4 | space2 << 2 | (space3 | alone3) << 3 | alone4 << 4
                carried |= shift_right(space2, 62) | shift_right(space3 | alone3, 61) | shift_right(alone4, 60)
                space |= space2 | space3
            words += count_bits(starts & ~space & inside)
            at += 64
        group = i64(groups[row])
        sizes[group, 0] += end - offsets[row]
        sizes[group, 1] += characters
        sizes[group, 2] += words
