"""Counting in separate tasks, which a cluster can share and a later run need not repeat."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..._arrow.parts import BadRow
from ..._arrow.sources import Source
from ..._progress import Advance
from ..._storage.locations import Location, locate
from ..._storage.store import draft
from ..runner.fingerprints import describe_inputs, fingerprint
from ..runner.folder import Receipt, claimed, commit, is_intact, scratch_of
from ..runner.sharing import TaskMonitor
from ..runner.tasks import Task, default_task_size, plan_tasks, runner
from .sorted_counts import Run, added, added_in_passes, joined, read_run, spill, write_run
from .tally import Counting, Tally, total

_KIND = "fastbpe_nb word counts"


@dataclass(frozen=True)
class _CountTask:
    counting: Counting
    folder: Location | None  # without one, the counts stay in the worker's memory

    def __call__(self, task: Task, threads: int, watch: TaskMonitor) -> Tally:
        if self.folder and task.finished and is_intact(self.folder, task.finished[0]):
            watch.did(task.size)
            return _recorded(self.folder, task.finished[0])
        with tempfile.TemporaryDirectory(prefix="fastbpe_nb-") as temporary, ExitStack() as stack:
            scratch = scratch_of(self.folder) if self.folder and not self.folder.scheme else locate(temporary)
            tally = self.counting(task.parts, scratch, threads, watch)
            sums = {group: added_in_passes(list(map(read_run, runs)), scratch) for group, runs in tally.runs.items()}
            if not self.folder:
                return replace(tally, runs={group: [joined(batches)] for group, batches in sums.items()})
            name, drafts = f"counts-{task.number:06d}", {}
            for number, group in enumerate(sorted(sums)):
                path = drafts[f"{name}-{number}.run"] = stack.enter_context(draft(scratch_of(self.folder)))
                write_run(sums[group], path)
            receipt = {"name": name, "task": task.number, "input": task.digest(), "rows": tally.rows}
            receipt |= {"text_bytes": tally.text_bytes, "sizes": tally.sizes, "bad_rows": tally.bad_rows}
            return _recorded(self.folder, commit(self.folder, receipt, drafts, watch))


def _recorded(folder: Location, receipt: Receipt) -> Tally:
    files = zip(sorted(receipt["sizes"]), receipt["files"], strict=True)
    runs: dict[str, list[Run]] = {group: [folder / file["name"]] for group, file in files}
    bad_rows = [BadRow(*bad) for bad in receipt["bad_rows"]]
    return Tally(runs, dict(receipt["sizes"]), receipt["rows"], receipt["text_bytes"], bad_rows)


def add_tallies(scratch: Location | None, tallies: list[Tally]) -> Tally:
    tally = total(tallies)
    for group, runs in tally.runs.items():
        if len(runs) > 1:
            batches = added(list(map(read_run, runs)))
            tally.runs[group] = [spill(batches, scratch) if scratch else joined(batches)]
    return tally


@contextmanager
def count_in_tasks(
    counting: Counting, source: Source, scratch: Location, work_dir: Any, cluster: Any, threads: int, advance: Advance
) -> Iterator[tuple[Tally, Location]]:
    """Yield the tally, and where to spill while it is added up."""
    tasks = plan_tasks(source, default_task_size(source))
    with ExitStack() as stack:
        place = None if work_dir is None else locate(work_dir)
        if place:
            folder = stack.enter_context(claimed(place, _KIND))
            folder.begin(_KIND, {"inputs": describe_inputs(source), "options": _describe(counting, source)})
            tasks, scratch = folder.resumed(tasks), scratch_of(place)
            stack.callback(folder.clear_scratch)
        with runner(cluster, threads) as workers:
            combine = partial(add_tallies, scratch if place else None)
            tallies = workers.reduce(_CountTask(counting, place), tasks, advance, combine)
        yield total(tallies), scratch


def _describe(counting: Counting, source: Source) -> dict[str, Any]:
    """Factors are applied afterwards, so they may change between runs. The groups may not."""
    mixing = counting.mixing
    options = counting.reading.user_options() | {"preset": fingerprint(counting.steps), "by": mixing.by}
    del options["on_error"]
    groups = [mixing.temperature is None, sorted(mixing.weights), sorted(map(str, mixing.group_of.items()))]
    options["groups"] = fingerprint([groups, [piece.origin for piece in source.pieces] if mixing.group_of else None])
    return {"fingerprint": fingerprint(options)} | options
