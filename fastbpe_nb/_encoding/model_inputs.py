"""Truncate and pad encoded rows into the arrays that a model takes."""

from typing import Any, NamedTuple

import numpy as np

from .._arrow.id_rows import IdRows
from .._errors import RowError, TokenizerError, require_choice, require_int, warn
from .._kernels.jit import Int64s
from .._spec import MAX_DOCUMENT_BYTES, TemplatePart, TokenizerSpec
from .assembly import fill_template, part_lengths


class Shape(NamedTuple):
    cut_to: int | None
    pad_id: int | None  # None for no padding
    pad_to: int | None  # None for the longest row
    pad_left: bool


def checked_shape(spec: TokenizerSpec, max_length: Any, padding: Any, truncation: Any, padding_side: Any) -> Shape:
    if padding not in (False, True):
        require_choice("padding, unless True or False,", padding, ("longest", "max_length"))
    if truncation not in (False, True):
        require_choice("truncation, unless True or False,", truncation, ("longest_first",))
    side = require_choice("padding_side", padding_side or spec.carried.get("padding_side", "right"), ("right", "left"))
    needs_length = truncation or padding == "max_length"
    if max_length is not None:
        max_length = require_int("max_length", max_length)
        if max_length > MAX_DOCUMENT_BYTES:
            raise TokenizerError(f"max_length must be at most {MAX_DOCUMENT_BYTES:,}, not {max_length:,}.")
        if not needs_length:
            warn("max_length does nothing without truncation=True or padding='max_length'.")
    elif needs_length:
        max_length = spec.carried.get("model_max_length")
        if type(max_length) is not int or not 0 < max_length <= MAX_DOCUMENT_BYTES:
            raise TokenizerError("Give max_length=: this tokenizer does not say how many tokens its model takes.")
    if padding and "pad_token" not in spec.roles:
        raise TokenizerError(
            "Padding needs a pad token, and this tokenizer has none. Give pad_token= to load or train."
        )
    pad_id = spec.vocab[spec.roles["pad_token"]] if padding else None
    return Shape(
        max_length if truncation else None, pad_id, max_length if padding == "max_length" else None, side == "left"
    )


def _truncated(lengths: list[Int64s], room: int) -> list[Int64s]:
    """Cut the longer text first. If both must go, the longer keeps the odd token, or the second of equals."""
    if len(lengths) == 1:
        return [np.minimum(lengths[0], room)]
    first, second = lengths
    half, odd_token = divmod(room, 2)
    first_half = half + odd_token * (first > second)
    first = np.minimum(first, np.maximum(first_half, room - second))
    return [first, np.minimum(second, room - first)]


def model_inputs(parts: tuple[TemplatePart, ...], texts: list[IdRows], shape: Shape, type_ids: bool) -> dict[str, Any]:
    text_lengths = [np.diff(text.offsets) for text in texts]
    if shape.cut_to is not None:
        added = sum(len(part.content) for part in parts if not isinstance(part.content, str))
        if shape.cut_to < added:
            raise TokenizerError(f"max_length must be at least {added}, to hold the special tokens.")
        text_lengths = _truncated(text_lengths, shape.cut_to - added)
    lengths = part_lengths(parts, text_lengths)
    ids, offsets, *_ = fill_template(parts, texts, lengths)
    columns = {"input_ids": (ids, shape.pad_id or 0), "attention_mask": (np.ones_like(ids), 0)}
    if type_ids:
        types = np.tile([part.type_id for part in parts], len(lengths))
        columns["token_type_ids"] = (np.repeat(types, lengths.ravel()), 0)
    return {name: _as_rows(values, offsets, shape, filler) for name, (values, filler) in columns.items()}


def _as_rows(values: np.ndarray, offsets: Int64s, shape: Shape, filler: int) -> np.ndarray:
    """A matrix or, if the rows differ in length and are not padded, an array of arrays."""
    sizes = np.diff(offsets)
    width = sizes.max(initial=0) if shape.pad_to is None else shape.pad_to
    if (sizes > width).any():
        row = int((sizes > width).argmax())
        raise RowError(row, f"it has {sizes[row]} tokens, more than max_length. Raise that, or give truncation=True.")
    if shape.pad_id is None and (sizes != width).any():
        return np.fromiter(np.split(values.astype(np.int64), offsets[1:-1]), object, len(sizes))
    matrix = np.full((len(sizes), width), filler, np.int64)
    places = np.arange(width)[::-1] if shape.pad_left else np.arange(width)
    matrix[places < sizes[:, None]] = values
    return matrix
