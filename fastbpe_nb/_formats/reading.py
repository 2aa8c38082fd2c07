"""What every reader starts with: a file's bytes, lines or JSON, and errors that name the file."""

import gc
import json
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from .._errors import TokenizerError, shown
from .._spec import MAX_VOCAB_SIZE

MAX_FILE_BYTES = 1 << 28
MAX_ENTRIES = 2 * MAX_VOCAB_SIZE  # counted before parsing, since an entry takes far more memory than file

Json = dict[str, Any]
T = TypeVar("T")
_JSON_NAMES = {
    dict: "an object",
    list: "a list",
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}


class ModelFileError(TokenizerError):
    """An error that already names its file."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the path in front of any TokenizerError that names no file yet."""
    try:
        yield
    except ModelFileError:
        raise
    except TokenizerError as error:
        raise ModelFileError(f"{path}: {error}") from error.__cause__


@contextmanager
def collector_paused() -> Iterator[None]:
    """A vocabulary is many small objects and no cycles. Searching them for cycles as they are made doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES, *, head: int = -1) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise TokenizerError("this is not a regular file. Save the tokenizer in one.")
    if head < 0 and status.st_size > limit:
        raise TokenizerError(f"the file is larger than {limit >> 20} MiB, the limit for its format.")
    with path.open("rb") as file:
        data = file.read(head)
    if not data:
        raise TokenizerError("the file is empty. Download or save it again.")
    if data.startswith(b"version https://git-lfs"):
        raise TokenizerError("this is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return data


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise TokenizerError(f"byte {error.start} is not UTF-8. Save the file as UTF-8.") from None


def read_lines(path: Path, limit: int = MAX_VOCAB_SIZE) -> list[str]:
    """Lines end at LF or CRLF only: tokens may hold the other characters at which `splitlines` cuts."""
    text = read_text(path)
    if "\n" not in text:  # A file of the old Mac OS.
        text = text.replace("\r", "\n")
    if (text := text.removesuffix("\n")).count("\n") >= limit:
        raise TokenizerError(f"the file has more than {limit:,} lines, the limit for its format.")
    return text.split("\n")


def read_json(path: Path, parse_float: Callable[[str], float] | None = None) -> Json:
    with naming(path):
        data = read_bytes(path)
        _require_few_entries(data)
        try:
            document = json.loads(data, parse_float=parse_float)
        except RecursionError:
            raise TokenizerError("the JSON is nested too deeply to be a tokenizer's.") from None
        except ValueError as error:
            raise TokenizerError(f"this is not valid JSON ({error}). Correct it, or download it again.") from None
        return expect(document, dict, "the file's content")


def require_within_limits(name: str, data: bytes) -> None:
    """Refuse to write a file that a load would refuse for its size."""
    if len(data) > MAX_FILE_BYTES:
        raise TokenizerError(f"{name} would be larger than {MAX_FILE_BYTES >> 20} MiB, the limit for loading it.")
    if name.endswith(".json"):
        _require_few_entries(data)


def _require_few_entries(data: bytes) -> None:
    if len(data) > MAX_ENTRIES and _json_entries(data) > MAX_ENTRIES:
        raise TokenizerError(f"the file has more than {MAX_ENTRIES:,} entries, the limit for a tokenizer.")


def _json_entries(data: bytes) -> int:
    """About how many entries parsing would make. A merge or a scored piece has two commas."""
    containers = data.count(b"[") + data.count(b"{")
    return max(data.count(b",") // 2, containers)


def expect(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise TokenizerError(f"{what} must be {_JSON_NAMES[kind]}, not {shown(value)}.")
    return value


def member(parent: Json, key: str, kind: type[T], default: T | None = None) -> T:
    """One member of a JSON object. With a default it may be missing or null."""
    value = parent.get(key)
    if value is not None:
        return expect(value, kind, f'"{key}"')
    if default is None:
        raise TokenizerError(f'"{key}" is missing or null in {shown(parent)}.')
    return default


def pair_of(value: Any, first: type, second: type, what: str) -> tuple[Any, Any]:
    if type(value) is not list or list(map(type, value)) != [first, second]:
        raise TokenizerError(f"{what} must be {_JSON_NAMES[first]} and {_JSON_NAMES[second]}, not {shown(value)}.")
    return value[0], value[1]
