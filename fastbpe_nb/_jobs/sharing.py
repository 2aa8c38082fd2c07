"""Let threads share the chunks of a source."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from itertools import count
from typing import Any, TypeVar

from .._arrow.parts import Chunk, Part, Reading, Rows
from .._threads import ordered_map

Result = TypeVar("Result")


class SharedChunks:
    """Hands out each chunk once, in no order. A thread reads a part of its own while there are parts left,
    and then helps with another's, so that one huge file keeps all threads busy too."""

    def __init__(self, parts: Iterable[Part], reading: Reading) -> None:
        self._parts, self._reading = iter(parts), reading
        self._lock = threading.Lock()
        self._open: list[tuple[Part, Iterator[Chunk], Any]] = []
        self._turn = count()
        self.stopped = False

    def __iter__(self) -> Iterator[tuple[Part, Rows]]:
        while entry := self._next_part():
            part, chunks, lock = entry
            while not self.stopped:
                with lock:
                    chunk = next(chunks, None)
                if chunk is None:
                    break
                yield part, chunk()
            with self._lock:
                self._open = [other for other in self._open if other is not entry]

    def _next_part(self) -> tuple[Part, Iterator[Chunk], Any] | None:
        with self._lock:
            if self.stopped:
                return None
            if part := next(self._parts, None):
                self._open.append((part, part.chunks(self._reading), threading.Lock()))
                return self._open[-1]
            return self._open[next(self._turn) % len(self._open)] if self._open else None


def on_threads(
    work: Callable[[Iterable[tuple[Part, Rows]]], Result], parts: Iterable[Part], reading: Reading, threads: int
) -> list[Result]:
    """Call `work` once a thread, with that thread's share of the rows. A failure or Ctrl-C stops them all."""
    shared = SharedChunks(parts, reading)

    def share() -> Result:
        try:
            return work(shared)
        except BaseException:
            shared.stopped = True
            raise

    if threads == 1:
        return [share()]
    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(share) for _ in range(threads)]
            wait(futures)
        finally:
            shared.stopped = True
        return [future.result() for future in futures]


def read_ahead(chunks: Iterable[Chunk], threads: int) -> Iterator[Rows]:
    """Yield the rows in order. With threads, one reads on while others parse and the caller works."""
    if threads == 1:
        yield from (chunk() for chunk in chunks)
        return
    with closing(ordered_map(lambda chunk: chunk(), chunks, threads)) as loaded:  # type: ignore[type-var]
        yield from loaded
