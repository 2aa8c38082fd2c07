"""From a path or a name to a checked description of a tokenizer."""

import errno
import os
from pathlib import Path

from .. import _spec as spec
from .._errors import TokenizerError
from .._presets import Preset
from . import folder, hub, tokenizer_json
from .reading import naming
from .validation import validate


def load_spec(
    path_or_name: str | os.PathLike[str], *, preset: str | Preset | None = None, revision: str | None = None
) -> spec.TokenizerSpec:
    path = Path(path_or_name)
    if not path.exists():
        if path.suffix == ".json" or not (isinstance(path_or_name, str) and hub.could_be_name(path_or_name)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        path = hub.download(path_or_name, revision, [])
    file = path / "tokenizer.json" if path.is_dir() else path
    with naming(file):
        if preset is not None:
            raise TokenizerError("the file says how it splits text, so leave out preset=.")
        tokenizer = tokenizer_json.read(file)
        if file.name == "tokenizer.json":
            config = folder.read_config(file.parent)
            if path.is_dir():
                tokenizer = folder.with_added_tokens(tokenizer, path, config)
            tokenizer = folder.with_config(tokenizer, file.parent, config)
        validate(tokenizer)
    return tokenizer
