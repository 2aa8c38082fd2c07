"""Tokenizers by name, from the Hugging Face Hub."""

import glob
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._errors import TokenizerError, import_extra
from .table import FORMATS, JSON
from .transformers_folder import config as folder

_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FIRST_FILES = [JSON.file_name, *folder.SIDE_FILES, *folder.MODEL_FILES]
_OLDER_FORMATS = [format for format in FORMATS.values() if format is not JSON and not format.holds_weights]
_OLDER_FILES = [pattern for format in _OLDER_FORMATS for pattern in format.folder_files + format.companions]
_MAIN_FILES = [pattern for format in (JSON, *_OLDER_FORMATS) for pattern in format.folder_files]


def could_be_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def download(name: str, revision: str | None, subfolder: str) -> Path:
    """The cached folder of a repository's tokenizer. Older formats are fetched only if it has no tokenizer.json."""
    inside = glob.escape(f"{subfolder}/") if subfolder else ""
    try:
        found = fetch(name, revision, [inside + pattern for pattern in _FIRST_FILES]) / subfolder
        if not (found / JSON.file_name).is_file():
            # To the client, `*.model` also matches in deeper folders, where such a file may hold weights.
            older = [inside + pattern for pattern in _OLDER_FILES]
            found = fetch(name, revision, older, unwanted=[f"{inside}*/*"]) / subfolder
    except Exception as error:  # The client raises its HTTP library's errors too, and they share no other base.
        # It gives the status and the cause on a line each, and then general advice.
        lines = [line for line in str(error).splitlines() if line]
        reason = " ".join(lines[:2]) or type(error).__name__
        kind = TokenizerError if isinstance(error, TokenizerError) else FileNotFoundError
        raise kind(
            f"{name} is no local file or folder, and loading it from the Hugging Face Hub failed: {reason}"
        ) from error
    if not any(any(found.glob(pattern)) for pattern in _MAIN_FILES):
        raise FileNotFoundError(
            f"{name} is no local file or folder, and on the Hugging Face Hub it holds no tokenizer"
            f"{f' in {subfolder}' if subfolder else ''}: none of {', '.join(_MAIN_FILES)}. "
            "If it is in a folder of the repository, name that with subfolder=. Download a .gguf yourself."
        )
    return found


def fetch(name: str, revision: str | None, wanted: list[str], unwanted: list[str] | None = None) -> Path:
    """The cached folder of a repository, with the files that match a pattern in `wanted` and none in `unwanted`."""
    client = import_extra("huggingface_hub", "hub")
    utilities = import_extra("huggingface_hub.utils", "hub")

    class TerminalBar(utilities.tqdm):  # type: ignore[name-defined]
        """The client's own bar also goes into pipes and logs, and stays there even if every file was cached."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": options.get("disable") or None, "leave": False})

    patterns = {"allow_patterns": wanted, "ignore_patterns": unwanted}
    files: list[str] = []
    with suppress(Exception):  # Offline, `snapshot_download` answers from the cache. Else it says what is wrong.
        files = list(utilities.filter_repo_objects(client.list_repo_files(name, revision=revision), **patterns))
    if not files:
        return Path(client.snapshot_download(name, revision=revision, tqdm_class=TerminalBar, **patterns))
    # File by file, as transformers asks: some mirrors serve a branch's files, but fail to list its commit.
    first = Path(client.hf_hub_download(name, files[0], revision=revision))
    snapshot = first.parents[files[0].count("/")]
    for file in files[1:]:
        client.hf_hub_download(name, file, revision=snapshot.name)  # The folder is named after the commit.
    return snapshot
