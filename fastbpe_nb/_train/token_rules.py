"""Rules that refuse a merge by the token that it would make. Each is an automaton over that token's bytes."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._kernels.jit import Int32s
from .._kernels.training.merge_tokens import Automata
from .options import TrainOptions

State = TypeVar("State", bound=Hashable)

MAX_WORDS = 4
_WHITESPACE = b" \t\n\r\f\v"


class TokenRule(NamedTuple):
    """Start in state 0, and go to table[state, byte] for each byte. At the end, accepts[state] allows the token."""

    table: Int32s
    accepts: NDArray[np.bool_]


def rule_from(start: State, step: Callable[[State, int], State | None], accepts: Callable[[State], bool]) -> TokenRule:
    """Tabulate `step(state, byte)` over all the states that it reaches. The state None refuses the token for good."""
    states: list[State | None] = [start]
    numbers = {states[0]: 0}
    table = []
    for state in states:  # The list grows as we go.
        following = [None if state is None else step(state, byte) for byte in range(256)]
        for new in following:
            if new not in numbers:
                numbers[new] = len(states)
                states.append(new)
        table.append([numbers[new] for new in following])
    return TokenRule(np.array(table, np.int32), np.array([state is not None and accepts(state) for state in states]))


def as_automata(rules: Sequence[TokenRule]) -> Automata:
    """Number the states of all rules in one sequence, for the kernels."""
    starts = np.cumsum([0, *(len(rule.accepts) for rule in rules)], dtype=np.int32)[:-1]
    moves = [rule.table.ravel() + start for rule, start in zip(rules, starts, strict=True)]
    accepts = [rule.accepts for rule in rules]
    return Automata(
        starts, np.concatenate([[], *moves]).astype(np.int32), np.concatenate([[], *accepts]).astype(np.uint8)
    )


def rules_for(options: TrainOptions) -> tuple[TokenRule, ...]:
    """The rules that hold in every stage of training."""
    return (whole_characters(),) if options.whole_characters else ()


@cache
def whole_characters() -> TokenRule:
    """A token is whole characters, or the start of a single one (Land and Arnett 2025).

    So `中` (E4 B8 AD) is built as E4 + B8 and then + AD, and neither a space + E4 nor AD + E4 ever merges.
    """

    def step(state: tuple[int, int], byte: int) -> tuple[int, int] | None:
        begun, missing = state  # the characters begun, counted up to 2, and the bytes that the last one lacks
        continues = 0x80 <= byte < 0xC0
        if missing:
            return (begun, missing - 1) if continues else None
        return None if continues else (min(begun + 1, 2), (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0))

    def accepts(state: tuple[int, int]) -> bool:
        begun, missing = state
        return begun == 1 or not missing

    return rule_from((0, 0), step, accepts)


@cache
def short_phrases() -> TokenRule:
    """A superword has at most MAX_WORDS words, and no colon before a space (Liu et al. 2025).

    Longer ones are mostly boilerplate. And a prompt often ends in a colon, which must not be half of a token.
    """

    def step(state: tuple[int, str], byte: int) -> tuple[int, str] | None:
        words, last = state
        if byte in _WHITESPACE:
            return None if last == "colon" and byte == ord(" ") else (words, "space")
        words += last == "space"
        return None if words > MAX_WORDS else (words, "colon" if byte == ord(":") else "other")

    return rule_from((0, "space"), step, lambda _: True)
