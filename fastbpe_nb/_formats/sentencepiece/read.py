"""Read SentencePiece's `.model`, so that it gives sentencepiece's ids."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ... import _spec as spec
from ..._errors import TokenizerError, shown
from ..reading import read_bytes
from .pieces import bpe, unigram
from .schema import MAX_MODEL_BYTES, ROLE_FIELDS, SPACE, Algorithm, Kind, parse

_SPECIAL = (Kind.UNKNOWN, Kind.CONTROL, Kind.UNUSED)


def read(path: Path) -> spec.TokenizerSpec:
    stored = parse(read_bytes(path, MAX_MODEL_BYTES))
    if stored.denormalizer.charsmap:
        raise TokenizerError("a SentencePiece model with a denormalizer is not supported.")
    if len(stored.pieces) > spec.MAX_VOCAB_SIZE:
        raise TokenizerError(f"the model has {len(stored.pieces):,} pieces. The limit is {spec.MAX_VOCAB_SIZE:,}.")
    pieces = tuple(_text(piece.text) for piece in stored.pieces)
    scores = [piece.score for piece in stored.pieces]
    kinds = {text: piece.kind for text, piece in zip(pieces, stored.pieces, strict=True)}
    if stored.trainer.byte_fallback and "\0" in kinds:
        kinds["\0"] = Kind.UNUSED  # as sentencepiece does: the byte piece stands for it
    unknown = _check_pieces(pieces, scores, kinds, stored.trainer.byte_fallback)

    model: spec.Model
    matched_first: tuple[Kind, ...]
    if stored.trainer.algorithm == Algorithm.UNIGRAM:
        model = unigram(kinds, scores, unknown, byte_fallback=stored.trainer.byte_fallback)
        matched_first = ()  # User-defined pieces compete in the lattice.
    elif stored.trainer.algorithm in (Algorithm.BPE, Algorithm.CHAR):
        merging = stored.trainer.algorithm == Algorithm.BPE
        model = bpe(kinds, scores, unknown, byte_fallback=stored.trainer.byte_fallback, merging=merging)
        matched_first = (Kind.USER_DEFINED,)
    else:
        raise TokenizerError("SentencePiece models of the types unigram, bpe and char are supported; this is none.")
    added_tokens = tuple(
        spec.AddedToken(n, piece, special=kind in _SPECIAL, normalized=kind not in _SPECIAL)
        for n, (piece, kind) in enumerate(kinds.items())
        if kind in _SPECIAL or kind in matched_first
    )
    named = {role: _text(getattr(stored.trainer, f"{field}_piece")) for role, field in ROLE_FIELDS.items()}
    roles = {role: piece for role, piece in named.items() if kinds.get(piece) == Kind.CONTROL}
    normalizers = _normalizers(stored, tuple(piece for piece, kind in kinds.items() if kind == Kind.USER_DEFINED))
    return spec.TokenizerSpec(
        model,
        normalizers,
        decoders=_decoders(stored, unknown, plain=isinstance(normalizers[0], spec.Prepend)),
        added_tokens=added_tokens,
        roles=roles | ({"unk_token": unknown} if unknown else {}),
    )


def is_from_model_file(tokenizer: spec.TokenizerSpec) -> bool:
    """Only `read` makes a decoder for the text of the unknown piece."""
    unknown = _whole_token(tokenizer.model.unk_token or "")
    return any(isinstance(step, spec.Replace) and step.pattern == unknown for step in tokenizer.decoders or ())


def _whole_token(token: str) -> spec.Regex:
    return spec.Regex(rf"\A{re.escape(token)}\z")


def _text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise TokenizerError(f"the piece {shown(data)} is not UTF-8. Download or save the file again.") from None


def _check_pieces(pieces: tuple[str, ...], scores: list[float], kinds: dict[str, int], fallback: bool) -> str | None:
    """Refuse what sentencepiece refuses, and return the unknown piece."""
    if len(kinds) < len(pieces):
        raise TokenizerError(f"the piece {shown(Counter(pieces).most_common(1)[0][0])} is listed twice.")
    if "" in kinds or not set(kinds.values()) <= set(Kind) or any(map(math.isnan, scores)):
        raise TokenizerError("a piece is empty, of an unknown type or has no score. Download or save the file again.")
    if {piece for piece, kind in kinds.items() if kind == Kind.BYTE} != set(spec.BYTE_PIECES if fallback else ()):
        raise TokenizerError("a model has the 256 byte pieces if it has byte fallback, and none otherwise.")
    unknown = [piece for piece, kind in kinds.items() if kind == Kind.UNKNOWN]
    if len(unknown) > 1 or not (unknown or fallback):
        raise TokenizerError(f"a model needs one unknown piece, and this has {len(unknown)}.")
    return unknown[0] if unknown else None


def _normalizers(stored: Any, protected: tuple[str, ...]) -> tuple[spec.Normalizer, ...]:
    settings, as_suffix = stored.normalizer, stored.trainer.treat_whitespace_as_suffix
    prefix, tidies, escapes = settings.add_dummy_prefix, settings.remove_extra_whitespaces, settings.escape_whitespaces
    if settings.charsmap or tidies or as_suffix or protected or not escapes:
        return (spec.SentencePieceNormalizer(settings.charsmap, prefix, tidies, escapes, as_suffix, protected),)
    # Llama's kind needs nothing that tokenizers lacks.
    return (spec.Prepend(SPACE), spec.Replace(" ", SPACE)) if prefix else (spec.Replace(" ", SPACE),)


def _decoders(stored: Any, unknown: str | None, plain: bool) -> tuple[spec.Decoder, ...]:
    """sentencepiece drops the space that starts the first piece, but not the one in the unknown piece's text."""
    settings, surface = stored.normalizer, _text(stored.trainer.unk_surface)
    strips = settings.add_dummy_prefix or settings.remove_extra_whitespaces
    rest: tuple[spec.Decoder, ...] = (
        (spec.ByteFallback(), spec.Fuse()) if stored.trainer.byte_fallback else (spec.Fuse(),)
    )
    if unknown:
        rest = (spec.Replace(_whole_token(unknown), surface), *rest)
    if plain:
        # tokenizers may run this one, and its Metaspace would drop every space of the first piece.
        return (spec.Replace(SPACE, " "), *rest, spec.StripDecoder(start=1))
    return (spec.Metaspace(SPACE, "always" if strips else "never"), *rest)
