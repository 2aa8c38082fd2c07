"""Look for a sequence of merges that saves more tokens than the greedy one."""

from collections.abc import Callable

from ..._kernels.training.merge_greedy import SAVED
from ..._progress import Advance
from ..engine import Merger
from ..greedy import Goal, merge_greedily
from ..options import TrainOptions
from .beam import search_beam
from .exact import search_exact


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
        found = search_exact(start(), steps, _saved(merger))
    merge_greedily(found, goal, lambda _: None)  # in case that the sequence is short
    return found if _saved(found) > _saved(merger) else merger


def _saved(merger: Merger) -> int:
    return int(merger.log[:, SAVED].sum())
