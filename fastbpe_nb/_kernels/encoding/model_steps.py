"""The step that calls a model's kernel, and those that read what the model says of its tokens' sizes."""

from typing import Any

import numpy as np

from ..dispatch import call_at
from ..jit import i64, kernel
from ..records import Record
from ..words import Words
from ..workspace import NEXT, NeedsPython, Workspace, take


class ModelCall(Record):
    """`_models.word_model.WordModel` describes the call."""

    kernel: int  # its address
    tables: Any
    ids_per_byte: int
    least_work: int
    work_per_byte: int


class Coverage(Record):
    checked: bool  # Once a word has been found, no other is looked for.


@kernel
def call_model(model: ModelCall, work: Workspace) -> int:
    """Encode the words. `sizes` then counts from the start of each word, until `take_differences`."""
    begins, ends = work.begins, work.ends
    total = longest = 0
    for w in range(len(begins)):
        size = i64(ends[w] - begins[w])
        total, longest = total + size, max(longest, size)
    room = (total + 32) * model.ids_per_byte
    ids, covered, id_ends = take(work, room, np.int32), take(work, room, np.int32), take(work, len(begins), np.int32)
    scratch = take(work, model.least_work + longest * model.work_per_byte, np.int64)
    failed = call_at(model.kernel, (model.tables, Words(work.text, begins, ends), ids, covered, scratch, id_ends))
    if failed >= 0:
        work.culprit = failed
        raise NeedsPython
    work.ids, work.sizes, work.id_ends = ids, covered, id_ends
    return NEXT


@kernel
def find_dropped(coverage: Coverage, work: Workspace) -> int:
    """Show the helper the first word of which the model left something out."""
    id_ends, first = work.id_ends, 0
    for w in range(len(id_ends) if coverage.checked else 0):
        if id_ends[w] == first or work.sizes[id_ends[w] - 1] < work.ends[w] - work.begins[w]:
            work.culprit = w
            raise NeedsPython
        first = i64(id_ends[w])
    return NEXT


@kernel
def take_differences(_: Record, work: Workspace) -> int:
    """Turn the bytes covered so far into each token's own size, which holds wherever the word stands."""
    sizes, first = work.sizes, 0
    for end in work.id_ends:
        for k in range(end - 1, first, -1):
            sizes[k] -= sizes[k - 1]
        first = i64(end)
    return NEXT
