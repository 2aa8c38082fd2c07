"""Atomic writes and locks, on the local disk and on object stores."""

import json
import os
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from pyarrow import fs

from .._errors import TokenizerError
from .atomic import give_name, local_draft
from .locations import Location

LEASE = ".lease"
LEASE_SECONDS = 60
_BLOCK = 1 << 23


def draft(folder: Location) -> AbstractContextManager[Path]:
    """Give a local path to write, for `publish` to move into `folder`. What is not published is removed."""
    return local_draft(tempfile.gettempdir() if folder.scheme else folder.path)


def publish(written: Path, target: Location, *, durable: bool = True) -> None:
    """Give a finished draft its final name. A `durable` file is whole even after a power cut."""
    if not target.scheme:
        give_name(written, target.path, durable=durable)
        return
    # An upload that fails midway is closed, and so committed, all the same: it must not have the final name.
    hidden = f"{target.path.rpartition('/')[0]}/{written.name}"
    with written.open("rb") as file, target.filesystem.open_output_stream(hidden, compression=None) as upload:
        while block := file.read(_BLOCK):
            upload.write(block)
    target.filesystem.move(hidden, target.path)


def parent(place: Location) -> Location:
    return Location(place.filesystem, place.path.rpartition("/")[0] or "/", place.scheme)


def write_json(target: Location, value: Any, *, durable: bool = True) -> None:
    with draft(parent(target)) as path:
        path.write_text(json.dumps(value, indent=1) + "\n")
        publish(path, target, durable=durable)


def read_json(place: Location) -> Any:
    """Return None if the file is not there, or is not JSON."""
    with (
        suppress(FileNotFoundError, ValueError, RecursionError),
        place.filesystem.open_input_stream(place.path) as stream,
    ):
        return json.loads(stream.read())
    return None


def names_in(folder: Location) -> list[str]:
    return sorted(info.base_name for info in folder.filesystem.get_file_info(fs.FileSelector(folder.path, True)))


def remove(place: Location) -> None:
    kind = place.filesystem.get_file_info(place.path).type
    if kind == fs.FileType.Directory:
        place.filesystem.delete_dir(place.path)
    elif kind != fs.FileType.NotFound:
        place.filesystem.delete_file(place.path)


@contextmanager
def locked(folder: Location) -> Iterator[None]:
    """Keep other jobs out of a folder. A job that is killed does not keep them out for ever."""
    if folder.scheme:
        with _leased(folder):
            yield
        return
    import fcntl

    descriptor = os.open(folder.path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TokenizerError(f"Another job is writing to {folder.name}. Wait for it, or choose another.") from None
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if this process has forked.
    finally:
        os.close(descriptor)


@contextmanager
def _leased(folder: Location) -> Iterator[None]:
    """An object store has no locks. The holder renews a small file, and others respect it while it is fresh."""
    lease, holder = folder / LEASE, f"{socket.gethostname()}, process {os.getpid()}, job {uuid.uuid4().hex[:8]}"

    def renew() -> None:
        with lease.filesystem.open_output_stream(lease.path) as stream:
            stream.write(json.dumps({"holder": holder, "until": time.time() + LEASE_SECONDS}).encode())

    def keep_renewing() -> None:
        while not ended.wait(LEASE_SECONDS / 6):
            with suppress(OSError):
                renew()

    def require_free() -> None:
        held = read_json(lease)
        if held and held["holder"] != holder and held["until"] > time.time():
            raise TokenizerError(
                f"Another job is writing to {folder.name} ({held['holder']}). If it has died, its hold ends in "
                f"{held['until'] - time.time():.0f} seconds."
            )

    require_free()
    renew()
    require_free()
    ended = threading.Event()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        ended.set()
        renewer.join()
        remove(lease)
