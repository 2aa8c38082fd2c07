"""Beam search. Sequences form a tree; a few copies of the corpus move through it by undoing and making merges."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._kernels.training.merge_greedy import PAUSED, SKIPPED
from ..._kernels.training.search.beam import OFFER_FIELDS, best_pairs
from ..._kernels.training.search.undo import merge_chosen, undo_merge
from ..._progress import Advance
from ..engine import Merger

MAX_COPIES = 32
COPY_BUDGET = 1 << 28  # cells, in all copies together


class Step(NamedTuple):
    """The last merge of a sequence."""

    parent: "Step"
    depth: int
    left: int
    right: int
    saved: int  # by the whole sequence
    # Ids depend on the order of merges. These do not: a hash of how the token was made, and the sum of all such hashes.
    name: int
    names: int


_ROOT = Step(None, 0, 0, 0, 0, 0, 0)  # type: ignore[arg-type]


def follow(merger: Merger, left: int, right: int) -> None:
    while (status := merge_chosen(merger.engine, left, right, merger.floor)) != PAUSED:
        assert status != SKIPPED, "a search offers only pairs that spell a new token"
        merger.attend(status, undoable=True)


@dataclass(eq=False)
class _Copy:
    merger: Merger
    path: list[Step] = field(default_factory=lambda: [_ROOT])

    def passes(self, step: Step) -> bool:
        return step.depth < len(self.path) and self.path[step.depth] is step

    def move_to(self, step: Step) -> None:
        ahead = []
        while not self.passes(step):
            ahead.append(step)
            step = step.parent
        while self.path[-1] is not step:
            undo_merge(self.merger.engine)
            self.path.pop()
        for step in reversed(ahead):
            follow(self.merger, step.left, step.right)
            self.path.append(step)

    def next_steps(self, width: int) -> Iterator[Step]:
        found, last = np.empty(OFFER_FIELDS * width, np.int64), self.path[-1]
        while (status := best_pairs(self.merger.engine, found, self.merger.floor)) != PAUSED:
            self.merger.attend(status, undoable=True)
        for left, right, count, _ in found.reshape(-1, OFFER_FIELDS).tolist():
            if count:
                name = hash((self._name_of(left), self._name_of(right)))
                yield Step(last, last.depth + 1, left, right, last.saved + count, name, last.names + name * name)

    def _name_of(self, token: int) -> int:
        """A token that this sequence made has its step's name, and any other its id."""
        first_new = self.merger.vocab_size - self.path[-1].depth
        return token if token < first_new else self.path[token - first_new + 1].name


def search_beam(start: Callable[[], Merger], steps: int, width: int, floor: int, advance: Advance) -> Merger:
    """Return a corpus after the best sequence found. Pairs below `floor` are left out."""

    def new_copy() -> _Copy:
        merger = start()
        merger.floor = floor
        return _Copy(merger)

    copies = [new_copy()]
    most = min(MAX_COPIES, max(2, COPY_BUDGET // len(copies[0].merger.engine.corpus.cells)))
    beam, best = [_ROOT], _ROOT
    for _ in range(steps):
        copies += (new_copy() for _ in range(min(len(beam), most) - len(copies)))
        offers: dict[int, list[Step]] = {}
        for rank, copy in _assign(beam, copies):
            copy.move_to(beam[rank])
            offers[rank] = list(copy.next_steps(width))
        offered = [step for rank in sorted(offers) for step in offers[rank]]
        offered.sort(key=lambda step: -step.saved)  # It is stable, so the tie rule decides among equals.
        # Sequences with the same merges in another order, and the same saving, need only one place in the beam.
        distinct: dict[tuple[int, int], Step] = {}
        for step in offered:
            distinct.setdefault((step.names, step.saved), step)
        if not (beam := list(distinct.values())[:width]):
            break
        best = max(best, beam[0], key=lambda step: step.saved)
        advance(1)
    copy = _nearest(best, copies)
    copy.move_to(best)
    return copy.merger


def _assign(beam: list[Step], copies: list[_Copy]) -> Iterator[tuple[int, _Copy]]:
    """Yield each sequence's place in the beam with the copy to move there. A copy stays on its branch if it can."""
    free = {id(copy.path[-1]): copy for copy in copies}
    heirs = {rank: copy for rank, step in enumerate(beam) if (copy := free.pop(id(step.parent), None))}
    yield from heirs.items()
    idle = [copy for copy in copies if copy not in heirs.values()]
    for rank, step in enumerate(beam):
        if rank not in heirs:
            copy = _nearest(step, idle or copies)
            idle = [other for other in idle if other is not copy]
            yield rank, copy


def _nearest(step: Step, copies: list[_Copy]) -> _Copy:
    while not (copy := next((copy for copy in copies if copy.passes(step)), None)):
        step = step.parent
    return copy
