"""Fill in the middle (Bavarian et al. 2022): move the middle of a document to its end, behind marker tokens."""

import numbers
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._arrow.buffers import string_array, text_buffers
from ..._arrow.id_rows import IdRows
from ..._encoding.assembly import gather
from ..._errors import RowError, TokenizerError, shown, warn
from ..._kernels.corpus.fim import cut_in_three
from ..._tokenizer import Tokenizer

# The markers of the prefix, the suffix and the middle.
_USUAL_MARKERS = (
    ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),
    ("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),
    ("<fim-prefix>", "<fim-suffix>", "<fim-middle>"),
    ("▁<PRE>", "▁<SUF>", "▁<MID>"),
    ("<\uff5cfim▁begin\uff5c>", "<\uff5cfim▁hole\uff5c>", "<\uff5cfim▁end\uff5c>"),
)

_PREFIX, _MIDDLE, _SUFFIX, _PREFIX_MARKER, _SUFFIX_MARKER, _MIDDLE_MARKER = range(6)
_ORDERS = np.array(
    [
        [_PREFIX, _MIDDLE, _SUFFIX, _PREFIX_MARKER, _SUFFIX_MARKER, _MIDDLE_MARKER],  # uncut: all but one are empty
        [_PREFIX_MARKER, _PREFIX, _SUFFIX_MARKER, _SUFFIX, _MIDDLE_MARKER, _MIDDLE],
        [_PREFIX_MARKER, _SUFFIX_MARKER, _SUFFIX, _MIDDLE_MARKER, _PREFIX, _MIDDLE],
    ]
)


class Fim(NamedTuple):
    rate: float
    markers: tuple[int, ...]  # the ids for the prefix, the suffix and the middle


def plan_fim(tokenizer: Tokenizer, rate: float, markers: Sequence[str] | None) -> Fim | None:
    if isinstance(rate, bool) or not isinstance(rate, numbers.Real) or not 0 <= rate <= 1:
        raise TokenizerError(f"fim_rate must be a number from 0 to 1, not {shown(rate)}.")
    if not rate:
        if markers is not None:
            raise TokenizerError("fim_tokens has no effect without fim_rate. Give a rate, such as 0.5.")
        return None
    ids = tuple(tokenizer.vocab[marker] for marker in _checked_markers(tokenizer, markers))
    halves = [token for half in ("in", "side") for token in tokenizer.encode(half, add_special_tokens=False)]
    if "in side" in tokenizer.decode(halves):
        warn("This tokenizer puts a space before each text, so fim_rate adds one wherever it cuts a document.")
    return Fim(float(rate), ids)


def _checked_markers(tokenizer: Tokenizer, markers: Sequence[str] | None) -> Sequence[str]:
    vocab = tokenizer.vocab
    if markers is None:
        for usual in _USUAL_MARKERS:
            if all(marker in vocab for marker in usual):
                return usual
        raise TokenizerError(
            f"fim_rate needs three marker tokens, such as {', '.join(_USUAL_MARKERS[0])}. "
            "Add them with add_tokens([...], special=True), or name the tokenizer's own with fim_tokens=."
        )
    three = isinstance(markers, list | tuple) and len(markers) == 3
    if not three or not all(isinstance(marker, str) and marker in vocab for marker in markers) or len(set(markers)) < 3:
        raise TokenizerError(
            "fim_tokens must be three different tokens of the vocabulary, for the prefix, the suffix and the middle, "
            f"not {shown(markers)}."
        )
    return markers


def rearranged(texts: pa.Array, fim: Fim, seed: int, first_row: int, encode: Callable[[pa.Array], IdRows]) -> IdRows:
    """Return the ids of each text, rearranged or as it is. `encode` gets three parts for each text."""
    text, offsets = text_buffers(texts)
    rows = len(texts)
    bounds, orders = np.empty(3 * rows + 1, np.int64), np.empty(rows, np.int64)
    cut_in_three(text, offsets, seed % 2**63, first_row, fim.rate, bounds, orders)
    try:
        parts = encode(string_array(text, bounds))
    except RowError as error:
        raise RowError(error.row // 3, error.problem) from None

    # Each row has six slices: its three parts, and the three markers, which `gather` finds behind all parts.
    markers = IdRows(np.array(fim.markers, np.int32), np.arange(4))
    begins, lengths = np.empty((2, rows, 6), np.int64)
    begins[:, :3] = parts.offsets[:-1].reshape(rows, 3)
    lengths[:, :3] = np.diff(parts.offsets).reshape(rows, 3)
    begins[:, 3:] = len(parts.ids) + np.arange(3)
    lengths[:, 3:] = (orders > 0)[:, None]
    begins, lengths = (np.take_along_axis(each, _ORDERS[orders], axis=1).ravel() for each in (begins, lengths))
    slices = gather([parts, markers], begins, lengths)
    return IdRows(slices.ids, slices.offsets[::6].copy())
