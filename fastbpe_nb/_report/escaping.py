"""Keep users' text from acting on whatever shows it."""

import re

# Controls, line separators and changes of direction; surrogates and the two code points that XML forbids.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str, *, keep: str = "") -> str:
    r"""Spell out control characters, but for those in `keep`: ESC becomes `\x1b`."""
    return UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def inert_cell(text: str) -> str:
    """A spreadsheet takes a cell for a formula if it starts with one of these, unless an apostrophe comes first."""
    text = visible(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@", "＝", "＋", "－", "＠")) else text
