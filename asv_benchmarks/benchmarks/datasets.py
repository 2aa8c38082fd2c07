"""Jobs that read a source."""

from . import inputs, jobs
from .common import CorpusJob, grid


class Tokenize(CorpusJob):
    """From a Parquet file to a folder."""

    param_names, params = grid(format=["parquet", "megatron"])

    def prepare(self, megabytes, format):
        return jobs.dataset(inputs.corpus_file(megabytes), "bpe", format=format, append_eos=False)


class ChatDataset(CorpusJob):
    def prepare(self, megabytes):
        return jobs.chat_dataset(megabytes, "bpe")


class Evaluate(CorpusJob):
    def prepare(self, megabytes):
        return jobs.evaluation(megabytes, "bpe")
