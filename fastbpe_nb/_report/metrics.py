"""Measures of a distribution of tokens. `counts` holds a positive count for each distinct token, in any order."""

import math
from numbers import Real
from typing import Any

import numpy as np

from .._errors import TokenizerError
from .._kernels.jit import Int64s

PERCENTILES = (0.03, 0.83)


def checked_number(name: str, value: Any, highest: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= highest:
        raise TokenizerError(f"{name} must be a number from 0 to {highest}, not {value!r}.")
    return float(value)


def renyi_entropy(counts: Int64s, power: float) -> float:
    """log2(sum(p ** power)) / (1 - power), in bits, or its limit at 1 (Shannon's entropy) and at infinity."""
    shares = counts / counts.sum()
    logs = np.log(shares)
    top = logs.max()
    if power == 1:
        nats = -(shares * logs).sum()
    elif abs(power - 1) < 0.1:  # The sum is close to 1, and its digits would cancel.
        nats = math.log1p((shares * np.expm1((power - 1) * logs)).sum()) / (1 - power)
    elif power > 1e18:
        nats = -top
    else:  # Relative to the largest share, so that the sum cannot underflow.
        nats = (power * top + math.log(np.exp(power * (logs - top)).sum())) / (1 - power)
    return abs(float(nats)) / math.log(2)


def efficiency(entropy: float, distinct: float) -> float:
    """An entropy against that of equally frequent tokens. With one token it is 0 / 0."""
    return entropy / math.log2(distinct) if distinct > 1 else math.nan


def renyi_efficiency(counts: Int64s, power: float) -> float:
    return efficiency(renyi_entropy(counts, power), len(counts))


def gini(costs: list[float]) -> float:
    """Half the mean difference between two groups' costs, over the mean cost. 0 means that all pay the same."""
    ranked, count = np.sort(costs), len(costs)
    times_larger = 2 * np.arange(count) - (count - 1)  # how often each is the larger of a pair, less the smaller
    return abs(float(ranked @ times_larger / (count * ranked.sum()))) if count else math.nan


def percentile_freq(counts: Int64s, start: float = PERCENTILES[0], end: float = PERCENTILES[1]) -> float:
    """The share of the text in the tokens between two fractions of the ranking, the most frequent first.

    As in tokenization-scorer, the last rank never counts, and an empty range widens by one rank.
    """
    last = len(counts) - 1
    low, high = (min(int(len(counts) * fraction), last) for fraction in (start, end))
    if low == high:
        low, high = (low - 1, high) if low else (0, min(1, last))
    return float(np.sort(counts)[::-1][low:high].sum() / counts.sum())
