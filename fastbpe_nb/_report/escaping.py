"""Keep users' text from acting on whatever shows it."""

import re

# Controls, line separators and changes of direction; surrogates and the two code points that XML forbids.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    r"""Spell out control characters: ESC becomes `\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def inert_cell(text: str) -> str:
    """A spreadsheet takes a cell for a formula if it starts with one of these, unless an apostrophe comes first."""
    text = visible(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@", "＝", "＋", "－", "＠")) else text
