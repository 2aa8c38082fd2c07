"""From the spelling of tokens to the bytes that they stand for."""

from collections.abc import Iterable

from .._spec import BYTE_SPELLINGS, TokenizerSpec

_BYTE_OF = {ord(char): byte for byte, char in enumerate(BYTE_SPELLINGS)}
# Latin-1 characters that spell no byte must fail to encode, as all higher ones do.
_TO_LATIN1 = dict.fromkeys(range(256), 0xFFFF) | _BYTE_OF


def token_bytes(spec: TokenizerSpec, tokens: Iterable[str]) -> list[bytes]:
    """Return the bytes of a word that each token matches. They are empty for a token that no text can match."""
    if not spec.byte_level:
        return list(map(str.encode, tokens))
    spelled = [token.translate(_TO_LATIN1) for token in tokens]
    return [token.encode("latin-1") if max(token, default="") <= "\xff" else b"" for token in spelled]


def unit_of(spec: TokenizerSpec, char: str) -> int | None:
    """Return the byte or the code point that a one-character token matches."""
    return _BYTE_OF.get(ord(char)) if spec.byte_level else ord(char)
