"""The values of a `BatchEncoding`, as lists or as arrays."""

from collections.abc import Collection
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._encoding.layout import Layout
from .._formats.reading import collector_paused
from .._kernels.encoding.slots import NO_TEXT
from .._tokenizer import spec_of
from .request import Result


def batch_outputs(result: Result, names: Collection[str], tensors: str | None) -> dict[str, Any]:
    """`tensors` names the kind that transformers will turn the values into."""
    layout = result.layout
    # Only NumPy has arrays of rows that differ in size. For the others, transformers explains the mistake from lists.
    as_arrays = tensors == "np" or (tensors is not None and layout.width is not None)
    outputs = {}
    for name in names:
        if name == "length":
            outputs[name] = layout.sizes if as_arrays else layout.sizes.tolist()
        elif name == "overflow_to_sample_mapping":
            outputs[name] = layout.rows if as_arrays else layout.rows.tolist()
        elif as_arrays:
            outputs[name] = layout.as_rows(flat_column(name, result, np.int64))
        else:
            outputs[name] = _as_lists(flat_column(name, result, np.int32), layout)
    return outputs


def flat_column(name: str, result: Result, dtype: type) -> NDArray[Any]:
    encoded, layout = result.encoded, result.layout
    match name:
        case "input_ids":
            return layout.ids(encoded.ids, dtype)
        case "token_type_ids":
            return _type_ids(result, dtype)
        case "attention_mask":
            return layout.attention_mask(dtype)
        case "special_tokens_mask":
            return layout.special_tokens_mask(dtype)
        case "offset_mapping":
            return np.column_stack([layout.token_values(ends, 0, dtype) for ends in (encoded.starts, encoded.ends)])
        case "word_ids":
            return layout.token_values(encoded.words, NO_TEXT, dtype)
        case "sequence_ids":
            return layout.sequence_ids(dtype)
    raise AssertionError(name)


def _type_ids(result: Result, dtype: type) -> NDArray[Any]:
    """tokenizers gives the template's type only to the first window of a text. The others keep the text's number.

    RoBERTa's post-processor, which also trims offsets, sets them all when it adds its tokens.
    """
    request, layout = result.request, result.layout
    types = layout.type_ids(dtype)
    is_roberta = len(spec_of(request.tokenizer).post_processors) > 1 and not any(slot.type_id for slot in layout.slots)
    if len(layout.rows) == len(request.columns[0]) or (is_roberta and request.add_special_tokens):
        return types
    sequences = layout.sequence_ids(dtype)
    for text, numbers in enumerate(layout.window_numbers):
        types[(sequences == text) & np.repeat(numbers > 0, layout.sizes)] = text
    return types


def as_list(values: NDArray[np.int32]) -> list[Any]:
    """Numbers, or tuples for spans."""
    return values.tolist() if values.ndim == 1 else list(zip(*values.T.tolist(), strict=True))


def _as_lists(column: NDArray[np.int32], layout: Layout) -> list[list[Any]]:
    if column.ndim > 1 and (highest := column.max(initial=0)) < len(column):
        column = np.arange(highest + 1, dtype=object)[column]  # Spans share their ints, so that few have to be made.
    with collector_paused():
        return [as_list(column[begin:end]) for begin, end in pairwise(layout.offsets.tolist())]
