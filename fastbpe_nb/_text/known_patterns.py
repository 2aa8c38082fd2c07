"""The built-in patterns, which split by masks: see `_kernels.text.known_patterns`."""

from functools import cache

import numpy as np

from .._kernels.jit import Bytes, Int64s
from .._kernels.text.known_patterns import (
    DIGIT,
    DOUBT,
    LETTER,
    SYMBOL,
    PatternRules,
    fold_text,
    list_doubts,
    mark_words,
)
from .._kernels.text.masks import mark_ranges
from .._kernels.utf8 import PADDING
from .._presets import PATTERNS
from .._spec import Regex
from .code_point_ranges import of_chars, paint
from .pattern import matcher
from .pieces import count_set
from .unicode import code_points

KNOWN_PATTERNS = {Regex(source): name for name, source in PATTERNS.items()}


@cache
def _rules(name: str) -> PatternRules:
    digits = {"gpt2": 0, "cl100k": 3, "o200k": 3}.get(name, 1)
    kinds = {"L": LETTER, "N": DOUBT if digits == 3 else DIGIT, "space": DOUBT}
    kinds |= {"bytes": {"M": LETTER}, "o200k": {"M": DOUBT, "Lu": DOUBT, "Lt": DOUBT}}.get(name, {})
    layers = [(code_points(group), kind) for group, kind in kinds.items()]
    joiners = of_chars("\u200c\u200d" if name == "bytes" else "")
    stand_ins = paint([*layers, (joiners, DOUBT)], SYMBOL)[:0x10000].copy()
    return PatternRules(
        stand_ins, gpt2=name == "gpt2", contractions=name != "bytes", digits=digits, cased=name == "o200k"
    )


def mark_known_words(pattern: Regex, text: Bytes, size: int, starts: Int64s) -> None:
    """Split the pieces that `starts` marks by one of KNOWN_PATTERNS. Bits past `size` are left in any state."""
    rules, folded = _rules(KNOWN_PATTERNS[pattern]), np.empty(size + PADDING, np.uint8)
    anchors, doubts = np.zeros((2, len(starts)), np.int64)
    fold_text(rules.stand_ins, text, size, folded)
    mark_words(rules, text, folded, starts, anchors, doubts)
    ranges = np.empty((2, count_set(doubts)), np.int32)
    count = list_doubts(size, starts, anchors, doubts, ranges)
    mark_ranges(*matcher(pattern).find(text, ranges[0, :count], ranges[1, :count]), starts, starts[:0])
