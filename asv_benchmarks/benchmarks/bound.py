"""The lower bound, and the vocabulary that its relaxation points to."""

import fastbpe_nb

from . import inputs
from .common import CorpusJob, grid


class Relaxation(CorpusJob):
    """From a Parquet file. These jobs take a minute on 100 MB, so each is timed once."""

    rounds, repeat, timeout = 1, 1, 1200
    param_names, params = grid(job=["lower_bound", "shortest"])

    def prepare(self, megabytes, job):
        path, size = inputs.corpus_file(megabytes), inputs.vocab_size(megabytes)
        fastbpe_nb.lower_bound(texts=inputs.SENTENCES[:1], vocab_size=260, passes=1)
        if job == "shortest":
            return lambda: fastbpe_nb.train(path, model="shortest", vocab_size=size, progress=False)
        return lambda: fastbpe_nb.lower_bound(path, vocab_size=size, progress=False)
