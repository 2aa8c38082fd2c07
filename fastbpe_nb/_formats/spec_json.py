"""Our own format: a whole `TokenizerSpec` as JSON. Pickles and token datasets hold it, and jobs hash it.

    {"format": "fastbpe_nb tokenizer", "version": 1, "spec": {"type": "TokenizerSpec", "model": {"type": "Bpe", ...}}}

A part is written as its class's name and its fields, so a field that is added to `_spec.py` is covered at once.
Fields that have their default are left out, so the tokenizers that do not use the new field keep their bytes.
The names and the defaults in `_spec.py` are thus part of the format.
"""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from .. import _spec as spec
from .._errors import TokenizerError, shown
from .reading import collector_paused
from .tokenizer_json.models import require_pairs
from .tokenizer_json.steps import MAX_STEPS, MAX_TEMPLATE_IDS
from .transformers_folder.config import check_settings
from .validation import validate

_FORMAT = "fastbpe_nb tokenizer"
_VERSION = 1
_PARTS = {name: kind for name, kind in vars(spec).items() if isinstance(kind, type) and is_dataclass(kind)}


def dumps(tokenizer: spec.TokenizerSpec) -> bytes:
    # The order in which roles and settings were given means nothing.
    roles, carried = dict(sorted(tokenizer.roles.items())), dict(sorted(tokenizer.carried.items()))
    document = {"format": _FORMAT, "version": _VERSION, "spec": replace(tokenizer, roles=roles, carried=carried)}
    return json.dumps(document, default=_written, check_circular=False, separators=(",", ":")).encode()


def _written(part: Any) -> Any:
    if isinstance(part, bytes):
        return part.hex()
    given = [field.name for field in fields(part) if getattr(part, field.name) != field.default]
    return {"type": type(part).__name__} | {name: getattr(part, name) for name in given}


def loads(data: bytes) -> spec.TokenizerSpec:
    """Every field gets its annotated type. Whether the values fit together is for `checked` to say."""
    try:
        with collector_paused():
            return _read_document(json.loads(data))
    except (ValueError, TypeError, RecursionError) as error:
        raise TokenizerError(f"The stored tokenizer cannot be read: {str(error).rstrip('.')}.") from None


def checked(tokenizer: spec.TokenizerSpec) -> spec.TokenizerSpec:
    """What the readers of the other formats see to, for a file from elsewhere."""
    try:
        _check_sizes(tokenizer)
        validate(tokenizer, has_aliases=True, warns=False)
        check_settings(tokenizer.carried)
        for role, token in tokenizer.roles.items():
            if token not in tokenizer.vocab:
                raise TokenizerError(f"the role {shown(role)} goes to {shown(token)}, which is not in the vocabulary.")
    except (TokenizerError, OverflowError) as error:
        raise TokenizerError(f"The stored tokenizer cannot be read: {error}") from None
    return tokenizer


def _check_sizes(tokenizer: spec.TokenizerSpec) -> None:
    stages = (tokenizer.normalizers, tokenizer.pre_tokenizers, tokenizer.post_processors, tokenizer.decoders or ())
    parts = (*tokenizer.template.single, *tokenizer.template.pair)
    template_ids = sum(len(part.content) for part in parts if isinstance(part.content, tuple))
    if max(map(len, stages)) > MAX_STEPS or template_ids > MAX_TEMPLATE_IDS:
        raise TokenizerError(f"it has over {MAX_STEPS} steps of one kind, or {MAX_TEMPLATE_IDS:,} ids in its template.")


def _read_document(document: Any) -> spec.TokenizerSpec:
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise ValueError("it has another format")
    if document.get("version") != _VERSION:
        raise ValueError(f"it has the version {shown(document.get('version'))}, so upgrade fastbpe_nb")
    return _read(document.get("spec"), spec.TokenizerSpec)


def _read(value: Any, annotation: Any) -> Any:
    """What `value` stands for in a field of this type. A ValueError says that it stands for nothing there."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return _read(value, next((each for each in arguments if _is_written_as(each, value)), arguments[0]))
    if not _is_written_as(annotation, value):
        raise ValueError(f"{shown(value)} is no {getattr(annotation, '__name__', annotation)}")
    if origin is Mapping:
        _require_types(value.values(), arguments[1])
    elif annotation is bytes:
        return bytes.fromhex(value)
    elif isinstance(value, list):
        return _read_tuple(value, arguments or (object, ...))
    elif isinstance(value, dict):
        kind = _PARTS[value.pop("type")]
        annotations = {field.name: field.type for field in fields(kind)}
        return kind(**{name: _read(item, annotations.get(name, object)) for name, item in value.items()})
    return value


def _is_written_as(annotation: Any, value: Any) -> bool:
    origin = get_origin(annotation)
    if origin is Literal:
        return value in get_args(annotation)
    if isinstance(value, dict) and origin is not Mapping:
        return value.get("type") in _PARTS and annotation in (object, _PARTS[value["type"]])
    json_types = {tuple: list, Mapping: dict, bytes: str}
    return annotation is object or type(value) is json_types.get(origin or annotation, annotation)


def _read_tuple(items: list[Any], arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The long ones, which are pieces, scores, ranks and merges, are checked without a Python loop."""
    if arguments[-1] is not ...:
        return tuple(_read(*each) for each in zip(items, arguments, strict=True))
    if arguments[0] in (str, int, float):
        _require_types(items, arguments[0])
        return tuple(items)
    if arguments[0] == tuple[str, str]:
        require_pairs(items, str, str, "merge")
        return tuple(map(tuple, items))
    return tuple(_read(item, arguments[0]) for item in items)


def _require_types(items: Any, kind: Any) -> None:
    others = set(map(type, items)) - ({int, float} if kind is float else {kind})
    if others and kind is not Any:
        raise ValueError(f"a {others.pop().__name__} stands where a {kind.__name__} must")
