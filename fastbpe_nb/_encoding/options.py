"""What a call asks of an encoder, once it is checked."""

from collections.abc import Collection, Set
from typing import Any, NamedTuple

import numpy as np

from .._errors import TokenizerError, shown

Parsed = bool | frozenset[str]
"""The special tokens that text may spell: all, none, or these."""


class EncodeOptions(NamedTuple):
    parse_special: Parsed = False
    sampler: Any = None
    seed: int = 0
    spans: bool = False


def for_second_text(options: EncodeOptions) -> EncodeOptions:
    return options._replace(seed=~options.seed)


def tokens_to_parse(added: Set[str], parse_special: object) -> Parsed:
    """Check `parse_special=`. A string is refused: it could be a token, or a word such as "false"."""
    if parse_special is None or (isinstance(parse_special, int | np.integer | np.bool_) and parse_special in (0, 1)):
        return bool(parse_special)
    is_collection = isinstance(parse_special, Collection) and not isinstance(parse_special, str | bytes)
    if not is_collection or not all(isinstance(token, str) for token in parse_special):  # type: ignore[attr-defined]
        raise TokenizerError(
            f"parse_special must be True, False or a collection of special tokens, not {shown(parse_special)}. "
            "To parse one token, put it in a list."
        )
    tokens: frozenset[str] = frozenset(parse_special)  # type: ignore[call-overload]
    if unknown := tokens - added:
        raise TokenizerError(
            f"parse_special names {shown(min(unknown))}, which is no special token of this tokenizer. "
            "Spell it as in special_tokens, or add it with add_tokens."
        )
    return tokens or False
