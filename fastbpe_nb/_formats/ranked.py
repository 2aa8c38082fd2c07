"""Merges for the formats that rank tokens instead: tiktoken and SentencePiece join any two parts that spell a token.

Only one split of a token ever matters. Until a token forms, no merge has crossed its ends, so its inside has merged
just as it would alone. The pair that makes it is therefore always the last pair of encoding the token by itself.
"""

from collections.abc import Mapping
from heapq import heapify, heappop, heappush

from .._errors import TokenizerError
from .reading import shown

Merges = tuple[tuple[str, str], ...]


def merges_of(ranks: Mapping[str, int]) -> Merges:
    """One merge for each token that merging can reach, lowest rank first.

    With bc, ab, abc in that order: (b, c), (a, b), (a, bc).
    """
    cuts = ((token, _last_cut(token, ranks)) for token in sorted(ranks, key=ranks.__getitem__))
    return tuple((token[:cut], token[cut:]) for token, cut in cuts if cut)


def _last_cut(token: str, ranks: Mapping[str, int]) -> int:
    """Where the two parts meet that merge into the token, or 0 if it never comes to that."""
    size = len(token)
    if size <= 2:
        return size // 2
    # The part that begins at i ends at ends[i], which is 0 once it is merged away. It follows the one at before[i].
    ends, before = [*range(1, size + 1), 0], list(range(-1, size))
    pairs = [(ranks[pair], i, i + 2) for i in range(size - 1) if (pair := token[i : i + 2]) in ranks]
    heapify(pairs)
    while pairs:
        _, begin, end = heappop(pairs)
        cut = ends[begin]
        if not cut or ends[cut] != end:
            continue
        if end - begin == size:
            return cut
        ends[begin], ends[cut], before[end] = end, 0, begin
        if begin and (pair := token[before[begin] : end]) in ranks:
            heappush(pairs, (ranks[pair], before[begin], end))
        if end < size and (pair := token[begin : ends[end]]) in ranks:
            heappush(pairs, (ranks[pair], begin, ends[end]))
    return 0


def require_same_merges(merges: Merges, implied: Merges) -> None:
    """Refuse a model that merges otherwise than its ranks imply. A merge that is not implied never finds its pair."""
    used = tuple(filter(set(implied).__contains__, merges))
    if used != implied:
        merge = next(merge for at, merge in enumerate(implied) if used[at : at + 1] != (merge,))
        raise TokenizerError(
            f"the format ranks tokens, not merges, and so would merge {shown(merge)} where this model does not."
        )
