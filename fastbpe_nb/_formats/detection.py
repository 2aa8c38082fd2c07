"""Which format a file has, or is meant to get."""

import codecs
import fnmatch
import re
from collections.abc import Collection
from pathlib import Path

from .._errors import TokenizerError
from .reading import read_bytes

FORMATS = ("json", "transformers", "merges", "tiktoken", "sentencepiece", "bert", "subword-nmt")

_BY_ENDING = {
    "merges": ("vocab.json", "merges.txt", "encoder.json", "vocab.bpe"),
    "json": (".json",),
    "tiktoken": (".tiktoken",),
    "sentencepiece": (".model", ".spm"),
    "bert": ("vocab.txt",),
    "subword-nmt": (".bpe", "codes", "codes.txt"),
}
SUFFIXES = (".json", ".txt", ".tiktoken", ".model", ".spm", ".bpe", ".codes")

# A folder's tokenizer is the first of these that it has.
FOLDER_FILES = ("tokenizer.json", "merges.txt", "vocab.bpe", "vocab.txt", "*.model", "*.tiktoken", "codes.bpe")

_RANK_LINE = re.compile(rb"\s*[A-Za-z0-9+/]+=* [0-9]+\s*\n[A-Za-z0-9+/]+=+ [0-9]")
_FIRST_PIECE = re.compile(rb"\n[\x80-\xff]*[\x00-\x7f]\n[\x00-\x09\x0b-\x1f]")
_MERGE_LINE = re.compile(rb"\s*(#version:|[^ \n]+ [^ \n]+ *\r?\n)")


def named_format(path: Path) -> str | None:
    return next((name for name, endings in _BY_ENDING.items() if path.name.lower().endswith(endings)), None)


def stored_format(path: Path) -> str:
    """Content decides before the name: Llama 3's `tokenizer.model` is a rank file."""
    head = read_bytes(path, head=4096).removeprefix(codecs.BOM_UTF8)
    named = named_format(path)
    if _RANK_LINE.match(head):
        return "tiktoken"
    if re.match(rb'\s*\{\s*"version": ?"', head):
        return "json"
    if named:
        return named
    if re.match(rb'\s*\{\s*"', head):
        return "json"
    if _FIRST_PIECE.match(head):
        return "sentencepiece"
    if re.search(rb"^\[(PAD|UNK)\]\s*$", head, re.MULTILINE):
        return "bert"
    if _MERGE_LINE.match(head) and (b"</w>" in head or head.startswith(b"#version:")):
        return "subword-nmt"
    raise TokenizerError(
        "this is no tokenizer that we know by its content or name: tokenizer.json, vocab.json with merges.txt, "
        "vocab.txt, *.tiktoken, *.model or *.codes."
    )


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
