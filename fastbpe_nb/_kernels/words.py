"""What the splitter hands to counting, encoding and sampling."""

from typing import NamedTuple

from .jit import Bytes, Int32s


class Words(NamedTuple):
    """Word w is text[begins[w] : ends[w]], and is never empty. `text` is valid UTF-8, read-only and padded."""

    text: Bytes
    begins: Int32s
    ends: Int32s
