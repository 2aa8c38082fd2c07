"""Mistral's `tekken.json`: tiktoken's ranks with a pattern. The first ids are special tokens, and the ranks follow."""

import binascii
from operator import itemgetter
from pathlib import Path
from typing import Any

from .. import _presets as presets
from .. import _spec as spec
from .._errors import TokenizerError
from .._regex_dialects import from_rust
from . import tiktoken_ranks
from .reading import Json, expect, member, read_json

# Files up to Mistral's version 7 do not list their special tokens. They have these.
_FIRST_SPECIAL_TOKENS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]"),
    *("[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]"),
    *("[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
)
_VERSIONS_WITHOUT_LIST = ("v1", "v2", "v3", "v7")
_ROLES = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
_MAX_SPECIAL_TOKENS = 1 << 18


def read(path: Path) -> spec.TokenizerSpec:
    document = read_json(path)
    config = member(document, "config", dict)
    special = _special_tokens(document, config)
    listed = member(document, "vocab", list)
    # The file may list more ranks than the model has ids for.
    used = member(config, "default_vocab_size", int) - len(special)
    if not 0 < used <= len(listed):
        raise TokenizerError(f'"default_vocab_size" leaves {used:,} ids for the {len(listed):,} ranks of the file.')
    tokens = _token_bytes(listed[:used])
    vocab = tiktoken_ranks.spelled_vocab(tokens, range(len(special), len(special) + used))
    preset = presets.Preset(pattern=from_rust(member(config, "pattern", str)))
    return tiktoken_ranks.assemble(preset, vocab, {token: place for place, token in enumerate(special)}, _ROLES)


def _special_tokens(document: Json, config: Json) -> list[str]:
    """In the order of their ids. Those that the file does not name get Mistral's fillers."""
    if document.get("special_tokens") is None and config.get("version") in _VERSIONS_WITHOUT_LIST:
        named = list(_FIRST_SPECIAL_TOKENS)
    else:
        entries = [expect(entry, dict, "a special token") for entry in member(document, "special_tokens", list)]
        _require_in_order([entry.get("rank") for entry in entries], "special token")
        named = [member(entry, "token_str", str) for entry in entries]
    count = member(config, "default_num_special_tokens", int)
    if not len(named) <= count <= _MAX_SPECIAL_TOKENS:
        raise TokenizerError(f'"default_num_special_tokens" must be from {len(named):,} to {_MAX_SPECIAL_TOKENS:,}.')
    special = named + [f"<SPECIAL_{place}>" for place in range(len(named), count)]
    if len(set(special)) < count or "" in special:
        raise TokenizerError("a special token is empty or listed twice.")
    return special


def _token_bytes(entries: list[Any]) -> list[bytes]:
    try:
        ranks = list(map(itemgetter("rank"), entries))
        tokens = [binascii.a2b_base64(entry["token_bytes"], strict_mode=True) for entry in entries]
    except (KeyError, TypeError, ValueError):
        raise TokenizerError('each entry of "vocab" must have a "rank", and "token_bytes" in base64.') from None
    _require_in_order(ranks, "token")
    return tokens


def _require_in_order(ranks: list[Any], what: str) -> None:
    if ranks != list(range(len(ranks))):
        place = next(place for place, rank in enumerate(ranks) if rank != place)
        raise TokenizerError(f"{what} {place} (counting from 0) must have the rank {place}. Download the file again.")
