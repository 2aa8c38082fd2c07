"""Counting and training."""

from . import jobs
from .common import CorpusJob, grid


class Count(CorpusJob):
    def prepare(self, megabytes):
        return jobs.count(megabytes)


class Train(CorpusJob):
    """From a Parquet file to a tokenizer."""

    param_names, params = grid(trainer=list(jobs.TRAINERS))

    def prepare(self, megabytes, trainer):
        return jobs.train(megabytes, trainer)


class Beam(CorpusJob):
    """A beam of 4 on a count table."""

    def prepare(self, megabytes):
        return jobs.search(megabytes, search="beam", beam_width=4)
