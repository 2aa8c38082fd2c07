"""From a tokenizer to files."""

import os
from pathlib import Path

from .. import _spec as spec
from .._errors import require_choice
from .._files import write_atomically
from . import folder, tokenizer_json


def save_spec(tokenizer: spec.TokenizerSpec, path: str | os.PathLike[str], *, format: str | None = None) -> None:
    path = Path(path)
    format = require_choice("format", format or ("json" if path.suffix else "transformers"), ("json", "transformers"))
    if format == "json":
        write_atomically(path, tokenizer_json.dumps(tokenizer))
    else:
        for name, data in folder.files(tokenizer).items():
            write_atomically(path / name, data)
