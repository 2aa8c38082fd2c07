"""The values of a `BatchEncoding`, as lists or as arrays."""

from collections.abc import Collection
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._encoding.layout import InputLayout, InputSlot
from .._encoding.strings import char_offsets, encode_string
from .._formats.reading import collector_paused
from .._kernels.encoding.slots import NO_TEXT
from .request import EncodeRequest, Result

_SENTENCE_CHARS = 2000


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
    is_roberta = len(request.encoder.spec.post_processors) > 1 and not any(slot.type_id for slot in layout.slots)
    if len(layout.rows) == len(request.columns[0]) or (is_roberta and request.add_special_tokens):
        return types
    sequences = layout.sequence_ids(dtype)
    for text, numbers in enumerate(layout.window_numbers):
        types[(sequences == text) & np.repeat(numbers > 0, layout.sizes)] = text
    return types


def as_list(values: NDArray[np.int32]) -> list[Any]:
    """Numbers, or tuples for spans."""
    return values.tolist() if values.ndim == 1 else list(zip(*values.T.tolist(), strict=True))


def _as_lists(column: NDArray[np.int32], layout: InputLayout) -> list[list[Any]]:
    if column.ndim > 1 and (highest := column.max(initial=0)) < len(column):
        column = np.arange(highest + 1, dtype=object)[column]  # Spans share their ints, so that few have to be made.
    with collector_paused():
        return [as_list(column[begin:end]) for begin, end in pairwise(layout.offsets.tolist())]


def sentence_outputs(
    request: EncodeRequest, slots: list[InputSlot], names: Collection[str]
) -> dict[str, list[Any]] | None:
    """`slots` are those of the template. Return None unless the request is one row that needs no cutting.

    NumPy's calls take longer than encoding a sentence, so this uses lists. The tests compare it with `batch_outputs`.
    """
    encoder, parse_special = request.encoder, request.parse_special
    if len(request.columns[0]) != 1 or request.pretokenized:
        return None
    texts, text_ids = [], []
    for [text] in request.columns:
        if type(text) is not str or len(text) > _SENTENCE_CHARS:
            return None
        texts.append(text)
        text_ids.append(encode_string(encoder, text, False, parse_special))
    if not request.add_special_tokens:
        slots = [slot for slot in slots if slot.text != NO_TEXT]
    parts = [(slot, [slot.id] if slot.text == NO_TEXT else text_ids[slot.text]) for slot in slots]
    size = sum([len(ids) for _, ids in parts])
    if request.cutting and size > request.cutting.max_length:
        return None
    if padding := request.padding:
        filling = (padding.slot, [padding.id] * max(padding.width(size) - size, 0))
        parts = [filling, *parts] if padding.side == "left" else [*parts, filling]
    outputs: dict[str, list[Any]] = {}
    for name in names:
        values: list[Any] = []
        for slot, ids in parts:
            if name == "input_ids":
                values += ids
            elif name == "offset_mapping" and slot.text != NO_TEXT:
                values += char_offsets(encoder, texts[slot.text], parse_special)
            else:
                values += [_value_of(slot, name)] * len(ids)
        outputs[name] = [values]
    if "length" in names:
        outputs["length"] = [len(outputs["input_ids"][0])]
    if "overflow_to_sample_mapping" in names:
        outputs["overflow_to_sample_mapping"] = [0]
    return outputs


def _value_of(slot: InputSlot, name: str) -> Any:
    match name:
        case "attention_mask":
            return int(not slot.is_padding)
        case "token_type_ids":
            return slot.type_id
        case "special_tokens_mask":
            return int(slot.text == NO_TEXT)
    return (0, 0)
