"""Compiled kernels on disk, one file for each kernel, signature and machine.

Numba's own cache misses a change in an inlined function of another file, ignores bounds checking,
raises when no folder is writable, and keeps an index that processes can overwrite for each other.
"""

import hashlib
import logging
import os
import pickle
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from .._files import write_atomically

log = logging.getLogger("fastbpe_nb")


def cache_folder() -> Path:
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(chosen or os.path.expanduser("~/.cache"), "fastbpe_nb", "kernels")


@cache
def _source_digest(path: Path) -> str:
    """Digest a kernel file and, through their digests, the kernel files that it imports."""
    source = path.read_bytes()
    imported = re.findall(rb"^from \.(\w+) import", source, re.MULTILINE)
    digests = [_source_digest(path.with_name(f"{name.decode()}.py")) for name in imported]
    return hashlib.sha256(source + "".join(digests).encode()).hexdigest()


@cache
def _say_once(level: int, message: str) -> None:
    log.log(level, message)


class CompileCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__name__
        self._source = Path(function.__code__.co_filename)

    def _path(self, signature: Any, context: Any) -> Path:
        toolchain = (numba.__version__, sys.implementation.cache_tag, context.codegen().magic_tuple())
        key = (_source_digest(self._source), str(signature), toolchain, bool(numba.config.BOUNDSCHECK))
        return cache_folder() / f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            payload = pickle.loads(self._path(signature, context).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _say_once(logging.INFO, "Compiling kernels for this machine. Later runs load them from a cache.")
            return None
        return compiler.CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            write_atomically(self._path(signature, result.target_context), serialize.dumps(result._reduce()))
        except OSError:
            advice = "Set NUMBA_CACHE_DIR to a writable folder, or every run will compile them again."
            _say_once(logging.WARNING, f"Cannot keep compiled kernels in {cache_folder()}. {advice}")
