"""Tokenizers by name, from the Hugging Face Hub."""

import re
from pathlib import Path
from typing import Any

from .._errors import TokenizerError, import_extra
from .table import FOLDER_FILES, FORMATS, JSON
from .transformers_folder import config as folder

_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_OLDER_FILES = [
    pattern for format in FORMATS.values() if format is not JSON for pattern in format.folder_files + format.companions
]


def could_be_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def download(name: str, revision: str | None) -> Path:
    """The cached folder of a repository's tokenizer. Older formats are fetched only if it has no tokenizer.json."""
    try:
        found = _fetch(name, revision, ["tokenizer.json", *folder.SIDE_FILES])
        if not (found / "tokenizer.json").is_file():
            found = _fetch(name, revision, _OLDER_FILES)
    except Exception as error:  # The client raises its HTTP library's errors too, and they share no other base.
        # It gives the status and the cause on a line each, and then general advice.
        lines = [line for line in str(error).splitlines() if line]
        reason = " ".join(lines[:2]) or type(error).__name__
        kind = TokenizerError if isinstance(error, TokenizerError) else FileNotFoundError
        raise kind(
            f"{name} is no local file or folder, and loading it from the Hugging Face Hub failed: {reason}"
        ) from error
    if not any(any(found.glob(pattern)) for pattern in FOLDER_FILES):
        raise FileNotFoundError(
            f"{name} is no local file or folder, and on the Hugging Face Hub it holds no tokenizer: "
            f"none of {', '.join(FOLDER_FILES)}."
        )
    return found


def _fetch(name: str, revision: str | None, patterns: list[str]) -> Path:
    client = import_extra("huggingface_hub", "hub")

    class TerminalBar(import_extra("huggingface_hub.utils", "hub").tqdm):  # type: ignore[misc]
        """The client's own bar also goes into pipes and logs, and stays there even if every file was cached."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": options.get("disable") or None, "leave": False})

    return Path(client.snapshot_download(name, revision=revision, allow_patterns=patterns, tqdm_class=TerminalBar))
