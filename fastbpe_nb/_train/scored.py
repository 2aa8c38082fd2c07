"""Greedy training by WordPiece's `likelihood` or `pmi` criterion."""

import numpy as np

from .._kernels.training.merge_greedy import NO_PAIR, SAVED
from .._kernels.training.merge_pairs import FIELDS
from .._kernels.training.merge_scored import SLACK_SHIFT, Scores, merge_by_scores
from .._progress import Advance
from .engine import Merger
from .greedy import MERGES_A_CALL, Goal


def merge_by_score(merger: Merger, goal: Goal, criterion: str, total: int, advance: Advance) -> None:
    """`total` is the number of tokens before the first merge."""
    table = None
    while (steps := goal.steps_left(merger)) > 0:
        if merger.engine.table is not table:  # The pairs have new numbers.
            table, uses = merger.engine.table, merger.uses
            pairs = len(table.records) // FIELDS
            scores = Scores(
                likelihood=criterion == "likelihood",
                uses=uses,
                lows=uses - (uses >> SLACK_SHIFT),
                total=np.array([total - merger.log[:, SAVED].sum()]),
                heads=np.zeros(len(uses), np.int32),
                links=np.empty(2 * pairs, np.int32),
                examined=np.empty(pairs, np.int32),
            )
        done = len(merger.log)
        status = merge_by_scores(merger.engine, scores, done + min(steps, MERGES_A_CALL), merger.floor)
        advance(len(merger.log) - done)
        if status == NO_PAIR:
            return
        merger.attend(status)
