"""A merge a line, as `merges.txt` and subword-nmt's codes list them."""

from itertools import chain
from pathlib import Path

from .._errors import TokenizerError, shown
from .._spec import Merges
from .reading import MAX_ENTRIES, read_lines

_HEADER = "#version:"


def read_merges(path: Path) -> tuple[str | None, Merges]:
    """Return the version in the header, if there is one, and the merges. Any other line with # is a merge too."""
    lines = [line.strip(" ") for line in read_lines(path, MAX_ENTRIES)]
    version = None
    first = next((at for at, line in enumerate(lines) if line), 0)
    if lines[first].lower().startswith(_HEADER):
        version, lines[first] = lines[first][len(_HEADER) :].strip(), ""
    merges = [tuple(line.split(" ")) for line in lines if line]
    if set(map(len, merges)) - {2} or any(merge[0] == _HEADER for merge in merges):
        _refuse_first_bad_line(lines)
    return version, tuple(merges)  # type: ignore[arg-type]


def _refuse_first_bad_line(lines: list[str]) -> None:
    for number, line in enumerate(lines, 1):
        if line and (line.count(" ") != 1 or line.startswith(_HEADER)):
            raise TokenizerError(
                f"line {number} must be two tokens with one space between them, not {shown(line)}. "
                f"Only the first line may be a {_HEADER} header."
            )


def dump_merges(version: str, merges: Merges) -> bytes:
    text = "".join(f"{left} {right}\n" for left, right in merges)
    if not _fits_lines(text, merges):
        merge = next(merge for merge in merges if not _fits_lines(f"{merge[0]} {merge[1]}\n", (merge,)))
        raise TokenizerError(
            f"the merge {shown(merge)} does not fit on a line: its tokens may not be empty, hold a space or a line "
            "end, or look like the header."
        )
    return f"{_HEADER} {version}\n{text}".encode()


def _fits_lines(text: str, merges: Merges) -> bool:
    separated = text.count(" ") == text.count("\n") == len(merges) and "\r" not in text
    return separated and all(chain.from_iterable(merges)) and "\n#version" not in f"\n{text}"
