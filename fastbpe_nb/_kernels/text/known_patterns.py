"""Split by the built-in patterns 64 bytes at a time, with bit operations in place of a regex engine.

The rules here are right for the common cases and name the rest as doubts: contractions, long numbers, rare
characters. The automaton then redoes each doubt, from the anchor before it to the anchor after it. An anchor
is a place where every pattern starts a word, whatever came earlier.
"""

from typing import NamedTuple

from ..intrinsics import bytes_between, clear_lowest_bit, copy16, load64, select, shift_right, trailing_zeros
from ..jit import Bytes, Int32s, Int64s, inline, kernel
from .masks import fill_bits, last_bit, next_bit, previous, spread

LETTER, DIGIT, SYMBOL, DOUBT = ord("a"), ord("0"), ord("!"), 0xFF


class PatternRules(NamedTuple):
    stand_ins: Bytes  # for each code point below 0x10000: LETTER, DIGIT, SYMBOL or DOUBT
    gpt2: bool  # only a space leads a word, and line ends are whitespace like any other
    contractions: bool
    digits: int  # the most in a word, or 0 for any number
    cased: bool  # a capital after a small letter starts a word, and slashes go with line ends


@kernel
def fold_text(stand_ins: Bytes, text: Bytes, size: int, folded: Bytes) -> None:
    """Copy the text, and overwrite each character outside ASCII with an ASCII one that splits alike."""
    for k in range(0, 64, 16):
        copy16(folded, k, text, k)
    for block in range(0, size + 1, 64):
        for k in range(64, 128, 16):
            copy16(folded, block + k, text, block + k)
        leads = bytes_between(text, block, 0xC0, 0xEF)
        while leads:
            at, leads = block + trailing_zeros(leads), clear_lowest_bit(leads)
            bytes_ = load64(text, at)
            code = (bytes_ & 0x1F) << 6 | bytes_ >> 8 & 0x3F
            wide = bytes_ >> 5 & 1
            stand_in = stand_ins[select(wide, code << 6 & 0xFFFF | bytes_ >> 16 & 0x3F, code)]
            folded[at], folded[at + 1], folded[at + 1 + wide] = stand_in, stand_in, stand_in


@inline
def _whitespace(folded: Bytes, at: int) -> int:
    return bytes_between(folded, at, 9, 13) | bytes_between(folded, at, 32, 32)


@kernel
def mark_words(
    rules: PatternRules, text: Bytes, folded: Bytes, starts: Int64s, anchors: Int64s, doubts: Int64s
) -> None:
    """Add the words' starts to `starts`, which holds the bounds that no word crosses."""
    # Each `old_` is its mask in the block before, and `after_x` marks the bytes that follow an x inside a piece.
    old_letter = old_lower = old_digit = old_symbol = old_space = old_white = old_blank = 0
    old_apostrophe = old_leading = old_wide = old_second = old_third = 0
    for block in range(len(starts) - 1):
        at, bounds = block * 64, starts[block]
        inner = ~bounds
        lower, upper = bytes_between(folded, at, 97, 122), bytes_between(folded, at, 65, 90)
        letter, digit = lower | upper, bytes_between(folded, at, 48, 57)
        space, white = bytes_between(folded, at, 32, 32), _whitespace(folded, at)
        apostrophe, unsure = bytes_between(folded, at, 39, 39), bytes_between(folded, at, 0x80, 0xFF)
        symbol = ~(letter | digit | white | unsure)

        after_letter, after_digit = previous(letter, old_letter) & inner, previous(digit, old_digit) & inner
        after_symbol, after_space = previous(symbol, old_symbol) & inner, previous(space, old_space) & inner
        before_visible = ~_whitespace(folded, at + 1) & ~(shift_right(bounds, 1) | starts[block + 1] << 63)
        symbol_starts = symbol & ~after_symbol & ~after_space
        doubt = unsure
        if rules.contractions:
            doubt |= letter & previous(apostrophe, old_apostrophe) & inner

        if rules.gpt2:
            found = symbol_starts | (letter & ~after_letter | digit & ~after_digit) & ~after_space
            found |= white & (~previous(white, old_white) | before_visible)
        else:
            continuing = bytes_between(text, at, 0x80, 0xBF)
            newline = bytes_between(folded, at, 10, 10) | bytes_between(folded, at, 13, 13)
            blank = white & ~newline
            after_blank = previous(blank, old_blank) & inner
            leading = spread(symbol_starts, old_leading, continuing)  # A lone symbol leads the letters after it.
            found = symbol_starts | letter & ~(after_letter | after_blank | previous(leading, old_leading))
            found |= newline & (after_letter | after_digit) | blank & (~after_blank | before_visible)
            doubt |= newline & after_blank
            if rules.digits == 1:
                found |= digit & ~continuing
            else:
                second = digit & after_digit
                third = second & previous(second, old_second)
                found |= digit & ~after_digit
                doubt |= third & previous(third, old_third)
                old_second, old_third = second, third
            if rules.cased:
                wide = bytes_between(text, at, 0x80, 0xFF)
                found |= upper & previous(lower, old_lower)
                doubt |= upper & previous(wide, old_wide) & after_letter
                doubt |= bytes_between(folded, at, 47, 47) & previous(newline, old_white & ~old_blank)
                old_wide = wide
            old_blank, old_leading = blank, leading

        starts[block], doubts[block] = bounds | found, doubt
        anchors[block] = bounds | after_letter & ~(letter | apostrophe | unsure) | space & (after_digit | after_symbol)
        old_letter, old_lower, old_digit, old_symbol = letter, lower, digit, symbol
        old_space, old_white, old_apostrophe = space, white, apostrophe


@kernel
def list_doubts(size: int, starts: Int64s, anchors: Int64s, doubts: Int64s, ranges: Int32s) -> int:
    """Write the ranges to redo, forget the starts inside them, and return their number. `size` is an anchor."""
    fill_bits(doubts, size, size + 1, -1)
    count, at = 0, next_bit(doubts, 0)
    while at < size:
        begin, end = last_bit(anchors, at), next_bit(anchors, at + 1)
        fill_bits(starts, begin + 1, end, 0)
        ranges[0, count], ranges[1, count] = begin, end
        count, at = count + 1, next_bit(doubts, end)
    return count
