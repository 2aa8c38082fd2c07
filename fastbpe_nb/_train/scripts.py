"""Which new tokens belong to given scripts, as an automaton over a token's bytes.

A token belongs if it holds a character of those scripts and no character of another. Spaces, digits and punctuation
are in no script, so they may stand beside it. Such a token cannot occur in a text that lacks the scripts, and so that
text keeps its ids. The first bytes of a character count only if all characters that begin so are in the scripts.
"""

import re
import sys
from collections.abc import Iterable
from functools import cache

import numpy as np

from .._errors import TokenizerError
from .token_rules import TokenRule, rule_from

NEUTRAL, OWN, FOREIGN, UNASSIGNED = range(4)
"""The kinds of code point."""

State = tuple[bool, bytes]
"""Whether a character of the scripts has come, and the kinds of the code points that an unfinished one may become."""


def checked_scripts(scripts: object) -> tuple[str, ...]:
    names = [scripts] if isinstance(scripts, str) or not isinstance(scripts, Iterable) else list(scripts)
    if not names:
        raise TokenizerError("scripts is empty. Name one, such as scripts=['Cyrillic'], or leave it out.")
    for name in names:
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z_ -]*", name) and _is_script(name)):
            raise TokenizerError(
                f"scripts: {name!r:.80} is not a Unicode script, such as Cyrillic, Arabic or Devanagari. "
                "Chinese is Han, Korean is Hangul, and Japanese is Han, Hiragana and Katakana."
            )
    return tuple(map(str, names))


def _is_script(name: str) -> bool:
    import regex

    try:
        regex.compile(rf"\p{{Script={name}}}")
    except regex.error:
        return False
    return True


@cache
def script_rule(scripts: tuple[str, ...]) -> TokenRule:
    kinds = _code_point_kinds(scripts)

    def step(state: State, byte: int) -> State | None:
        has_own, possible = state
        if not 0x80 <= byte < 0xC0:
            possible = _begun_by(byte, kinds)
        elif possible:
            share = len(possible) // 64  # Each further byte picks one of 64 equal ranges.
            possible = possible[(byte - 0x80) * share : (byte - 0x7F) * share]
        else:
            return state  # the end of a character that began before the token
        if OWN not in possible and NEUTRAL not in possible:
            return None
        return (has_own, possible) if len(possible) > 1 else (has_own or OWN in possible, b"")

    def accepts(state: State) -> bool:
        has_own, possible = state
        return has_own or set(possible) - {UNASSIGNED} == {OWN}

    return rule_from((False, b""), step, accepts)


def in_scripts(scripts: tuple[str, ...], token: bytes) -> bool:
    rule, state = script_rule(scripts), 0
    for byte in token:
        state = rule.table[state, byte]
    return bool(rule.accepts[state])


def _begun_by(lead: int, kinds: bytes) -> bytes:
    """The kinds of all code points whose UTF-8 begins with this byte."""
    following = (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)
    high_bits = lead & (0x3F >> following) if following else lead
    size = 64**following
    return kinds[high_bits * size : (high_bits + 1) * size].ljust(size, bytes([UNASSIGNED]))


def _code_point_kinds(scripts: tuple[str, ...]) -> bytes:
    import regex

    everything = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    kinds = np.full(len(everything), FOREIGN, np.uint8)
    for kind, names in ((NEUTRAL, ("Common", "Inherited")), (UNASSIGNED, ("Unknown",)), (OWN, scripts)):
        members = "".join(rf"\p{{Script={name}}}" for name in names)
        for found in regex.finditer(f"[{members}]+", everything):
            kinds[found.start() : found.end()] = kind
    return kinds.tobytes()
