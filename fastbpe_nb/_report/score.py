"""Score text that is already tokenized, with the metrics and the signs of tokenization-scorer (Zouhar et al. 2023)."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, get_args

import pyarrow as pa

from .._arrow.buffers import CHUNK_BYTES, utf8
from .._errors import TokenizerError, require_choice, require_int
from .._kernels.jit import Int64s
from .._spec import WhitespaceSplit
from .._text.counter import WordCounter
from .metrics import PERCENTILES, checked_number, efficiency, percentile_freq, renyi_entropy

Metric = Literal[
    "renyi_efficiency", "renyi",
    "renyi_entropy",
    "shannon_efficiency", "shannon",
    "shannon_entropy", "entropy",
    "percentile_freq", "perc_freq", "gowda",
    "bits",
    "sequence_length", "document_length", "doc_len",
    "sequence_len", "seq_len",
]  # fmt: skip
"""The names on one line mean the same."""

_SPACE = re.compile(r"\s")
# `str.split` also splits at these four, which Unicode does not call whitespace.
_SEPARATORS = bytes.maketrans(b"\x1c\x1d\x1e\x1f", b"    ")


def score(
    tokenized_text: str | Iterable[str] | Iterable[Iterable[str]],
    *,
    metric: Metric = "renyi_efficiency",
    power: float = 3.0,
    vocab: int | None = None,
    perc_start: float = PERCENTILES[0],
    perc_end: float = PERCENTILES[1],
) -> float:
    """Score text that is already tokenized. Higher is better, so lengths and bits are negative.

    Parameters
    ----------
    tokenized_text
        Tokens that are separated by whitespace: a string, its lines, or several iterables of lines.
    metric
        "renyi_efficiency", "renyi_entropy", "shannon_efficiency", "shannon_entropy", "percentile_freq", "bits",
        "sequence_length" (all tokens) or "sequence_len" (tokens a line). tokenization-scorer's short names work too.
    power
        The order of Rényi's entropy.
    vocab
        The size of the vocabulary, for an efficiency. By default, the number of distinct tokens in the text.
    perc_start, perc_end
        For "percentile_freq": the stretch of the tokens, ranked by frequency, whose frequencies are added up.

    Examples
    --------
    >>> round(fastbpe_nb.score("pick @@ed pick @@l @@ed pick @@les"), 4)
    0.8032
    """
    require_choice("metric", metric, get_args(Metric))
    power = checked_number("power", power)
    vocab = None if vocab is None else require_int("vocab", vocab, 2)
    end = checked_number("perc_end", perc_end, 1)
    start = checked_number("perc_start", perc_start, end)
    counts, lines = _count_tokens(tokenized_text)
    if not len(counts):
        raise TokenizerError("There are no tokens to score. Give text whose tokens are separated by whitespace.")
    tokens = int(counts.sum())
    match metric:
        case "sequence_length" | "document_length" | "doc_len":
            return -float(tokens)
        case "sequence_len" | "seq_len":
            return -tokens / lines
        case "bits":
            return -tokens * math.log2(len(counts))
        case "percentile_freq" | "perc_freq" | "gowda":
            return percentile_freq(counts, start, end)
    entropy = renyi_entropy(counts, power if metric.startswith("renyi") else 1)
    return entropy if metric.endswith("entropy") else efficiency(entropy, vocab or len(counts))


def _count_tokens(text: Any) -> tuple[Int64s, int]:
    """Also return the number of lines, which for an iterable is the number of its items."""
    lines = text.count("\n") if isinstance(text, str) else 0

    def strings() -> Iterator[Any]:
        nonlocal lines
        for item in _items(text):
            lines += 1
            yield from _items(item)

    counter = WordCounter((), (WhitespaceSplit(),))
    for block in _blocks(strings()):
        counter.add(pa.array([utf8(block).translate(_SEPARATORS)], pa.large_binary()))
    return counter.take()[1], lines


def _items(text: Any) -> Iterable[Any]:
    return text if isinstance(text, Iterable) and not isinstance(text, str | bytes) else [text]


def _blocks(strings: Iterable[Any]) -> Iterator[str]:
    """Join short strings, and cut long ones at whitespace."""
    held, size = [], 0
    for string in strings:
        if not isinstance(string, str):
            raise TokenizerError(f"Expected tokenized text as a string or lines of it, not {type(string).__name__}.")
        begin = 0
        while len(string) - begin > CHUNK_BYTES and (space := _SPACE.search(string, begin + CHUNK_BYTES)):
            yield string[begin : space.start()]
            begin = space.end()
        held.append(string[begin:])
        if (size := size + len(string) - begin + 1) > CHUNK_BYTES:
            yield " ".join(held)
            held, size = [], 0
    yield " ".join(held)
