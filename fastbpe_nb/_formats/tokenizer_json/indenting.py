"""Indented JSON with a token, merge or piece a line. The long lists go through the C encoder in bulk."""

import json
from collections.abc import Iterable
from json.encoder import encode_basestring
from operator import itemgetter
from typing import Any

from .scores import format_score


def layout(value: Any, indent: str = "") -> str:
    if not (isinstance(value, dict | list | tuple) and value):
        return json.dumps(value, ensure_ascii=False)
    inner = indent + "  "
    between = f",\n{inner}"
    if isinstance(value, dict):
        if set(map(type, value.values())) == {int}:
            body = json.dumps(value, ensure_ascii=False, separators=(between, ": "))[1:-1]
        else:
            body = between.join(f"{encode_basestring(key)}: {layout(item, inner)}" for key, item in value.items())
        return f"{{\n{inner}{body}\n{indent}}}"
    if isinstance(value[0], dict):
        body = between.join(layout(item, inner) for item in value)
    elif isinstance(value[0], tuple) and len(value[0]) == 2:
        pairs = map(", ".join, zip(_column(value, 0), _column(value, 1), strict=True))
        body = "[" + f"]{between}[".join(pairs) + "]"
    else:
        return json.dumps(value, ensure_ascii=False)
    return f"[\n{inner}{body}\n{indent}]"


def _column(pairs: Any, side: int) -> Iterable[str]:
    """Tokens, or scores spelled for tokenizers' parser."""
    spell = encode_basestring if isinstance(pairs[0][side], str) else format_score
    return map(spell, map(itemgetter(side), pairs))
