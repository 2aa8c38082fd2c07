"""Models of SentencePiece's scored pieces, which a `.model` and a `.gguf` both hold.

`kinds` gives the type of each piece, in the order of the ids.
"""

import math

import numpy as np

from ... import _spec as spec
from ..._errors import TokenizerError, shown
from ..ranked import merges_of
from .schema import Kind


def unigram(kinds: dict[str, int], scores: list[float], unknown: str | None, *, byte_fallback: bool) -> spec.Unigram:
    # sentencepiece ignores the stored score of a user-defined piece, and gives it a bonus for its length.
    effective = tuple(
        float(np.float32(0.1 * (len(piece.encode()) - 1))) if kind == Kind.USER_DEFINED else score
        for (piece, kind), score in zip(kinds.items(), scores, strict=True)
    )
    pieces = tuple(kinds)
    unk_id = pieces.index(unknown) if unknown else None
    return spec.Unigram(pieces, effective, unk_id, byte_fallback, sentencepiece_arithmetic=True)


def bpe(
    kinds: dict[str, int], scores: list[float], unknown: str | None, *, byte_fallback: bool, merging: bool = True
) -> spec.Bpe:
    mergeable = (Kind.NORMAL, Kind.UNUSED) if merging else ()
    # sentencepiece compares the bits of scores, which puts 0.0 before -0.0.
    order = {
        piece: (-score, -math.copysign(1, score))
        for (piece, kind), score in zip(kinds.items(), scores, strict=True)
        if kind in mergeable
    }
    rank_of = {key: rank for rank, key in enumerate(sorted(set(order.values())))}
    piece_ranks = {piece: rank_of[key] for piece, key in order.items()}
    merges, fallback_merges = [], []
    for left, right in merges_of(piece_ranks):
        involved = [kinds.get(piece) for piece in (left, right, left + right)]
        if involved == [Kind.NORMAL] * 3:
            merges.append((left, right))
        elif byte_fallback and involved[2] == Kind.NORMAL and set(involved) == {Kind.NORMAL, None}:
            fallback_merges.append((left, right, piece_ranks[left + right]))
        elif Kind.USER_DEFINED not in involved:  # which never merges
            raise TokenizerError(
                f"the piece {shown(left + right)} is merged from {shown(left)} and {shown(right)}, and one of the "
                "three is unused, reserved or missing. A BPE model that merges such pieces is not supported."
            )
    ranks = tuple(piece_ranks[left + right] for left, right in merges)
    return spec.Bpe(
        dict(zip(kinds, range(len(kinds)), strict=True)),
        tuple(merges),
        unknown,
        fuse_unk=True,
        byte_fallback=byte_fallback,
        ranks=ranks if len(set(ranks)) < len(ranks) or fallback_merges else None,
        fallback_merges=tuple(fallback_merges),
    )
