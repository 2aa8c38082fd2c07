"""Merges for the formats that rank tokens instead: tiktoken and SentencePiece join any two parts that spell a token.

Only one split of a token ever matters. Until a token forms, no merge has crossed its ends, so its inside has merged
just as it would alone. The pair that makes it is therefore always the last pair of encoding the token by itself.
"""

from collections.abc import Mapping

import numpy as np

from .._arrow.buffers import cut_rows, pack
from .._errors import TokenizerError, shown
from .._spec import Merges

_BYTES_A_CALL = 1 << 18


def merges_of(ranks: Mapping[str, int]) -> Merges:
    """One merge for each token that merging can reach, lowest rank first.

    With bc, ab, abc in that order: (b, c), (a, b), (a, bc).
    """
    # Most formats need neither, and each import costs start-up time.
    from .._kernels.training.last_merges import RankedTokens, TokenParts, find_last_cuts
    from .._models.trie import build_trie

    tokens = sorted(ranks, key=ranks.__getitem__)
    text, offsets = pack(map(str.encode, tokens))
    ranked = RankedTokens(text, offsets, np.array(sorted(ranks.values()), np.int64), build_trie(text, offsets))
    room = np.diff(offsets).max(initial=0) + 1
    parts = TokenParts(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(2 * room, np.int64))
    cuts = np.zeros(len(tokens), np.int64)
    for low, high in cut_rows(offsets, _BYTES_A_CALL):
        find_last_cuts(ranked, low, high, parts, cuts)
    return tuple([(token[:cut], token[cut:]) for token, cut in zip(tokens, cuts.tolist(), strict=True) if cut])


def require_same_merges(merges: Merges, implied: Merges) -> None:
    """Refuse a model that merges otherwise than its ranks imply. A merge that is not implied never finds its pair."""
    used = tuple(filter(set(implied).__contains__, merges))
    if used != implied:
        merge = next(merge for at, merge in enumerate(implied) if used[at : at + 1] != (merge,))
        raise TokenizerError(
            f"the format ranks tokens, not merges, and so would merge {shown(merge)} where this model does not."
        )
