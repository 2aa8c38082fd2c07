"""Calls on one sentence, or one id, at a time."""

from functools import partial

from . import inputs, jobs, peers
from .common import FirstCall
from .comparison import Comparison
from .inputs import QUICK


def on_each(function, items):
    function(items[-1])
    return lambda: [function(item) for item in items]


def _rows(model):
    return jobs.ready(model).encode_batch(inputs.sentences()).to_pylist()


def _ours(job, model):
    tokenizer = jobs.ready(model)

    def stream(ids):
        step = tokenizer.decode_stream().step
        return [step(id_) for id_ in ids]

    if job in ("encode", "offsets"):
        return on_each(getattr(tokenizer, job), inputs.sentences())
    return on_each(tokenizer.decode if job == "decode" else stream, _rows(model))


def _tokenizers(job, model):
    from tokenizers.decoders import DecodeStream

    tokenizer = peers.tokenizers_load(model)()

    def stream(ids):
        step = DecodeStream(skip_special_tokens=False).step
        return [step(tokenizer, id_) for id_ in ids]

    if job in ("encode", "offsets"):
        wanted = "ids" if job == "encode" else job
        return on_each(lambda text: getattr(tokenizer.encode(text), wanted), inputs.sentences())
    return on_each(partial(tokenizer.decode, skip_special_tokens=False) if job == "decode" else stream, _rows(model))


_TARGETS = {"encode": 4, "offsets": 1.5, "decode": 1.5, "stream": 1.5}
_MODELS = ["gpt2"] if QUICK else ["gpt2", "bert-base-uncased", "xlm-roberta-base"]


def comparisons():
    def tiktoken():
        return on_each(peers.tiktoken_gpt2().encode_ordinary, inputs.sentences())

    yield Comparison("encode a sentence, gpt2", "tiktoken", None, partial(_ours, "encode", "gpt2"), tiktoken, 1)
    for job, target in _TARGETS.items():
        for model in _MODELS:
            ours, peer = partial(_ours, job, model), partial(_tokenizers, job, model)
            yield Comparison(f"{job} a sentence, {model}", "tokenizers", None, ours, peer, target)


class Sentences(FirstCall):
    param_names, params = ["job", "model"], [["encode"] if QUICK else list(_TARGETS), _MODELS]

    def setup(self, job, model):
        self.call = _ours(job, model)

    def time_calls(self, *_):
        self.call()
