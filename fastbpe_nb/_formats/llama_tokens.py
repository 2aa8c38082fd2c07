"""The special tokens of Llama 3 and 4. Their rank files lack them: they follow the last rank, in this order."""

from collections.abc import Callable
from typing import NamedTuple


class FamilyTokens(NamedTuple):
    special: list[str]
    end_tokens: list[str]


def _named(names: str) -> list[str]:
    return [f"<|{name}|>" for name in names.split()]


def _reserved(purpose: str, first: int, last: int) -> list[str]:
    return [f"<|{purpose}reserved_special_token_{number}|>" for number in range(first, last + 1)]


def _llama3() -> FamilyTokens:
    special = [
        *_named("begin_of_text end_of_text"),
        *_reserved("", 0, 1),
        *_named("finetune_right_pad_id step_id start_header_id end_header_id eom_id eot_id python_tag image"),
        *_reserved("", 2, 245),
    ]
    return FamilyTokens(special, _named("end_of_text eom_id eot_id"))


def _llama4() -> FamilyTokens:
    special = [
        *_named("begin_of_text end_of_text fim_prefix fim_middle fim_suffix header_start header_end eom eot step"),
        *_reserved("text_post_train_", 0, 5),
        *_named("python_start python_end finetune_right_pad"),
        *_reserved("text_post_train_", 8, 68),
        *_named("image_start image_end"),
        *_reserved("vision_", 0, 1),
        *_named("tile_x_separator tile_y_separator"),
        *_reserved("vision_", 2, 5),
        *_named("image"),
        *_reserved("vision_", 6, 6),
        *_named("patch"),
        *_reserved("vision_", 7, 1047),
        *_reserved("reasoning_", 0, 7),
        *_named("reasoning_thinking_start reasoning_thinking_end"),
        *_reserved("", 0, 903),
    ]
    return FamilyTokens(special, _named("end_of_text eom eot"))


BY_PRESET: dict[str, Callable[[], FamilyTokens]] = {"llama3": _llama3, "llama4": _llama4}
