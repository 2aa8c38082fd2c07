"""From one of our tokenizers to what `AutoTokenizer` would make of its folder."""

from dataclasses import replace
from typing import Any

from .. import _spec as spec
from .._errors import TokenizerError
from .._formats.transformers_folder.config import MORE_TEMPLATES
from .._settings import PLAIN_INPUTS, TYPED_INPUTS, settings_of
from .._tokenizer import Tokenizer, spec_of
from .rebuilding import as_in_transformers, with_byte_level
from .stand_in import FastBpeTokenizer

# These describe the class or the files that the config came with, or are already part of the pipeline.
_NOT_SETTINGS = ("tokenizer_class", "auto_map", "backend", "add_bos_token", "add_eos_token", MORE_TEMPLATES)


def to_transformers(tokenizer: Tokenizer, add_prefix_space: bool | None) -> FastBpeTokenizer:
    given = spec_of(tokenizer)
    wanted = as_in_transformers(given, _config(given))
    if add_prefix_space is not None:
        wanted = _with_prefix_space(wanted, add_prefix_space)
    return FastBpeTokenizer(tokenizer if wanted is given else Tokenizer(wanted), **_config(wanted))


def _with_prefix_space(tokenizer: spec.TokenizerSpec, wanted: bool) -> spec.TokenizerSpec:
    steps = tokenizer.pre_tokenizers
    if len(steps) != 1 or not isinstance(steps[0], spec.ByteLevel):
        raise TokenizerError(
            "add_prefix_space is for tokenizers that split text as GPT-2 and RoBERTa do. "
            "Leave it out, and put a space in front of each word where you need one."
        )
    return replace(
        tokenizer,
        pre_tokenizers=with_byte_level(steps, add_prefix_space=wanted),
        post_processors=with_byte_level(tokenizer.post_processors, add_prefix_space=wanted),
        carried={**tokenizer.carried, "add_prefix_space": wanted},
    )


def _config(tokenizer: spec.TokenizerSpec) -> dict[str, Any]:
    settings = settings_of(tokenizer)
    config = {key: value for key, value in tokenizer.carried.items() if key not in _NOT_SETTINGS}
    config |= tokenizer.roles
    config["model_input_names"] = list(
        settings.stated_inputs or (TYPED_INPUTS if settings.has_typed_template else PLAIN_INPUTS)
    )
    config["padding_side"], config["truncation_side"] = settings.padding_side, settings.truncation_side
    config["chat_template"] = tokenizer.chat_template
    if more := tokenizer.carried.get(MORE_TEMPLATES):
        config["chat_template"] = ({"default": tokenizer.chat_template} if tokenizer.chat_template else {}) | more
    return config
