"""Bring a pattern of Rust's regex libraries, which tiktoken and tokenizers 1.0 use, into our dialect, Oniguruma's.

The two spell most things alike. But Oniguruma reads `a{1,3}+` as a repeat of a repeat, where Rust reads a possessive
one, and its `^` and `$` match at every line.
"""

import re

from ._errors import TokenizerError, shown

_TOKEN = re.compile(
    r"""(?P<escape> \\[pPxu]\{[^}]*\} | \\[pP]\w | \\x\w\w | \\u\w{4} | \\. )
      | (?P<count> \{(?P<least>\d+)(?P<more>,\d*)?\}(?P<mode>[+?]?) )
      | (?P<flags> \(\?[a-zA-Z-]+[:)] )
      | \[\^?\]? | \(\?P< | . """,
    re.VERBOSE | re.DOTALL,
)
_RESPELLED = {"^": r"\A", "$": r"\z", "(?P<": "(?<"}


def has_possessive_count(pattern: str) -> bool:
    """Whether it holds the like of `{1,3}+`, which nobody writes for Oniguruma."""
    return any(token["mode"] == "+" for token in _TOKEN.finditer(pattern))


def from_rust(pattern: str) -> str:
    parts: list[str] = []
    openings: list[int] = []  # the place in `parts` of each group and class that is open
    classes = 0  # that are open
    last_atom = 0  # where in `parts` the thing starts that a repeat would apply to
    for token in _TOKEN.finditer(pattern):
        text = token[0]
        if token["escape"] and len(text) == 3 and text[1] in "pP":
            text = f"{text[:2]}{{{text[2]}}}"  # \pL
        if text.startswith("[") or (not classes and text.startswith("(") and not text.endswith(")")):
            openings.append(len(parts))
            classes += text.startswith("[")
        elif text == ("]" if classes else ")") and openings:
            last_atom = openings.pop()
            classes -= text == "]"
        elif token["count"] and not classes:
            if token["mode"] == "+":
                parts.insert(last_atom, "(?>")
                text = text[:-1] + ")"
            elif token["mode"] == "?" and not token["more"]:  # Oniguruma's `{2}?` is optional.
                text = text[:-1]
        else:
            last_atom = len(parts)
        if token["flags"] and not classes:
            _check_flags(pattern, token)
        parts.append(text if classes else _RESPELLED.get(text, text))
    return "".join(parts)


def _check_flags(pattern: str, token: re.Match[str]) -> None:
    """Only `i` means the same in both. And where `(?i)` stands further in, Oniguruma opens a group at it."""
    flags, is_group = token[0][2:-1], token[0].endswith(":")
    if flags not in ("i", "-i") or not (is_group or token.start() == 0):
        raise TokenizerError(f"the flags {token[0]} in the pattern {shown(pattern)} are not supported. Use (?i:...).")
