"""Compiled kernels on disk, one file for each kernel, signature and machine.

Numba's own cache misses a change in an inlined function of another file, ignores bounds checking,
raises when no folder is writable, and keeps an index that processes can overwrite for each other.
It serves only where a Numba lacks one of the private hooks that this cache needs.
"""

import hashlib
import logging
import os
import pickle
import re
import stat
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import llvmlite
import numba

from .._storage.atomic import write_atomically

LAYOUT = 1
"""Of a cached file: a CRC-32 in 4 bytes, then Numba's pickle. This number stands for this file in the digests."""
DAY = 86_400
KEEP_UNUSED = 30 * DAY
_OUR_NAMES = re.compile(r"\w+-[0-9a-f]{32}|\.[0-9a-f]{32}\.partial")
_RELATIVE_IMPORT = re.compile(r"^ *from (\.+)([a-z][\w.]*) import", re.MULTILINE)
_NUMBA_HOOKS = (
    "core.compiler.CompileResult._rebuild",
    "core.compiler.CompileResult._reduce",
    "core.serialize.dumps",
    "core.codegen.CPUCodegen.magic_tuple",
)
_NO_PLACE = (
    "There is no place to keep compiled kernels. "
    "Set NUMBA_CACHE_DIR to a writable folder, or every run will compile them again."
)

log = logging.getLogger("fastbpe_nb")


@cache
def cache_folders() -> tuple[Path, ...]:
    """Kernels are read from all of these and written to the last. A read-only cache, as in an image, still serves."""
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    root = os.path.abspath(chosen) if chosen else os.path.expanduser("~/.cache")
    usual = Path(root, "fastbpe_nb", "kernels")
    if not usual.is_absolute():  # There is no home.
        return _private_temporary_folder()
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
    return (usual,) if os.access(usual, os.W_OK) else (usual, *_private_temporary_folder())


def _private_temporary_folder() -> tuple[Path, ...]:
    """Loading a kernel runs its code, so the folder must be one that nobody else could have filled."""
    import tempfile

    with suppress(OSError, AttributeError):  # Windows has no getuid.
        folder = Path(tempfile.gettempdir(), f"fastbpe_nb-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077:
            return (folder,)
    return ()


@cache
def _source_digest(path: Path) -> str:
    """Digest a kernel file and, through their digests, the kernel files that it imports."""
    source = path.read_bytes()
    digests = []
    for dots, module in _RELATIVE_IMPORT.findall(source.decode()):
        package = path.parents[len(dots) - 1]
        imported = package.joinpath(*module.split(".")).with_suffix(".py")
        if imported.stem != "compile_cache":
            digests.append(_source_digest(imported))
    return hashlib.sha256(source + "".join(digests).encode()).hexdigest()


@cache
def _say_once(level: int, message: str) -> None:
    log.log(level, message)


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4, "little")


def _read(path: Path) -> bytes | None:
    """Damaged machine code would crash the process, so a file that fails its checksum counts as missing."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    if len(stored) <= 4 or stored[:4] != _checksum(stored[4:]):
        return None
    with suppress(OSError):
        if path.stat().st_mtime < time.time() - DAY:
            os.utime(path)
    return stored[4:]


@cache
def _remove_unused(folder: Path) -> None:
    """Upgrades leave files behind. Age tells them from those of another installation, since reading renews it."""
    for path in folder.iterdir():
        with suppress(OSError):
            if _OUR_NAMES.fullmatch(path.name) and path.stat().st_mtime < time.time() - KEEP_UNUSED:
                path.unlink()


def keep_on_disk(dispatcher: Any, *, needs_runtime: bool) -> None:
    """Give a kernel its cache. Only Numba's own cache starts Numba's runtime for the code that it loads."""
    if not needs_runtime and _has_hooks(dispatcher):
        dispatcher._cache = CompileCache(dispatcher.py_func)
    elif not numba.config.BOUNDSCHECK:  # Numba's cache would mix checked and unchecked code.
        try:
            dispatcher.enable_caching()
        except RuntimeError:
            _say_once(logging.WARNING, _NO_PLACE)


def _has_hooks(dispatcher: Any) -> bool:
    try:
        attrgetter(*_NUMBA_HOOKS)(numba)
        stock_methods = {name for name in dir(dispatcher._cache) if not name.startswith("_")}
    except AttributeError:
        return False
    return stock_methods <= set(dir(CompileCache))


class CompileCache:
    """Stands in for the cache of one Numba dispatcher, and has the methods that it calls."""

    cache_path = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__name__
        self._module = function.__module__  # Loading imports it, so a file that has moved must compile anew.
        # Read now: by the first call an upgrade may have replaced the source that this process runs.
        self._digest = _source_digest(Path(function.__code__.co_filename))

    def _file_name(self, signature: Any, context: Any) -> str:
        processor = context.codegen().magic_tuple()
        tools = (numba.__version__, llvmlite.__version__, sys.implementation.cache_tag, processor)
        key = (LAYOUT, self._module, self._digest, str(signature), tools, bool(numba.config.BOUNDSCHECK))
        return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        for folder in cache_folders():
            if payload := _read(folder / name):
                return numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        _say_once(logging.INFO, "Compiling kernels for this machine. Later runs load them from a cache.")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        payload = numba.core.serialize.dumps(result._reduce())
        name = self._file_name(signature, result.target_context)
        for folder in cache_folders()[-1:]:
            with suppress(OSError):
                write_atomically(folder / name, _checksum(payload) + payload)
                _remove_unused(folder)
                return
        _say_once(logging.WARNING, _NO_PLACE)

    def enable(self) -> None:
        """It is always on."""

    def disable(self) -> None:
        """It is always on."""

    def flush(self) -> None:
        """A file's name holds all that its code depends on, so none goes stale."""
