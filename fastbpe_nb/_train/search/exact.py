"""Exact search: try every sequence of merges that could beat the best one so far."""

import numpy as np

from ..._errors import TokenizerError
from ..._kernels.training.merge_greedy import NO_PAIR, PLACES_A_CALL
from ..._kernels.training.search.exact import BEST_LENGTH, LEVEL, NO_FLAG_ROOM, WORK, Search, search_exactly, set_bounds
from ..engine import Merger
from ..memory import grown
from .beam import follow

WORK_LIMIT = 2_000_000_000


def search_exact(merger: Merger, steps: int, to_beat: int) -> Merger:
    """Return the corpus after the best sequence, or as it was if none saves more than `to_beat` tokens."""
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
    while True:
        status = search_exactly(merger.engine, search, merger.floor, search.totals[WORK] + PLACES_A_CALL)
        if status == NO_PAIR:
            break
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
