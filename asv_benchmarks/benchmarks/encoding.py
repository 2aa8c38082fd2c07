"""Encoding, sampling and decoding, from Arrow to Arrow."""

import pyarrow.compute as pc

from . import inputs, jobs
from .common import CorpusJob, grid

_MODELS = ["bpe"] if inputs.QUICK else ["bpe", "unigram", *inputs.PRETRAINED]


class Encode(CorpusJob):
    param_names, params = grid(model=_MODELS)

    def prepare(self, megabytes, model):
        return jobs.encode(inputs.texts(megabytes), model)

    def track_bytes_per_token(self, _, megabytes, model):
        return pc.sum(pc.binary_length(inputs.texts(megabytes))).as_py() / len(self.call().values)

    track_bytes_per_token.unit = "bytes a token"


class Sample(CorpusJob):
    param_names, params = grid(sampler=list(jobs.SAMPLERS))

    def prepare(self, megabytes, sampler):
        return jobs.encode(inputs.texts(megabytes), "unigram" if sampler == "unigram" else "bpe", sampler)


class HardText(CorpusJob):
    """Time must grow no faster than the text, and memory no faster than the text and its ids."""

    param_names, params = grid(text=inputs.HARD_TEXTS)

    def prepare(self, megabytes, kind):
        return jobs.encode(inputs.hard_text(kind, megabytes), "bpe")


class Decode(CorpusJob):
    param_names, params = grid(model=_MODELS[:4])

    def prepare(self, megabytes, model):
        return jobs.decode(megabytes, model)
