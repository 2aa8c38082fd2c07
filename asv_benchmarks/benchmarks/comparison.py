"""A job with its baseline and its target."""

from collections.abc import Callable
from typing import NamedTuple

from . import jobs
from .common import ROUNDS, seconds
from .inputs import LARGE

MEDIUM = min(LARGE, 20)  # for the peers that take minutes on 100 MB
Prepare = Callable[[], jobs.Call]


class Comparison(NamedTuple):
    job: str
    baseline: str
    megabytes: float | None
    prepare: Prepare
    prepare_baseline: Prepare
    as_fast: float | None = None  # the target: at least this many times as fast,
    as_long: float | None = None  # or at most this many times as long
    rounds: int = ROUNDS

    def measure(self) -> list[float]:
        return seconds(self.prepare, self.prepare_baseline, rounds=self.rounds)
