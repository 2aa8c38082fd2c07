"""Which format a file has, or is meant to get."""

import codecs
import fnmatch
from collections.abc import Collection
from pathlib import Path

from .._errors import TokenizerError
from .reading import read_bytes
from .table import FOLDER_FILES, FORMATS, Format

_BY_ENDING = {ending: format for format in FORMATS.values() for ending in format.endings}
HEAD_BYTES = 4096
SUFFIXES = frozenset(Path(f"name{ending}").suffix for ending in _BY_ENDING) - {""}


def named_format(path: Path, *, to_write: bool = False) -> Format | None:
    endings = filter(path.name.lower().endswith, _BY_ENDING)
    fitting = [ending for ending in endings if _BY_ENDING[ending].write or not to_write]
    return _BY_ENDING.get(max(fitting, key=len, default=""))


def stored_format(path: Path) -> Format:
    if format := format_of(path, read_bytes(path, head=HEAD_BYTES)):
        return format
    raise TokenizerError(
        "this is no tokenizer that we know by its content or name: tokenizer.json, vocab.json with merges.txt, "
        "vocab.txt, *.tiktoken, *.model, *.codes, tekken.json or *.gguf."
    )


def format_of(path: Path, head: bytes) -> Format | None:
    """Content decides before the name: Llama 3's `tokenizer.model` is a rank file."""
    head = head.removeprefix(codecs.BOM_UTF8)
    for format in FORMATS.values():
        if format.signature and format.signature.match(head):
            return format
    if named := named_format(path):
        return named
    for format in FORMATS.values():
        if format.resemblance and format.resemblance.match(head):
            return format
    return None


def main_file(folder: Path) -> Path:
    for pattern in FOLDER_FILES:
        found = sorted(path for path in folder.glob(pattern) if path.is_file())
        if len(found) > 1:
            raise TokenizerError(f"the folder holds both {found[0].name} and {found[1].name}. Name the file to load.")
        if found:
            return found[0]
    if (folder / "vocab.json").is_file():
        return folder / "vocab.json"  # whose reader asks for the merges
    raise FileNotFoundError(f"{folder} holds no tokenizer: none of {', '.join(FOLDER_FILES)}.")


def loaded_instead(folder: Path, names: Collection[str]) -> str | None:
    """A file of the folder that would win over new files of these names."""
    for pattern in FOLDER_FILES:
        if rivals := [path.name for path in folder.glob(pattern) if path.name not in names]:
            return min(rivals)
        if fnmatch.filter(names, pattern):
            break
    return None
