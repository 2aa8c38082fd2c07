"""Keep other jobs out of a folder. A job that is killed does not keep them out for ever.

A disk mostly has `flock`. Object stores, Windows and some network mounts do not, and get a lease.
"""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from .._errors import TokenizerError
from .locations import Location
from .store import listing, read_json, remove

LEASE_SECONDS = 60
_LEASE = ".lease"
_TIE_SECONDS, _LOOK_SECONDS = 5, 0.02


def is_lease(name: str) -> bool:
    return name.startswith(_LEASE)


@contextmanager
def locked(folder: Location) -> Iterator[Callable[[], None]]:
    """Yield a function that raises if the lock has been lost since."""
    with ExitStack() as stack:
        if not folder.scheme and _flock(folder, stack):
            yield lambda: None
        else:
            yield stack.enter_context(_Lease(folder)).require_held


def _flock(folder: Location, stack: ExitStack) -> bool:
    """Return whether there is such a lock here. It is held until `stack` ends."""
    try:
        import fcntl

        descriptor = os.open(folder.path, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise TokenizerError(f"Another job is writing to {folder.name}. Wait for it, or choose another.") from None
    except (ImportError, OSError):
        return False
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # Closing is not enough if this process has forked.
    return True


class _Lease:
    """Each job writes a file of its own, and only then lists the folder. So of any two, one sees the other.

    A job goes ahead only when it sees no other. It renews its file while it runs, and a file that has lapsed is
    removed by the next job.
    """

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._name = f"{_LEASE}-{uuid.uuid4().hex}"
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> "_Lease":
        self._refuse(self._rivals())
        try:
            self._write(asking=True)
            self._settle_tie()
            self._write()
            self._renewer.start()
        except BaseException:
            remove(self._folder / self._name)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._renewer.join()
        with suppress(OSError):  # It lapses by itself.
            remove(self._folder / self._name)

    def require_held(self) -> None:
        if self._name not in listing(self._folder):
            raise TokenizerError(
                f"This job has lost its hold on {self._folder.name}, as after a pause of {LEASE_SECONDS} seconds. "
                "When no other job is writing there, run it again."
            )

    def _settle_tie(self) -> None:
        """Of jobs that ask together, the one with the lowest name waits for the others to withdraw."""
        deadline = time.monotonic() + _TIE_SECONDS
        while rivals := self._rivals():
            all_will_withdraw = all(name > self._name and lease.get("asking") for name, lease in rivals.items())
            if not all_will_withdraw or time.monotonic() > deadline:
                self._refuse(rivals)
            time.sleep(_LOOK_SECONDS)

    def _rivals(self) -> dict[str, dict[str, Any]]:
        rivals = {}
        for name, info in listing(self._folder).items():
            if not is_lease(name) or name == self._name:
                continue
            try:
                lease = read_json(self._folder / name)
            except OSError:  # It has gone or changed between two requests.
                lease = None
            if not (isinstance(lease, dict) and isinstance(lease.get("until"), int | float)):  # It is being written.
                written = info.mtime_ns / 1e9 if info.mtime_ns else time.time()
                lease = {"until": written + LEASE_SECONDS, "asking": True}
            if lease["until"] > time.time() and not _has_died(lease):
                rivals[name] = lease
            else:
                remove(self._folder / name)
        return rivals

    def _refuse(self, rivals: dict[str, dict[str, Any]]) -> None:
        for lease in rivals.values():
            raise TokenizerError(
                f"Another job is writing to {self._folder.name} ({lease.get('holder', 'it has just started')}). "
                f"If it has died, its hold ends in {lease['until'] - time.time():.0f} seconds."
            )

    def _write(self, asking: bool = False) -> None:
        holder = f"{socket.gethostname()}, process {os.getpid()}"
        lease = {"holder": holder, "until": time.time() + LEASE_SECONDS, "asking": asking}
        lease |= {"machine": _machine(), "process": os.getpid()}
        with self._folder.filesystem.open_output_stream((self._folder / self._name).path) as stream:
            stream.write(json.dumps(lease).encode())

    def _keep_renewing(self) -> None:
        while not self._ended.wait(LEASE_SECONDS / 6):
            with suppress(OSError, TokenizerError):
                self.require_held()
                self._write()


def _machine() -> str | None:
    """Name the space in which process numbers hold. Only Linux tells containers with one host name apart."""
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        return f"{boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    return None


def _has_died(lease: dict[str, Any]) -> bool:
    """On its own machine, nobody need wait for a dead job's lease to lapse."""
    machine = _machine()
    return machine is not None and lease.get("machine") == machine and not os.path.exists(f"/proc/{lease['process']}")
