"""Cut a source into tasks, and run them on threads or on a cluster. The cuts depend on the input alone."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from ..._arrow.memory import MemoryPart
from ..._arrow.parts import Part
from ..._arrow.sources import Source
from ..._errors import import_extra
from ..._progress import Advance
from .sharing import TaskMonitor, unordered_map

Result = TypeVar("Result")

_SMALLEST, _LARGEST, _FROM_MEMORY = 4 << 20, 1 << 30, 16 << 20


@dataclass(frozen=True)
class Task:
    number: int
    parts: tuple[Part, ...]
    share: float  # of all the work
    first_row: int = 0  # in the whole source, where the job needs it
    finished: tuple[Any, ...] = ()  # what an earlier run has recorded

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def digest(self) -> str | None:
        """Fingerprint data from memory. Unlike a file, a stream cannot be fingerprinted before the job starts."""
        digests = [part.digest() for part in self.parts if isinstance(part, MemoryPart)]
        return hashlib.sha256("".join(digests).encode()).hexdigest() if digests else None


def default_task_size(source: Source) -> int:
    """As many tasks as megabytes in each: a small input still feeds all cores, and a huge one gives large files."""
    size = sum(piece.size for piece in source.pieces if isinstance(piece, Part))
    if not size:
        return _FROM_MEMORY
    return min(max(math.isqrt(size << 20), _SMALLEST), _LARGEST)


def plan_tasks(source: Source, size: int) -> Iterator[Task]:
    total = source.size
    for number, parts in enumerate(_grouped(source.parts(), size)):
        yield Task(number, tuple(parts), sum(part.size for part in parts) / total if total else 0)


def _grouped(parts: Iterable[Part], size: int) -> Iterator[list[Part]]:
    """End a task at the bound nearest to `size`, and with its file unless that leaves it very small."""
    held: list[Part] = []
    filled = 0
    for part in parts:
        next_file = bool(held) and (part.file, part.origin) != (held[-1].file, held[-1].origin)
        leaves_files = next_file and part.file is None and held[-1].file is not None
        if held and (filled + part.size / 2 > size or (next_file and filled >= size / 8) or leaves_files):
            yield held
            held, filled = [], 0
        held.append(part)
        filled += part.size
    if held:
        yield held


Work = Callable[[Task, int, TaskMonitor], Result]
"""Takes a task and the threads that it may use. It can be pickled."""


class Runner(Protocol):
    def map(self, work: Work[Result], tasks: Iterable[Task], advance: Advance) -> list[Result]:
        """Return the results in no order."""

    def reduce(
        self, work: Work[Result], tasks: Iterable[Task], advance: Advance, combine: Callable[[list[Result]], Result]
    ) -> list[Result]:
        """Like `map`, but results may have been combined where they lay."""


@dataclass(frozen=True)
class Threads:
    threads: int

    def map(self, work: Work[Result], tasks: Iterable[Task], advance: Advance) -> list[Result]:
        def run(task: Task) -> Result:
            # A task that is much of the job, such as one huge compressed file, brings threads of its own.
            return work(task, min(max(math.ceil(task.share * self.threads), 1), self.threads), watch)

        def later(wait: Callable[[], None]) -> None:
            waits.put(disk.submit(wait))
            while waits.qsize() > self.threads:
                with suppress(Empty):
                    waits.get_nowait().result()

        waits: SimpleQueue[Future[None]] = SimpleQueue()
        watch = TaskMonitor(advance, later=later) if self.threads > 1 else TaskMonitor(advance)
        with ThreadPoolExecutor(self.threads) as disk:
            results = unordered_map(run, tasks, self.threads, watch)
        while not waits.empty():
            waits.get().result()
        return results

    def reduce(
        self, work: Work[Result], tasks: Iterable[Task], advance: Advance, combine: Callable[[list[Result]], Result]
    ) -> list[Result]:
        return self.map(work, tasks, advance)


@contextmanager
def runner(cluster: Any, threads: int) -> Iterator[Runner]:
    if cluster is None:
        yield Threads(threads)
        return
    import_extra("distributed", "dask")
    from .cluster import connected

    with connected(cluster, threads) as workers:
        yield workers
