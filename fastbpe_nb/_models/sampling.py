"""The values of `sampling=`. They load without Numba."""

import sys
from dataclasses import dataclass
from numbers import Real
from typing import Any

from .._errors import TokenizerError


def _number(name: str, value: Any, highest: float, allowed: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= value <= highest:  # type: ignore[operator]
        raise TokenizerError(f"{name} must be {allowed}, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class Dropout:
    """Drop each merge of BPE, or each longer match of WordPiece and `max_match()`, with probability `p`."""

    p: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", _number("Dropout's p", self.p, 1, "a probability from 0 to 1"))


@dataclass(frozen=True)
class Uniform:
    """With probability `p`, give a word any one of its segmentations, each as likely as the next."""

    p: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", _number("Uniform's p", self.p, 1, "a probability from 0 to 1"))


@dataclass(frozen=True)
class UnigramSampling:
    """Draw a segmentation in proportion to its Unigram probability to the power `alpha`."""

    alpha: float

    def __post_init__(self) -> None:
        alpha = _number("UnigramSampling's alpha", self.alpha, sys.float_info.max, "a finite number, 0 or more")
        object.__setattr__(self, "alpha", alpha)


Sampling = Dropout | Uniform | UnigramSampling
