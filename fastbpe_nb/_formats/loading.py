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
from . import hub, openai_names
from .reading import collector_paused, naming
from .table import JSON, SENTENCEPIECE, SUFFIXES, Format, main_file, stored_format
from .transformers_folder import class_options, classes
from .transformers_folder import config as folder
from .transformers_folder.config import FolderConfig
from .validation import validate

# A config speaks of these files, and of no other that happens to lie beside it.
_CONFIGURED = ("tokenizer.json", "vocab.json", "merges.txt", "vocab.txt")


def load_spec(
    path_or_name: StrPath,
    *,
    preset: str | Preset | None = None,
    revision: str | None = None,
    subfolder: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> spec.TokenizerSpec:
    """A folder is read as transformers reads it. A file gives its own ids, whatever lies beside it."""
    preset = None if preset is None else as_preset(preset)
    if not isinstance(path_or_name, str | os.PathLike) or path_or_name == "":
        raise TokenizerError(f"Give the path of a tokenizer or its name on the Hub, not {shown(path_or_name)}.")
    subfolder = _checked_subfolder(subfolder)
    is_name = isinstance(path_or_name, str) and _is_name(path_or_name)
    if is_name and (encoding := openai_names.encoding_of(str(path_or_name))):
        if preset or revision or subfolder:
            raise TokenizerError(
                f"{encoding} is one of OpenAI's encodings: leave out preset=, revision= and subfolder=."
            )
        with naming(Path(encoding)), collector_paused():
            return _checked(openai_names.read(encoding), special_tokens, has_aliases=True)
    repository = str(path_or_name) if is_name else ""
    path = hub.download(repository, revision, subfolder) if is_name else _local_path(path_or_name, revision, subfolder)
    with naming(path):
        file = main_file(path) if path.is_dir() else path
    with naming(file), collector_paused():
        format = stored_format(file)
        if path.is_dir():
            tokenizer = _read_folder(file, format, preset, folder.read_config(path, repository))
        elif file.name in _CONFIGURED:
            tokenizer = folder.with_config(format.read(file, preset), folder.read_config(file.parent))
            tokenizer = _with_origin(tokenizer, []) if format is JSON else tokenizer
        else:
            tokenizer = format.read(file, preset)
        return _checked(tokenizer, special_tokens)


def _checked(
    tokenizer: spec.TokenizerSpec, special_tokens: Mapping[str, int] | None, *, has_aliases: bool = False
) -> spec.TokenizerSpec:
    """Two special tokens may share an id if the user or OpenAI says so. In a file it is a fault."""
    if special_tokens is not None:
        tokenizer, has_aliases = _with_special_tokens(tokenizer, special_tokens), True
    validate(tokenizer, has_aliases=has_aliases)
    return tokenizer


def _is_name(text: str) -> bool:
    """A local path wins, and what ends like a tokenizer's file is a mistyped path."""
    looks_like_file = Path(text).suffix.lower() in SUFFIXES
    could_be_name = hub.could_be_name(text) or openai_names.is_fine_tuned(text)
    return could_be_name and not looks_like_file and not os.path.exists(text)


def _checked_subfolder(subfolder: object) -> str:
    """As the Hub spells it, or "" for none."""
    if subfolder is None:
        return ""
    inner = Path(subfolder) if isinstance(subfolder, str | os.PathLike) else None
    if inner is None or inner.is_absolute() or ".." in inner.parts:
        raise TokenizerError(f"subfolder must be a path inside the folder or repository, not {shown(subfolder)}.")
    return "/".join(inner.parts)


def _local_path(given: StrPath, revision: str | None, subfolder: str) -> Path:
    path = Path(os.path.expanduser(given), subfolder)
    if not os.path.exists(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if revision is not None:
        warn(f"{path} is a local path, so revision={revision!r} does not apply.")
    return path


def _read_folder(file: Path, format: Format, preset: Preset | None, config: FolderConfig) -> spec.TokenizerSpec:
    tokenizer = format.read_configured(file, preset, config) if format.read_configured else format.read(file, preset)
    tokenizer = folder.with_added_tokens(tokenizer, config, config_wins=format.model_only)
    tokenizer = folder.with_config(tokenizer, config)
    if format is JSON:
        return _with_origin(tokenizer, folder.listed_tokens(config))
    if format is SENTENCEPIECE and config.settings.get("tokenizer_class") not in (None, classes.SENTENCEPIECE):
        warn(
            f"{config.folder} has no tokenizer.json, so these are sentencepiece's own ids. transformers' "
            f"{shown(config.class_name)} may renumber them or add tokens: to get its ids, load the folder "
            "that its save_pretrained writes."
        )
    tokenizer = class_options.with_options(tokenizer, config.tokenizer_class, config.settings)
    is_as_in_transformers = format.read_configured is not None and preset is None
    return _with_origin(tokenizer, []) if is_as_in_transformers else tokenizer


def _with_origin(tokenizer: spec.TokenizerSpec, listed: list[spec.AddedToken]) -> spec.TokenizerSpec:
    own = {(token.id, token.content): token for token in tokenizer.added_tokens}
    listed_otherwise = tuple(token for token in listed if own.get((token.id, token.content), token) != token)
    return replace(tokenizer, origin=spec.Origin(tokenizer.pipeline, tokenizer.added_tokens, listed_otherwise))


def _with_special_tokens(tokenizer: spec.TokenizerSpec, tokens: Mapping[str, int]) -> spec.TokenizerSpec:
    if not isinstance(tokens, Mapping) or not all(isinstance(token, str) and token for token in tokens):
        raise TokenizerError(f"special_tokens must map each token to its id, not be {shown(tokens)}.")
    given = {token: spec.AddedToken(require_int(f"The id of {shown(token)}", tokens[token]), token) for token in tokens}
    given_ids = {token.id for token in given.values()}
    own = {token.content: token for token in tokenizer.added_tokens}
    for token in list(own.values()):
        if token.id in given_ids and token.content not in given:
            if "reserved" not in token.content and not token.content.startswith("<SPECIAL_"):
                raise TokenizerError(f"special_tokens gives the id {token.id} away, which {shown(token.content)} has.")
            del own[token.content]  # It only kept the place.
    return replace(tokenizer, added_tokens=tuple((own | given).values()))
