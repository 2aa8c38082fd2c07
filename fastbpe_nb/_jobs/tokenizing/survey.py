"""What `tokenize_dataset` must know before it starts: the columns that it carries, and each task's first row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from ..._arrow.parts import Part
from ..._arrow.reading import Reading
from ..runner.tasks import Task, TaskMonitor
from .kept_columns import unified


class Surveyed(NamedTuple):
    task: int
    rows: int
    types: pa.Schema


@dataclass(frozen=True)
class Survey:
    """Reads the files that do not state their number of rows or their types, if the job needs those."""

    reading: Reading
    rows_needed: bool

    def wants_types(self, part: Part) -> bool:
        return not part.typed and self.reading.others != ()

    def wants(self, part: Part) -> bool:
        return self.wants_types(part) or (self.rows_needed and part.rows is None)

    def __call__(self, task: Task, threads: int, watch: TaskMonitor) -> Surveyed:
        rows, types = 0, pa.schema([])
        for part in task.parts:
            if not self.wants(part):
                rows += part.rows or 0
                continue
            for chunk in part.chunks(self.reading):
                rows += chunk.rows
                if self.wants_types(part):
                    found = pa.schema([(name, values.type) for name, values in chunk.load().others.items()])
                    types = unified([(types, ""), (found, part.name)])
                watch.did(chunk.work)
        return Surveyed(task.number, rows, types)


def numbered(tasks: Iterable[Task], surveyed: dict[int, int]) -> Iterator[Task]:
    """Give each task its first row. `surveyed` has the rows of the tasks whose parts do not state them."""
    row = 0
    for task in tasks:
        yield replace(task, first_row=row)
        row += surveyed.get(task.number, sum(part.rows or 0 for part in task.parts))
