"""From a path or a name to a checked description of a tokenizer."""

import errno
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from .. import _spec as spec
from .._errors import TokenizerError, require_int, shown, warn
from .._presets import Preset, as_preset
from .._types import StrPath
from . import detection, hub
from .reading import Json, collector_paused, naming
from .table import JSON, SENTENCEPIECE, Format
from .transformers_folder import config as folder
from .transformers_folder import stated
from .validation import validate

# A config speaks of these files, and of no other that happens to lie beside it.
_CONFIGURED = ("tokenizer.json", "vocab.json", "merges.txt", "vocab.txt")


def load_spec(
    path_or_name: StrPath,
    *,
    preset: str | Preset | None = None,
    revision: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> spec.TokenizerSpec:
    """A folder is read as transformers reads it. A file gives its own ids, whatever lies beside it."""
    preset = None if preset is None else as_preset(preset)
    path = _locate(path_or_name, revision)
    with naming(path):
        file = detection.main_file(path) if path.is_dir() else path
    with naming(file), collector_paused():
        format = detection.stored_format(file)
        config = folder.read_config(file.parent) if path.is_dir() or file.name in _CONFIGURED else {}
        if preset is None and path.is_dir() and format.stated_preset:
            preset = format.stated_preset(config)
        tokenizer = format.read(file, preset)
        if path.is_dir():
            tokenizer = _as_folder(tokenizer, path, config, format)
        elif file.name in _CONFIGURED:
            tokenizer = folder.with_config(tokenizer, file.parent, config)
        if special_tokens is not None:
            tokenizer = _with_special_tokens(tokenizer, special_tokens)
        validate(tokenizer)
    return tokenizer


def _locate(path_or_name: StrPath, revision: str | None) -> Path:
    if not isinstance(path_or_name, str | os.PathLike) or path_or_name == "":
        raise TokenizerError(f"Give the path of a tokenizer or its name on the Hub, not {shown(path_or_name)}.")
    path = Path(os.path.expanduser(path_or_name))
    if os.path.exists(path):
        if revision is not None:
            warn(f"{path} is a local path, so revision={revision!r} does not apply.")
        return path
    looks_like_file = path.suffix.lower() in detection.SUFFIXES
    if looks_like_file or not isinstance(path_or_name, str) or not hub.could_be_name(path_or_name):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    return hub.download(path_or_name, revision)


def _as_folder(tokenizer: spec.TokenizerSpec, path: Path, config: Json, format: Format) -> spec.TokenizerSpec:
    tokenizer = folder.with_added_tokens(tokenizer, path, config, config_wins=format.model_only)
    tokenizer = folder.with_config(tokenizer, path, config)
    if format is JSON:
        return tokenizer
    if format is SENTENCEPIECE and "tokenizer_class" in config:
        warn(
            f"{path} has no tokenizer.json, so these are sentencepiece's own ids. transformers' "
            f"{shown(config['tokenizer_class'])} may renumber them or add tokens: to get its ids, load the folder "
            "that its save_pretrained writes."
        )
    return stated.with_options(tokenizer, config)


def _with_special_tokens(tokenizer: spec.TokenizerSpec, tokens: Mapping[str, int]) -> spec.TokenizerSpec:
    if not isinstance(tokens, Mapping) or not all(isinstance(token, str) and token for token in tokens):
        raise TokenizerError(f"special_tokens must map each token to its id, not be {shown(tokens)}.")
    added = {token.content: token for token in tokenizer.added_tokens}
    for token, token_id in tokens.items():
        added[token] = spec.AddedToken(require_int(f"The id of {shown(token)}", token_id), token)
    return replace(tokenizer, added_tokens=tuple(added.values()))
