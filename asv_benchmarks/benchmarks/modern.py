"""Today's tokenizers, from their makers' packages: in bulk against our own GPT-2, and else against their libraries."""

import os
import sys
from functools import partial

from fastbpe_nb import load

from . import inputs, jobs
from .calls import on_each
from .comparison import Comparison
from .inputs import LARGE, QUICK

_FILES = {
    "Llama 3": ("llama3", "tokenizer.model", {"preset": "llama3"}),
    "Llama 4": ("llama4", "tokenizer.model", {"preset": "llama4"}),
    "Qwen": ("qwen", "qwen.tiktoken", {"preset": "qwen"}),
    "DeepSeek": ("deepseek", "deepseek_tokenizer.json", {}),
    "tekken": ("mistral", "tekken_240911.json", {}),
    "Mistral .model": ("mistral", "mistral_instruct_tokenizer_240323.model.v3", {}),
    "Llama 2": ("gguf", "ggml-vocab-llama-spm.gguf", {}),
    "Gemma 4": ("gguf", "ggml-vocab-gemma-4.gguf", {}),
    "GPT-NeoX": ("gguf", "ggml-vocab-gpt-neox.gguf", {}),
    "Falcon": ("gguf", "ggml-vocab-falcon.gguf", {}),
    "Nomic (Unigram)": ("gguf", "ggml-vocab-nomic-bert-moe.gguf", {}),
}
_OPENAI = "o200k_base"


def _folder(name):
    sys.path.append(str(inputs.ROOT / "tests"))
    import makers_files

    try:
        return makers_files.folder_of(name)
    except OSError as error:
        raise NotImplementedError(f"cannot download {name}") from error


def _path(model):
    folder, file, _ = _FILES[model]
    return str(_folder(folder) / file)


def _loading(model):
    if model == _OPENAI:
        os.environ["TIKTOKEN_CACHE_DIR"] = str(_folder("tiktoken"))
        return partial(load, model)
    return partial(load, _path(model), **_FILES[model][2])


def _own_loading(model):
    """Returns the library's own `encode`."""
    if model == _OPENAI:
        import tiktoken
        from tiktoken_ext import openai_public

        os.environ["TIKTOKEN_CACHE_DIR"] = str(_folder("tiktoken"))
        return lambda: tiktoken.Encoding(**openai_public.o200k_base()).encode_ordinary
    if model == "DeepSeek":
        from tokenizers import Tokenizer

        return lambda: Tokenizer.from_file(_path(model)).encode
    from sentencepiece import SentencePieceProcessor

    return lambda: SentencePieceProcessor(_path(model)).encode


def _bulk(model):
    tokenizer, texts = _loading(model)(), inputs.texts(LARGE)
    tokenizer.encode_batch(inputs.SENTENCES[::4])
    return lambda: tokenizer.encode_batch(texts, add_special_tokens=False)


def comparisons():
    for model in ["Llama 2"] if QUICK else [_OPENAI, *_FILES]:
        gpt2 = lambda: jobs.encode(inputs.texts(LARGE), "gpt2")  # noqa: E731
        yield Comparison(f"encode, {model}", "our gpt2", LARGE, partial(_bulk, model), gpt2, 0.7)
    for model, library in {_OPENAI: "tiktoken", "DeepSeek": "tokenizers", "Mistral .model": "sentencepiece"}.items():
        if QUICK and library != "sentencepiece":
            continue

        def ours(model=model):
            return on_each(_loading(model)().encode, inputs.sentences())

        def theirs(model=model):
            return on_each(_own_loading(model)(), inputs.sentences())

        yield Comparison(f"encode a sentence, {model}", library, None, ours, theirs, 1)
        if library != "sentencepiece":
            ours_loading, own_loading = partial(_loading, model), partial(_own_loading, model)
            yield Comparison(f"load {model}", library, None, ours_loading, own_loading, as_long=2)
