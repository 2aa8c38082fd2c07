"""The one way in which we write: under a hidden name first, and under the final name only when all is there.

This is the part for the local disk, which needs no pyarrow. `store.py` extends it to object stores.
"""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._types import StrPath

_DRAFT_SUFFIX = ".partial"
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def local_draft(folder: StrPath, name: StrPath | None = None) -> Iterator[Path]:
    """Yield a hidden path in `folder`, to make a file or a folder at. What is still there afterwards is removed.

    A write that finds no room does not say where. Its error gets `name`, or else the folder's.
    """
    os.makedirs(folder, exist_ok=True)
    path = Path(folder, f".{uuid.uuid4().hex}{_DRAFT_SUFFIX}")
    try:
        yield path
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None:
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(name or folder)) from error
        raise
    finally:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def is_draft(name: str) -> bool:
    """Whether a file's name is that of a draft, such as a killed process leaves."""
    return name.startswith(".") and name.endswith(_DRAFT_SUFFIX)


def give_name(draft: Path, final: StrPath, *, durable: bool = True) -> None:
    """Rename a finished draft. A `durable` file is whole even after a power cut."""
    if durable and not draft.is_dir():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
    draft.replace(final)


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a draft beside `path`. It takes that name only if the block ends well."""
    with local_draft(Path(path).parent, path) as draft:
        yield draft
        give_name(draft, path)


def write_atomically(path: StrPath, data: bytes) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(data)
