"""subword-nmt's output: the text itself, with `@@ ` wherever a word is cut."""

import numpy as np
import pyarrow as pa

from .._arrow.buffers import as_text, string_array, text_buffers, valid_rows
from .._kernels.jit import Int32s, Int64s

_BLANKS = np.frombuffer(b" \r\n", np.uint8)
_MARK = np.frombuffer(b"@@ ", np.uint8)


def marked_text(texts: pa.Array, offsets: Int64s, starts: Int32s) -> pa.LargeStringArray:
    """Row r has the tokens offsets[r] : offsets[r + 1], and `starts` are their first bytes in the row.

    "the  lowest" becomes "the low@@ est". Unknown text stays as it is, and a character is never cut.
    """
    texts = as_text(texts)
    data, bounds = text_buffers(texts)
    data = data[: bounds[-1]]
    blank = np.isin(data, _BLANKS)
    may_cut = np.zeros(len(data) + 1, bool)
    may_cut[1:-1] = ~blank[:-1] & ~blank[1:] & (data[1:] & 0xC0 != 0x80)
    may_cut[bounds] = False
    begins = starts + np.repeat(bounds[:-1], np.diff(offsets))
    cuts = np.unique(begins[may_cut[begins]])

    # One space stays between two words of a line. Spaces at its ends all stay.
    spaces = np.flatnonzero(data == ord(" "))
    later = spaces[1:][np.diff(spaces) == 1]
    walls = np.concatenate([[-1], np.flatnonzero(data != ord(" ")), [len(data)]])
    wall = np.searchsorted(walls, later)
    before, after = walls[wall - 1], walls[wall]
    in_word = np.append(~blank, False)
    same_row = np.searchsorted(bounds, before, "right") == np.searchsorted(bounds, after, "right")
    dropped = later[in_word[before] & in_word[after] & same_row]

    places = np.repeat(cuts - np.searchsorted(dropped, cuts), len(_MARK))
    marked = np.insert(np.delete(data, dropped), places, np.tile(_MARK, len(cuts)))
    bounds = bounds + len(_MARK) * np.searchsorted(cuts, bounds) - np.searchsorted(dropped, bounds)
    return string_array(marked, bounds, valid_rows(texts))
