"""Many conversations at once, for datasets and the command line."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from .._arrow.id_rows import IdRows
from .._errors import RowError, TokenizerError, require_int
from .._roles import ROLES
from .._tokenizer import Tokenizer
from .choice import renderer_for
from .encoding import RenderedParts, cut_into_parts, cut_to, encode_parts
from .messages import checked_request, checked_variables


def encode_conversations(
    tokenizer: Tokenizer,
    column: pa.Array | list[Any],
    *,
    template: str | None = None,
    variables: Mapping[str, Any] | None = None,
    add_generation_prompt: bool = False,
    mask: bool = True,
    max_length: int | None = None,
    sampling: Any = None,
    seed: int | None = None,
    first_row: int = 0,
) -> IdRows:
    """Return what `Chat.encode` gives for each row, flat. A null gives no ids. A RowError counts within the column.

    A row is a list of messages, or a dict or struct of "messages" and variables of its own, such as "tools".
    """
    variables = checked_variables(variables or {}) | {"add_generation_prompt": bool(add_generation_prompt)}
    max_length = None if max_length is None else require_int("max_length", max_length, 1)
    renderer = renderer_for(tokenizer, template, has_tools=variables.get("tools") is not None)
    from .forms import Pool, fill_forms

    # A row must not choose the tokens that the template prints as its own, such as `eos_token`.
    used = (renderer.template.variables | {"tools"}) - {"messages", *ROLES, *renderer.template.roles}
    pool, sizes = Pool(), np.full(len(column), -1, np.int64)
    forms = list(fill_forms(renderer, _without_variables(column, used), variables, mask, pool))
    for form in forms:
        sizes[form.rows] = len(form.flags)
    others = np.flatnonzero(sizes < 0)
    other_texts: list[str] = []
    other_flags: list[int] = []
    for row in others.tolist():
        try:
            texts, row_flags = _render_row(tokenizer, template, variables, *_parted(_row(column, row), used), mask)
        except TokenizerError as error:
            raise RowError(row, str(error)) from None
        other_texts += texts
        other_flags += row_flags
        sizes[row] = len(texts)

    rows = np.append(0, np.cumsum(sizes))
    places, flags = np.full(rows[-1], -1, np.int64), np.empty(rows[-1], np.uint8)
    for form in forms:
        where = rows[form.rows, None] + np.arange(len(form.flags))
        places[where], flags[where] = form.places, form.flags
    where = np.flatnonzero(places < 0)
    places[where] = pool.add(pa.array(other_texts, pa.large_string())) + np.arange(len(where))
    flags[where] = other_flags
    parts = RenderedParts(pa.concat_arrays(pool.arrays).take(places), flags, rows)
    options = {"mask": mask, "sampling": sampling, "seed": seed, "first_row": first_row}
    return cut_to(encode_parts(renderer.encoder, parts, **options), max_length)


def _parted(row: Any, used: set[str]) -> tuple[Any, dict[str, Any]]:
    """A row's messages, and those of its other fields that the template reads."""
    if not isinstance(row, dict) or "messages" not in row:
        return row, {}
    return row["messages"], {name: value for name, value in row.items() if name in used and value is not None}


def _without_variables(column: pa.Array | list[Any], used: set[str]) -> pa.Array | list[Any]:
    """The messages of the rows that bring no variables, and nulls for the others."""
    if not isinstance(column, pa.Array):
        return [None if own else messages for messages, own in (_parted(row, used) for row in column)]
    if not pa.types.is_struct(column.type) or "messages" not in column.type.names:
        return column
    fields = dict(zip(column.type.names, column.flatten(), strict=True))
    has_own = np.zeros(len(column), bool)
    for name in used & fields.keys():
        has_own |= fields[name].is_valid().to_numpy(zero_copy_only=False)
    return pa.StructArray.from_arrays([fields["messages"]], ["messages"], mask=pa.array(has_own)).flatten()[0]


def _render_row(
    tokenizer: Tokenizer, template: str | None, variables: dict[str, Any], row: Any, own: dict[str, Any], mask: bool
) -> tuple[list[str], list[int]]:
    variables = variables | own
    if row is None:
        return [], []
    request = checked_request(row, variables, variables["add_generation_prompt"])
    rendering = renderer_for(tokenizer, template, has_tools=variables.get("tools") is not None)(request)
    if mask and rendering.no_mask:
        raise TokenizerError(rendering.no_mask)
    return cut_into_parts(rendering.text, rendering.controls, rendering.assistant)


def _row(column: pa.Array | list[Any], row: int) -> Any:
    if not isinstance(column, pa.Array):
        return column[row]
    try:
        value = _as_written(column[row].as_py(), column.type)
    except (ValueError, RecursionError) as error:
        raise TokenizerError(f"the conversation is not valid UTF-8 or JSON ({error}).") from None
    return (
        {"messages": None, **value}
        if isinstance(value, dict) and "messages" in getattr(column.type, "names", ())
        else value
    )


def _as_written(value: Any, kind: pa.DataType) -> Any:
    """Undo Arrow's typing. A struct has the keys of all rows, and nulls where a row did not have them."""
    if isinstance(value, dict):
        return {name: _as_written(item, kind.field(name).type) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        if pa.types.is_map(kind):
            return {key: _as_written(item, kind.item_type) for key, item in value}
        return [_as_written(item, kind.value_type) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    return json.loads(value) if value is not None and isinstance(kind, pa.JsonType) else value
