"""The post-processors of `tokenizer.json` that put special tokens around a text. Each becomes a `Template`."""

from collections.abc import Callable
from typing import Any

from ... import _spec as spec
from ..._errors import TokenizerError, shown
from ..reading import Json, expect, member, pair_of

MAX_TEMPLATE_IDS = 2048


def _read_template(step: Json) -> tuple[spec.PostProcessor, ...]:
    special_tokens, room = member(step, "special_tokens", dict), MAX_TEMPLATE_IDS

    def read_part(part: Any) -> spec.TemplatePart:
        nonlocal room  # Counted as we go: many parts may name one long list of ids.
        is_text = "Sequence" in expect(part, dict, "a part of a template")
        body = member(part, "Sequence" if is_text else "SpecialToken", dict)
        name = member(body, "id", str)
        if not is_text and name not in special_tokens:
            raise TokenizerError(f"the template uses {shown(name)}, which its special_tokens do not list.")
        content: Any = name if is_text else tuple(member(member(special_tokens, name, dict), "ids", list))
        room -= 0 if is_text else max(len(content), 1)
        if room < 0:
            raise TokenizerError(f"the template adds too many tokens. The limit is {MAX_TEMPLATE_IDS:,}.")
        return spec.TemplatePart(content, member(body, "type_id", int))

    single, pair = (tuple(map(read_part, member(step, key, list))) for key in ("single", "pair"))
    return (spec.Template(single, pair),)


def _cls_and_sep(step: Json) -> list[tuple[int, ...]]:
    return [(pair_of(step.get(key), str, int, f'"{key}"')[1],) for key in ("cls", "sep")]


def _read_bert(step: Json) -> tuple[spec.PostProcessor, ...]:
    return (spec.bert_template(*_cls_and_sep(step)),)


def _read_roberta(step: Json) -> tuple[spec.PostProcessor, ...]:
    offsets = spec.ByteLevel(member(step, "add_prefix_space", bool), member(step, "trim_offsets", bool))
    return offsets, spec.roberta_template(*_cls_and_sep(step))


TEMPLATE_READERS: dict[str, Callable[[Json], tuple[spec.PostProcessor, ...]]] = {
    "TemplateProcessing": _read_template,
    "BertProcessing": _read_bert,
    "RobertaProcessing": _read_roberta,
}


def write_template(template: spec.Template, spellings: list[str | None]) -> Json:
    special_tokens: Json = {}

    def write_part(part: spec.TemplatePart) -> Json:
        if isinstance(part.content, str):
            return {"Sequence": {"id": part.content, "type_id": part.type_id}}
        tokens = [spellings[token_id] for token_id in part.content]
        name = tokens[0] if len(tokens) == 1 else str(part.content)
        while name in special_tokens and special_tokens[name]["ids"] != part.content:
            name = f"{name}'"
        special_tokens[str(name)] = {"id": name, "ids": part.content, "tokens": tokens}
        return {"SpecialToken": {"id": name, "type_id": part.type_id}}

    single, pair = list(map(write_part, template.single)), list(map(write_part, template.pair))
    return {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": special_tokens}
