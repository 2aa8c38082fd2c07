"""`encode_string`, bound to an encoder."""

from typing import Any

from .encoder import Encoder
from .strings import encode_string


class SentenceEncoder:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    def __call__(self, text: Any, add_special_tokens: bool, parse_special: object) -> list[int] | None:
        return encode_string(self._encoder, text, add_special_tokens, parse_special)
