"""Share work among threads. Only the calling thread draws from a user's iterator, which may be tied to it."""

import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from queue import Empty, Full, Queue
from typing import Any, TypeVar

from ..._arrow.parts import Chunk, Part, Rows
from ..._arrow.reading import Reading
from ..._progress import Advance

Item = TypeVar("Item")
Result = TypeVar("Result")
_PATIENCE = 0.05  # seconds between looks at whether the job has stopped


class Stopped(Exception):
    """Another thread has failed, or the user has interrupted."""


@dataclass
class TaskMonitor:
    """A task reports to its job after each chunk, and so learns when to give up."""

    advance: Advance = lambda _: None
    stop: threading.Event = field(default_factory=threading.Event)
    later: Callable[[Callable[[], None]], None] = operator.call  # for waiting on a disk: done before the job ends

    def did(self, work: int) -> None:
        if self.stop.is_set():
            raise Stopped
        self.advance(work)


def unordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, watch: TaskMonitor
) -> list[Result]:
    """Draw at most one item ahead of the threads. A failure or Ctrl-C stops them all, at their next chunk."""
    if threads == 1:
        return list(map(function, items))
    results: list[Result] = []
    running: set[Future[Result]] = set()

    def collect(leave: int) -> None:
        while len(running) > leave:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                results.append(future.result())
                running.remove(future)

    with ThreadPoolExecutor(threads) as pool:
        try:
            for item in items:
                running.add(pool.submit(function, item))
                collect(threads)
            collect(0)
        except BaseException as error:
            watch.stop.set()
            pool.shutdown(cancel_futures=True)
            causes = [error, *(future.exception() for future in running if not future.cancelled())]
            cause = next((cause for cause in causes if cause and not isinstance(cause, Stopped)), error)
            raise cause from cause.__cause__
    return results


class _SharedChunks:
    """Hands out each chunk once. A thread reads a part of its own while there are parts left, and then helps
    with another's, so that one huge file keeps all threads busy too."""

    def __init__(self, reading: Reading, threads: int, watch: TaskMonitor) -> None:
        self._reading, self._watch = reading, watch
        self._waiting: Queue[Part | None] = Queue(2 * threads)
        self._open: dict[int, tuple[Part, Iterator[Chunk], Any]] = {}
        self._numbers = count()
        self._taking = threading.Lock()
        self._ended = False

    def put(self, part: Part | None) -> None:
        """None ends the parts."""
        while True:
            self._watch.did(0)
            with suppress(Full):
                return self._waiting.put(part, timeout=_PATIENCE)

    def __iter__(self) -> Iterator[tuple[Part, Rows]]:
        while found := self._next_part():
            number, (part, chunks, lock) = found
            while True:
                with lock:
                    chunk = next(chunks, None)
                if chunk is None:
                    break
                yield part, chunk.load()
                self._watch.did(chunk.work)
            self._open.pop(number, None)

    def _next_part(self) -> tuple[int, tuple[Part, Iterator[Chunk], Any]] | None:
        with self._taking:
            number = next(self._numbers)
            while not self._ended:
                self._watch.did(0)
                with suppress(Empty):
                    if part := self._waiting.get(timeout=_PATIENCE):
                        self._open[number] = entry = part, part.chunks(self._reading), threading.Lock()
                        return number, entry
                    self._ended = True
            unfinished = list(self._open.items())
            return unfinished[number % len(unfinished)] if unfinished else None


def on_threads(
    work: Callable[[Iterable[tuple[Part, Rows]]], Result],
    parts: Iterable[Part],
    reading: Reading,
    threads: int,
    watch: TaskMonitor,
) -> list[Result]:
    """Call `work` once a thread, with that thread's share of the rows."""

    def all_rows() -> Iterator[tuple[Part, Rows]]:
        for part in parts:
            for chunk in part.chunks(reading):
                yield part, chunk.load()
                watch.did(chunk.work)

    if threads == 1:
        return [work(all_rows())]
    shared = _SharedChunks(reading, threads, watch)

    def share(_: int) -> Result:
        try:
            return work(shared)
        except BaseException:
            watch.stop.set()
            raise

    def start_then_feed() -> Iterator[int]:
        yield from range(threads)
        for part in parts:
            shared.put(part)
        shared.put(None)

    return unordered_map(share, start_then_feed(), threads, watch)
