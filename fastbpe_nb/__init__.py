"""Subword tokenizers in Python and Numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._chat.chat import Chat
    from ._errors import TokenizerError
    from ._jobs.counting.count import count_words
    from ._jobs.evaluating.evaluate import evaluate
    from ._jobs.tokenizing.dataset import tokenize_dataset
    from ._jobs.train import train
    from ._models.sampling import Dropout, Uniform, UnigramSampling
    from ._presets import Preset
    from ._report.score import score
    from ._tokenizer import Tokenizer, load

__all__ = [
    "Chat",
    "Dropout",
    "Preset",
    "Tokenizer",
    "TokenizerError",
    "Uniform",
    "UnigramSampling",
    "count_words",
    "evaluate",
    "load",
    "score",
    "tokenize_dataset",
    "train",
]

# Names load on first use, so that `--help` imports neither Numba nor Arrow.
_HOMES = {
    "Chat": "_chat.chat",
    "Dropout": "_models.sampling",
    "Preset": "_presets",
    "Tokenizer": "_tokenizer",
    "TokenizerError": "_errors",
    "Uniform": "_models.sampling",
    "UnigramSampling": "_models.sampling",
    "count_words": "_jobs.counting.count",
    "evaluate": "_jobs.evaluating.evaluate",
    "load": "_tokenizer",
    "score": "_report.score",
    "tokenize_dataset": "_jobs.tokenizing.dataset",
    "train": "_jobs.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
