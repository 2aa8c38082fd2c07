"""Ids with their spans, words and texts, as an Arrow table with a row for each window."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from .._arrow.buffers import id_lists, number_array
from .._errors import TokenizerError, require_switch
from .._kernels.encoding.slots import NO_TEXT
from .._spec import TokenizerSpec
from .._threads import ordered_map
from .columns import encode_columns
from .encoder import EncodeOptions, Encoder
from .layout import Layout
from .model_inputs import checked_cutting, checked_length
from .windows import Cutting

_TOKENS_FOR_THREADS = 1 << 18


def checked_windows(
    spec: TokenizerSpec, max_length: Any, stride: Any, truncation: Any, side: Any, overflow: Any, has_pair: bool
) -> Cutting | None:
    stride, overflow = checked_length("stride", stride), require_switch("overflow", overflow)
    length = 0 if max_length is None else checked_length("max_length", max_length)
    cutting = checked_cutting(spec, length, truncation, side, has_pair=has_pair)
    if stride and (max_length is None or not overflow):
        raise TokenizerError("stride is the overlap of windows, so it needs max_length and overflow=True.")
    return None if max_length is None else cutting._replace(overflow=overflow, stride=stride)


def encode_table(
    encoder: Encoder,
    texts: list[Any],
    options: EncodeOptions,
    cutting: Cutting | None,
    *,
    pretokenized: bool,
    add_special_tokens: bool,
    threads: int,
) -> pa.Table:
    """`texts` holds the column of first texts and, for pairs, that of the second."""
    encoded = encode_columns(encoder, texts, options, threads, pretokenized=pretokenized, located=True)
    template = encoder.template(len(texts), add_special_tokens)
    layout = Layout(template, encoded.offsets, cutting, valid=encoded.valid)
    is_bare_text = len(encoded.ids) == 1 and [slot.text for slot in layout.slots] == [0]
    if is_bare_text and cutting is None:  # Nothing moves, so nothing is copied.
        ids, starts, ends, words = encoded.ids[0], encoded.starts[0], encoded.ends[0], encoded.words[0]
        sequences, in_text = np.zeros(len(ids), np.int8), None
    else:
        makers: list[Callable[[], Any]] = [
            partial(layout.ids, encoded.ids, np.int32),
            partial(layout.token_values, encoded.starts, 0, np.int32),
            partial(layout.token_values, encoded.ends, 0, np.int32),
            partial(layout.token_values, encoded.words, 0, np.int32),
            partial(layout.sequence_ids, np.int8),
        ]
        threads = min(threads, len(makers)) if layout.offsets[-1] > _TOKENS_FOR_THREADS else 1
        ids, starts, ends, words, sequences = ordered_map(lambda make: make(), makers, threads)
        in_text = sequences != NO_TEXT
    valid = None if encoded.valid is None else encoded.valid[layout.rows]
    columns = {
        "row": number_array(layout.rows),
        "input_ids": id_lists(ids, layout.offsets, valid),
        "starts": id_lists(starts, layout.offsets, valid),
        "ends": id_lists(ends, layout.offsets, valid),
        "word_ids": id_lists(words, layout.offsets, valid, in_text),
        "sequence_ids": id_lists(sequences, layout.offsets, valid, in_text),
    }
    return pa.Table.from_arrays(list(columns.values()), list(columns))
