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
    """Split words further than usual, at random: BPE-dropout (Provilkov et al. 2020). A value of `sampling=`.

    Parameters
    ----------
    p
        The probability with which each merge of BPE is dropped, or each longer match of WordPiece and `max_match()`.

    Examples
    --------
    >>> tokenizer = fastbpe_nb.train({"low": 5, "lot": 2}, preset="words", merges=2)
    >>> tokenizer.tokenize("low"), tokenizer.tokenize("low", sampling=fastbpe_nb.Dropout(1))
    (['low'], ['l', 'o', 'w'])
    """

    p: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", _number("Dropout's p", self.p, 1, "a probability from 0 to 1"))


@dataclass(frozen=True)
class Uniform:
    """Give a word any one of its segmentations, each as likely as the next. A value of `sampling=`.

    Parameters
    ----------
    p
        The probability that a word is sampled. Otherwise it gets its usual tokens.

    Examples
    --------
    >>> tokenizer = fastbpe_nb.train({"low": 5, "lot": 2}, preset="words", merges=2)
    >>> tokenizer.segmentations("lot", sampling=fastbpe_nb.Uniform()).to_pydict()
    {'tokens': [['lo', 't'], ['l', 'o', 't']], 'probability': [0.5, 0.5]}
    """

    p: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", _number("Uniform's p", self.p, 1, "a probability from 0 to 1"))


@dataclass(frozen=True)
class UnigramSampling:
    """Draw a segmentation of a Unigram model by its probability (Kudo 2018). A value of `sampling=`.

    Parameters
    ----------
    alpha
        The power to which probabilities are raised. 0 makes all segmentations alike, and a large one gives the usual.

    Examples
    --------
    >>> tokenizer = fastbpe_nb.train({"low": 50, "lower": 20}, model="unigram", vocab_size=267)
    >>> ids = tokenizer.encode("lower", sampling=fastbpe_nb.UnigramSampling(0.1), seed=0)
    >>> tokenizer.decode(ids)
    'lower'
    """

    alpha: float

    def __post_init__(self) -> None:
        alpha = _number("UnigramSampling's alpha", self.alpha, sys.float_info.max, "a finite number, 0 or more")
        object.__setattr__(self, "alpha", alpha)


Sampling = Dropout | Uniform | UnigramSampling
