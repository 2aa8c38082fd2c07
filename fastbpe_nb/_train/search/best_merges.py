"""Look for a sequence of merges that saves more tokens than the greedy one."""

from collections.abc import Callable

import numpy as np

from ..._errors import TokenizerError
from ..._kernels.training.merge_greedy import NO_PAIR, PLACES_A_CALL, SAVED
from ..._progress import Advance
from ..engine import Merger
from ..greedy import Goal, merge_greedily
from ..memory import grown
from ..options import TrainOptions
from .beam import follow, search_beam

WORK_LIMIT = 2_000_000_000


def search_merges(
    merger: Merger, start: Callable[[], Merger], goal: Goal, options: TrainOptions, advance: Advance
) -> Merger:
    """Return the corpus after a better sequence, or else after the greedy one. `start` makes another copy."""
    steps = goal.steps_left(merger)
    merge_greedily(merger, goal, lambda _: None)
    if not len(merger.log):
        return merger
    if options.search == "beam":
        # A beam has no use for pairs that are much rarer than the last that greedy training took.
        floor = max(options.min_frequency, int(merger.log[:, SAVED].min()) // 2)
        found = search_beam(start, steps, options.beam_width, floor, advance)
    else:
        found = _search_exactly(start(), steps, _saved(merger))
    merge_greedily(found, goal, lambda _: None)  # in case that the sequence is short
    return found if _saved(found) > _saved(merger) else merger


def _saved(merger: Merger) -> int:
    return int(merger.log[:, SAVED].sum())


def _search_exactly(merger: Merger, steps: int, to_beat: int) -> Merger:
    from ..._kernels.training.search.exact import (
        BEST_LENGTH,
        LEVEL,
        NO_FLAG_ROOM,
        WORK,
        Search,
        search_exactly,
        set_bounds,
    )

    steps = min(steps, merger.engine.corpus.gap)
    search = Search(
        steps=steps,
        levels=np.zeros(LEVEL * (steps + 1), np.int64),
        asleep=np.zeros(len(merger.records), np.uint8),
        highest=np.empty(steps, np.int64),
        best=np.empty(2 * steps, np.int64),
        totals=np.array([to_beat, 0, 0], np.int64),
    )
    set_bounds(merger.engine.table, search, 0, merger.floor)
    while (
        status := search_exactly(merger.engine, search, merger.floor, search.totals[WORK] + PLACES_A_CALL)
    ) != NO_PAIR:
        if search.totals[WORK] > WORK_LIMIT:
            raise TokenizerError(
                f"Exact search for {steps:,} merges passed its work limit of {WORK_LIMIT:,} steps. "
                "It suits a few merges on a short text. Use search='beam', or ask for fewer merges."
            )
        if status == NO_FLAG_ROOM:
            search = search._replace(asleep=grown(search.asleep, 2 * len(search.asleep)))
        merger.attend(status, undoable=True)
    for left, right in search.best.reshape(-1, 2)[: search.totals[BEST_LENGTH]].tolist():
        follow(merger, left, right)
    return merger
