"""The files that transformers keeps beside a tokenizer: roles, added tokens, chat templates and settings."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ... import _spec as spec
from ..._errors import TokenizerError, require_unicode, shown, warn
from ..._roles import ROLES
from ..reading import Json, expect, member, naming, read_json, read_text
from ..tokenizer_json import document as tokenizer_json

CONFIG, ROLE_MAP, ADDED_TOKENS = "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"
CHAT_TEMPLATE, MORE_TEMPLATES = "chat_template.jinja", "additional_chat_templates"
SIDE_FILES = (CONFIG, ROLE_MAP, ADDED_TOKENS, CHAT_TEMPLATE, f"{MORE_TEMPLATES}/*.jinja")

# Any other class makes transformers rebuild the pipeline in that class's way.
GENERIC_CLASS = {"tokenizer_class": "PreTrainedTokenizerFast"}
_CARRIED = ("model_max_length", "model_input_names", "padding_side", "truncation_side", "clean_up_tokenization_spaces")


def read_config(folder: Path) -> Json:
    config = read_json(folder / CONFIG) if (folder / CONFIG).is_file() else {}
    # As in transformers, the older files count only where the config does not list the added tokens itself.
    if "added_tokens_decoder" not in config and (folder / ROLE_MAP).is_file():
        config |= read_json(folder / ROLE_MAP)
    return config


def with_config(tokenizer: spec.TokenizerSpec, folder: Path, config: Json) -> spec.TokenizerSpec:
    """Add what changes no id: roles, chat templates and the settings that we carry."""
    with naming(folder / CONFIG):
        roles, added = dict(tokenizer.roles), {token.content for token in tokenizer.added_tokens}
        for role, entry in _roles(config).items():
            token = member(entry, "content", str) if type(entry) is dict else expect(entry, str, role)
            if token in added or token in tokenizer.model.vocab:
                roles[role] = token
            else:
                warn(f"{folder / CONFIG}: the {role} {shown(token)} has no id, so it is not set.")
        templates = _chat_templates(folder, config)
        default = templates.pop("default", None) or None
        carried = {key: _flat(config[key], key) for key in _CARRIED if key in config}
    if templates:
        carried[MORE_TEMPLATES] = templates
    return replace(tokenizer, roles=roles, chat_template=default, carried=carried)


def _flat(setting: Any, key: str) -> Any:
    """What we only carry must still be fit to pickle and to save."""
    if any(type(item) in (list, dict) for item in (setting if type(setting) is list else [setting])):
        raise TokenizerError(f'"{key}" cannot be {shown(setting)}.')
    return setting


def _roles(config: Json) -> Json:
    """Each role's entry. As in transformers, a model may have roles of its own, such as `image_token`."""
    named = config.get("extra_special_tokens")
    return {
        role: entry
        for role, entry in (config | named if type(named) is dict else config).items()
        if entry and (role in ROLES or (role.endswith("_token") and _spells_token(entry)))
    }


def _spells_token(entry: Any) -> bool:
    return type(entry.get("content") if type(entry) is dict else entry) is str


def _chat_templates(folder: Path, config: Json) -> dict[str, str]:
    """By name. Template files win over the config."""
    files = {path.stem: path for path in sorted((folder / MORE_TEMPLATES).glob("*.jinja"))}
    if (folder / CHAT_TEMPLATE).is_file():
        files["default"] = folder / CHAT_TEMPLATE
    stored = config.get("chat_template") or {}
    if files:
        stored = {}
        for name, path in files.items():
            with naming(path):
                stored[name] = read_text(path)
    elif type(stored) is list:
        entries = [expect(entry, dict, "a chat template in a list") for entry in stored]
        stored = {member(entry, "name", str): member(entry, "template", str) for entry in entries}
    elif type(stored) is not dict:
        stored = {"default": stored}
    require_unicode([expect(text, str, "a chat template") for text in stored.values()], "a chat template")
    return dict(stored)


def with_added_tokens(
    tokenizer: spec.TokenizerSpec, folder: Path, config: Json, *, config_wins: bool
) -> spec.TokenizerSpec:
    """Add the tokens that the config or `added_tokens.json` lists, under the ids stated there."""
    with naming(folder / CONFIG):
        listed = [_numbered(key, entry) for key, entry in member(config, "added_tokens_decoder", dict, {}).items()]
        special = {token.content: token for token in _special_tokens(config)}
    if not listed and (folder / ADDED_TOKENS).is_file():
        with naming(folder / ADDED_TOKENS):
            for content, token_id in read_json(folder / ADDED_TOKENS).items():
                is_special = content in special
                listed.append(
                    spec.AddedToken(expect(token_id, int, "an id"), content, is_special, normalized=not is_special)
                )
    vocab = tokenizer.model.vocab
    listed += [replace(token, id=vocab[content]) for content, token in special.items() if content in vocab]
    from_config = {token.content: token for token in reversed(listed) if token.content}
    own = {token.content: token for token in tokenizer.added_tokens}
    added = own | from_config if config_wins else from_config | own
    return replace(tokenizer, added_tokens=tuple(sorted(added.values(), key=lambda token: token.id)))


def _special_tokens(config: Json) -> Iterator[spec.AddedToken]:
    """The tokens that the config names as special, still without ids."""
    more = config.get("extra_special_tokens") or []
    more = list(more.values()) if type(more) is dict else expect(more, list, '"extra_special_tokens"')
    for entry in (*_roles(config).values(), *member(config, "additional_special_tokens", list, []), *more):
        if entry:
            flags = entry if type(entry) is dict else {"content": entry}
            yield _numbered("0", flags | {"special": True})


def _numbered(key: str, entry: Any) -> spec.AddedToken:
    if not (key.isascii() and key.isdigit() and len(key) < 20):
        raise TokenizerError(f"the keys of added_tokens_decoder must be ids, not {shown(key)}.")
    special = member(expect(entry, dict, "an added token"), "special", bool, False)
    defaults = tokenizer_json.write_added_token(spec.AddedToken(0, "", special, normalized=not special))
    return tokenizer_json.read_added_token(defaults | entry | {"id": int(key)})


def side_files(tokenizer: spec.TokenizerSpec, pipeline: Mapping[str, Any]) -> dict[str, bytes]:
    """What goes beside the model's files, by name. `pipeline` names transformers' class and its options."""
    carried = dict(tokenizer.carried)
    templates = carried.pop(MORE_TEMPLATES, {})
    added = sorted(tokenizer.added_tokens, key=lambda token: token.id)
    config = {
        **pipeline,
        "clean_up_tokenization_spaces": False,
        **carried,
        **dict(sorted(tokenizer.roles.items())),
        "added_tokens_decoder": {token.id: tokenizer_json.write_added_token(token) for token in added},
    }
    written = {}
    if templates:
        default = {"default": tokenizer.chat_template} if tokenizer.chat_template else {}
        config["chat_template"] = [{"name": name, "template": text} for name, text in (default | templates).items()]
    elif tokenizer.chat_template:
        written[CHAT_TEMPLATE] = tokenizer.chat_template.encode()
    return written | {CONFIG: f"{json.dumps(config, indent=2)}\n".encode()}
