"""The coarse splitting under which a superword tokenizer learns its last merges, and then encodes all text."""

import re
from dataclasses import replace

from .._errors import TokenizerError, shown
from .._presets import PATTERNS
from .._spec import ByteLevel, Digits, PreTokenizer, Regex, Split, TokenizerSpec
from .._text import pattern_syntax

LOOSE = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)"
"""SuperBPE's: digits, runs of punctuation and trailing spaces stand apart, and all that lies between is one piece."""

_CLASS = r"\[(?:\\.|[^\]\\])*\]"
_SYNTAX = re.compile(rf"\\.|{_CLASS}|.", re.DOTALL)
# An optional space or other leading character, and then letters.
_WORD = re.compile(rf"(?: |{_CLASS})\?(?P<letters>\[?\\p\{{L.*)", re.DOTALL)


def with_coarse_splitting(spec: TokenizerSpec, pattern: str) -> TokenizerSpec:
    return replace(spec, pre_tokenizers=coarse_steps(spec.pre_tokenizers, pattern))


def coarse_steps(steps: tuple[PreTokenizer, ...], pattern: str) -> tuple[PreTokenizer, ...]:
    """`steps` end with ByteLevel. `pattern` is "words", "loose", or a regular expression."""
    *splitting, byte_level = steps
    assert isinstance(byte_level, ByteLevel)
    if byte_level.add_prefix_space:
        raise TokenizerError(
            "The base puts a space before each text (add_prefix_space), and under another pattern it would put one "
            "before each word. Leave out superwords, or use a base without that."
        )
    if byte_level.use_regex:
        splitting.append(Split(Regex(PATTERNS["gpt2"])))
    if pattern == "words":
        splitting = _joining_words(splitting)
    else:
        digits = [step for step in splitting if isinstance(step, Digits)]
        splitting = [*digits, Split(Regex(_loose(splitting) if pattern == "loose" else _checked(pattern)))]
    return (*splitting, replace(byte_level, use_regex=False))


def _loose(steps: list[PreTokenizer]) -> str:
    """A tokenizer that gives each digit a token of its own goes on doing so."""
    patterns = [step.pattern.source for step in steps if isinstance(step, Split) and isinstance(step.pattern, Regex)]
    single_digits = any(r"\p{N}" in _alternatives(pattern) for pattern in patterns)
    return LOOSE.replace("{1,3}", "") if single_digits else LOOSE


def _checked(pattern: object) -> str:
    if not isinstance(pattern, str) or not pattern or pattern.isalpha():  # Mere letters are a misspelled name.
        raise TokenizerError(
            f"superword_pattern must be 'words', 'loose' or a regular expression, not {shown(pattern)}."
        )
    try:
        pattern_syntax.parse(pattern)
    except TokenizerError as error:
        raise TokenizerError(f"superword_pattern: {error}") from None
    return pattern


def _joining_words(steps: list[PreTokenizer]) -> list[PreTokenizer]:
    """Change the steps that find words, and keep those that set digits or the like apart."""
    joining: list[PreTokenizer] = []
    patterns, found = [], False
    for step in steps:
        if isinstance(step, Split) and isinstance(step.pattern, Regex):
            patterns.append(step.pattern.source)
            if phrases := phrase_pattern(step.pattern.source):
                step, found = replace(step, pattern=Regex(phrases)), True
        joining.append(step)
    if not found:
        raise TokenizerError(
            f"superword_pattern='words' cannot tell what a word is under the pattern {shown('|'.join(patterns))}. "
            "Use superword_pattern='loose', or give a pattern that keeps several words in one piece."
        )
    return joining


def phrase_pattern(pattern: str) -> str | None:
    r"""Let each word of a pattern go on with more words after single spaces. Return None if it has no words.

    GPT-2's ` ?\p{L}+` becomes ` ?\p{L}+(?: \p{L}+)*`, and its other alternatives stay as they are.
    """
    alternatives = _alternatives(pattern)
    words = {each: match["letters"] for each in alternatives if (match := _WORD.fullmatch(each))}
    if not words:
        return None
    if any("(?: " in word for word in words):  # A superword tokenizer that is being extended joins them already.
        return pattern
    more_words = "(?:" + "|".join(f" {letters}" for letters in words.values()) + ")*"
    return "|".join(each + more_words if each in words else each for each in alternatives)


def _alternatives(pattern: str) -> list[str]:
    """Split a pattern at each | that stands outside all groups and classes."""
    alternatives, depth = [""], 0
    for part in _SYNTAX.findall(pattern):
        depth += (part == "(") - (part == ")")
        if part == "|" and not depth:
            alternatives.append("")
        else:
            alternatives[-1] += part
    return alternatives
