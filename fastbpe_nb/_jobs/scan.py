"""Go through a source's rows on threads or a cluster, for jobs that only read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic

from .._arrow.parts import BadRow, Part, Reading, Rows
from .._arrow.sources import Source
from .._progress import progress_bar
from .._threads import thread_count
from .options import warn_of
from .sharing import Watch, on_threads
from .tasks import Result, Task, default_task_size, plan_tasks, runner


@dataclass(frozen=True)
class _Scan(Generic[Result]):
    work: Callable[[Iterable[Rows]], Result]
    reading: Reading

    def __call__(self, task: Task, threads: int, watch: Watch) -> list[tuple[Result, list[BadRow]]]:
        return on_threads(self.share, task.parts, self.reading, threads, watch)

    def share(self, chunks: Iterable[tuple[Part, Rows]]) -> tuple[Result, list[BadRow]]:
        bad_rows: list[BadRow] = []

        def noting_bad_rows() -> Iterable[Rows]:
            for _, rows in chunks:
                yield rows
                bad_rows.extend(rows.bad)

        return self.work(noting_bad_rows()), bad_rows


def scan(
    work: Callable[[Iterable[Rows]], Result],
    source: Source,
    label: str,
    *,
    threads: int | None,
    progress: bool | None,
    cluster: Any,
) -> list[Result]:
    """Call `work` once a thread, or on a cluster once a task, with its share of the rows. It must read them all.

    The shares and their order vary from run to run, so the results must add up exactly.
    """
    job, threads = _Scan(work, source.reading), thread_count(threads)
    with progress_bar(progress, label, total=source.size, unit="B") as advance:
        if cluster is None:
            shares = on_threads(job.share, source.parts(), source.reading, threads, Watch(advance))
        else:
            with runner(cluster, threads) as workers:
                tasks = plan_tasks(source, default_task_size(source))
                shares = [share for result in workers.map(job, tasks, advance) for share in result]
    warn_of(sorted(bad for _, bad_rows in shares for bad in bad_rows))
    return [result for result, _ in shares]
