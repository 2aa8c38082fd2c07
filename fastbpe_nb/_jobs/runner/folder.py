"""A job's folder: the manifest that says whose it is, and a receipt for each finished piece of work.

Receipts are small files of their own, so that workers need no word with each other, and are written before
the files that they describe get their names. A piece counts as finished only if its files match its receipt.
"""

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pyarrow import fs

from ..._errors import TokenizerError
from ..._storage.atomic import is_draft
from ..._storage.locations import Location
from ..._storage.store import LEASE, locked, names_in, publish, read_json, remove, write_json
from ..._threads import ordered_map
from .tasks import Task, TaskMonitor

MANIFEST, VERSION = "_manifest.json", 1
_PROGRESS = ".progress"
_BLOCK = 1 << 20
_REMOTE_THREADS = 16

Receipt = dict[str, Any]


def _checked(stream: Any, name: str) -> dict[str, Any]:
    size = checksum = 0
    with stream:
        while block := stream.read(_BLOCK):
            size, checksum = size + len(block), zlib.crc32(block, checksum)
    return {"name": name, "bytes": size, "crc32": f"{checksum:08x}"}


def scratch_of(folder: Location) -> Location:
    return folder / _PROGRESS


def commit(folder: Location, receipt: Receipt, drafts: dict[str, Path], monitor: TaskMonitor) -> Receipt:
    """Record a piece of work, and give its drafts their names."""
    receipt = receipt | {"files": [_checked(path.open("rb"), name) for name, path in drafts.items()]}
    receipt["crc32"] = _checksum(receipt)
    write_json(scratch_of(folder) / f"{receipt['name']}.receipt", receipt, durable=False)
    for name, path in drafts.items():
        if folder.scheme:
            publish(path, folder / name)
        else:  # Out of the draft's hands, so that this core can go on while the disk takes the file.
            monitor.later(partial(publish, path.rename(path.with_suffix(".whole")), folder / name))
    return receipt


def _checksum(receipt: Receipt) -> str:
    rest = {key: value for key, value in receipt.items() if key != "crc32"}
    return f"{zlib.crc32(json.dumps(rest, sort_keys=True).encode()):08x}"


def _is_receipt(value: Any) -> bool:
    """With its checksum right it is as we wrote it, so that nothing else need check its parts."""
    return isinstance(value, dict) and value.get("crc32") == _checksum(value)


def is_intact(folder: Location, receipt: Receipt) -> bool:
    try:
        return all(
            _checked(folder.filesystem.open_input_stream((folder / file["name"]).path), file["name"]) == file
            for file in receipt["files"]
        )
    except FileNotFoundError:
        return False


class JobFolder:
    """Held by the process that runs the job."""

    def __init__(self, place: Location) -> None:
        self.place = place
        self.earlier: dict[str, Any] = {}  # the manifest that was here
        self._header: dict[str, Any] = {}
        self._finished: dict[int, list[Receipt]] = defaultdict(list)

    def read(self, kind: str) -> None:
        """Refuse a folder that holds anything but a job of this kind."""
        names = [name for name in names_in(self.place) if name not in (LEASE, _PROGRESS)]
        if all(map(is_draft, names)):
            return
        earlier = read_json(self.place / MANIFEST)
        if earlier is None and MANIFEST in names:
            raise self._damaged()
        if not isinstance(earlier, dict) or earlier.get("kind") != kind:
            raise TokenizerError(
                f"{self.place.name} already holds other files, such as {names[-1]}. Choose a new or empty folder."
            )
        if earlier.get("version") not in range(1, VERSION + 1):
            raise TokenizerError(f"{self.place.name} was written by a newer fastbpe-nb. Upgrade to resume it.")
        shards = earlier.get("shards", [])
        if not (
            isinstance(earlier.get("options"), dict) and isinstance(shards, list) and all(map(_is_receipt, shards))
        ):
            raise self._damaged()
        self.earlier = earlier

    def begin(self, kind: str, identity: dict[str, dict[str, Any]]) -> None:
        """Resume the job that is here if all of `identity` has the same fingerprints, or start one."""
        self._header = {"kind": kind, "version": VERSION, "complete": False} | identity
        if not self.earlier:
            remove(scratch_of(self.place))
            write_json(self.place / MANIFEST, self._header)
            return
        try:
            for name, now in identity.items():
                if self.earlier[name]["fingerprint"] != now["fingerprint"]:
                    raise self._changed(name, _difference(self.earlier[name], now))
        except (KeyError, TypeError):
            raise self._damaged() from None
        receipts = {receipt["name"]: receipt for receipt in [*self.earlier.get("shards", []), *self.receipts()]}
        for name in sorted(receipts):
            self._finished[receipts[name]["task"]].append(receipts[name])
        self.clear_scratch()

    def clear_scratch(self) -> None:
        scratch = scratch_of(self.place)
        for name in names_in(scratch):
            if not name.endswith(".receipt"):
                remove(scratch / name)

    def receipts(self) -> list[Receipt]:
        scratch = scratch_of(self.place)
        places = [scratch / name for name in names_in(scratch) if name.endswith(".receipt")]
        return list(filter(_is_receipt, ordered_map(read_json, places, _REMOTE_THREADS if scratch.scheme else 1)))

    def resumed(self, tasks: Iterable[Task]) -> Iterator[Task]:
        """Give each task its receipts."""
        for task in tasks:
            finished = self._finished.pop(task.number, [])
            had_other_rows = finished and finished[0]["input"] != task.digest()
            is_extra = self.earlier.get("complete") and not finished
            if had_other_rows or is_extra:
                raise self._changed("inputs", "")
            yield replace(task, finished=tuple(finished))
        if self._finished:
            raise self._changed("inputs", "")

    def _damaged(self) -> TokenizerError:
        return TokenizerError(f"{self.place.name}/{MANIFEST} is damaged. Restore it, or choose a new folder.")

    def _changed(self, name: str, detail: str) -> TokenizerError:
        other = "another tokenizer" if name == "tokenizer" else f"other {name}"
        return TokenizerError(
            f"{self.place.name} holds a job with {other}{detail}. "
            "Run that job's own command to resume it, choose a new folder, or delete this one."
        )

    def finish(self, totals: dict[str, Any], receipts: list[Receipt]) -> None:
        manifest = self._header | {"complete": True} | totals | {"shards": sorted(receipts, key=lambda r: r["name"])}
        if json.loads(json.dumps(manifest)) != self.earlier:
            write_json(self.place / MANIFEST, manifest)
        self.tidy()

    def tidy(self) -> None:
        remove(scratch_of(self.place))
        for name in names_in(self.place):
            if is_draft(name):
                remove(self.place / name)

    def undo(self) -> None:
        """Remove all that this job wrote. The manifest goes last, so that a kill leaves a job that can resume."""
        for receipt in self.receipts():
            for file in receipt["files"]:
                remove(self.place / file["name"])
        self.tidy()
        remove(self.place / MANIFEST)


def _difference(before: dict[str, Any], now: dict[str, Any]) -> str:
    if "files" in now:
        names = [{file["name"] for file in side["files"]} for side in (before, now)]
        odd = sorted(names[0] ^ names[1]) or [file["name"] for file in now["files"] if file not in before["files"]]
        return f" ({odd[0]} is new, gone or changed)" if odd else " (a file's content or time has changed)"
    now = json.loads(json.dumps(now))
    changed = [name for name in now if name != "fingerprint" and before.get(name) != now[name]]
    return f" ({changed[0]} was {before.get(changed[0])!r:.80})" if changed else ""


@contextmanager
def claimed(place: Location, kind: str) -> Iterator[JobFolder]:
    """Lock a folder for a job. If this makes the folder and nothing comes into it, it is removed again."""
    found = place.filesystem.get_file_info(place.path).type
    if found not in (fs.FileType.NotFound, fs.FileType.Directory):
        raise TokenizerError(f"{place.name} is a file. Name a folder for the job to write into.")
    if not place.scheme:
        os.makedirs(place.path, exist_ok=True)
    with locked(place):
        folder = JobFolder(place)
        try:
            folder.read(kind)
            yield folder
        finally:
            if found == fs.FileType.NotFound and not place.scheme:
                with suppress(OSError):
                    os.rmdir(place.path)
