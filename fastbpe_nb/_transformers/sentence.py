"""The values of a `BatchEncoding` for a single short row, from Python's lists.

NumPy's calls take longer than encoding a sentence. `outputs.py` has the general way, and the tests compare the two.
"""

from collections.abc import Collection
from typing import Any

from .._encoding.layout import Slot
from .._kernels.encoding.slots import NO_TEXT
from .request import Request

_SENTENCE_CHARS = 2000


def sentence_outputs(request: Request, slots: list[Slot], names: Collection[str]) -> dict[str, list[Any]] | None:
    """`slots` are those of the template. Return None unless the request is one row that needs no cutting."""
    tokenizer, parse_special = request.tokenizer, request.parse_special
    if len(request.columns[0]) != 1 or request.pretokenized:
        return None
    texts, text_ids = [], []
    for [text] in request.columns:
        if type(text) is not str or len(text) > _SENTENCE_CHARS:
            return None
        texts.append(text)
        text_ids.append(tokenizer.encode(text, add_special_tokens=False, parse_special=parse_special))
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
                values += tokenizer.offsets(texts[slot.text], parse_special=parse_special)
            else:
                values += [_value_of(slot, name)] * len(ids)
        outputs[name] = [values]
    if "length" in names:
        outputs["length"] = [len(outputs["input_ids"][0])]
    if "overflow_to_sample_mapping" in names:
        outputs["overflow_to_sample_mapping"] = [0]
    return outputs


def _value_of(slot: Slot, name: str) -> Any:
    match name:
        case "attention_mask":
            return int(not slot.is_padding)
        case "token_type_ids":
            return slot.type_id
        case "special_tokens_mask":
            return int(slot.text == NO_TEXT)
    return (0, 0)
