"""Tell whether a file is still the one that was listed, without reading it."""

import os
import socket
from collections.abc import Collection
from dataclasses import replace

from pyarrow import fs

from .._errors import TokenizerError
from .._threads import ordered_map
from .locations import REMOTE_THREADS, File

_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "created")  # as stores and fsspec's file systems name it


def stamped(file: File) -> File:
    """Note what changes with any write, also with one that keeps the size and the time."""
    if file.scheme:
        return replace(file, stamp=("", _version(file)))
    return replace(file, stamp=(socket.gethostname(), os.stat(file.path).st_ctime_ns))


def _version(file: File) -> object:
    if file.fsspec:
        details = file.fsspec.info(file.path)
    else:
        with file.open() as handle:
            details = handle.metadata()
    return next((details[key] for key in _VERSION_KEYS if key in details), None)


def require_unchanged(files: Collection[File]) -> None:
    threads = REMOTE_THREADS if len(files) > 1 and any(file.scheme for file in files) else 1
    for file, unchanged in zip(files, list(ordered_map(_is_unchanged, files, threads)), strict=True):
        if not unchanged:
            raise TokenizerError(
                f"{file.name} was changed, replaced or removed while the job read it. "
                "Run the job again when nothing is writing to its inputs."
            ) from None


def _is_unchanged(file: File) -> bool:
    host, version = file.stamp or (None, None)
    try:
        if not file.scheme:
            now = os.stat(file.path)
            # A worker on another machine may read its own copy, which has the same size and time but not this one.
            same_version = host != socket.gethostname() or now.st_ctime_ns == version
            return (now.st_size, now.st_mtime_ns) == (file.size, file.modified) and same_version
        if file.fsspec:
            file.fsspec.invalidate_cache(file.path)
        if version is not None:
            return _version(file) == version
        info = file.filesystem.get_file_info(file.path)
        return info.type == fs.FileType.File and (info.size, info.mtime_ns) == (file.size, file.modified)
    except (FileNotFoundError, NotADirectoryError):
        return False
