"""Tokenizers by name, from the Hugging Face Hub."""

import re
from pathlib import Path

from .._errors import TokenizerError, import_extra
from . import detection, folder

_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_OLDER_FILES = [*detection.FOLDER_FILES[1:], "vocab.json", "encoder.json", "codes.bpe.ids.json"]


def could_be_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def download(name: str, revision: str | None) -> Path:
    """The cached folder of a repository's tokenizer. Older formats are fetched only if it has no tokenizer.json."""
    try:
        client = import_extra("huggingface_hub", "hub")
        found = Path(
            client.snapshot_download(name, revision=revision, allow_patterns=["tokenizer.json", *folder.SIDE_FILES])
        )
        if not (found / "tokenizer.json").is_file():
            found = Path(client.snapshot_download(name, revision=revision, allow_patterns=_OLDER_FILES))
    except Exception as error:  # The client raises its HTTP library's errors too, and they share no other base.
        reason = " ".join(str(error).split()) or type(error).__name__
        kind = TokenizerError if isinstance(error, TokenizerError) else FileNotFoundError
        raise kind(
            f"{name} is no local file or folder, and loading it from the Hugging Face Hub failed: {reason}"
        ) from error
    return found
