"""Part the merges of a superword tokenizer into those within words and the later ones.

BPE applies the lowest rank first, so it passes through the very ids that the early merges alone would give.
That holds wherever the merges are parted. The place decides only the speed.
"""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import compress, product

import numpy as np

from .._kernels.jit import Int32s
from .._models.bpe import merge_ids, merge_table
from .._models.vocabulary import token_bytes
from .._spec import Bpe, TokenizerSpec
from .._text.program import Step

_SPACE_WITHIN = re.compile("Ġ(?<=[^ĠĊĉč\n]Ġ)")  # in GPT-2's spelling of bytes
_SPACE_AFTER_LETTER = re.compile(r"[^\W\d_] ")
_LEAST_EARLY_SHARE = 0.25  # With fewer, a word's ids are hardly more than its bytes.


def stages_of(tokenizer: TokenizerSpec, model: Bpe) -> tuple[TokenizerSpec, Step] | None:
    """The tokenizer of the early merges, and the step that applies the others. None if it has no superwords."""
    phrases = _ids_of_phrases(tokenizer, model)
    if not phrases or len(set(model.merges)) < len(model.merges):  # Of a repeated pair, only the last counts.
        return None
    lefts, rights, merged = merge_ids(model)
    ranks = np.arange(len(merged)) if model.ranks is None else np.array(model.ranks)
    is_late = ranks >= ranks[np.isin(merged, phrases)].min(initial=ranks.max(initial=0) + 1)
    if not is_late.any() or is_late.mean() > 1 - _LEAST_EARLY_SHARE:
        return None

    only_late = set(merged[is_late].tolist()) - set(merged[~is_late].tolist())
    first = replace(
        model,
        vocab={token: token_id for token, token_id in model.vocab.items() if token_id not in only_late},
        merges=tuple(compress(model.merges, (~is_late).tolist())),
        ranks=None if model.ranks is None else tuple(ranks[~is_late].tolist()),
        ignore_merges=False,
    )
    if not first.vocab.keys() >= {part for pair in first.merges for part in pair}:
        return None  # An early merge builds on a late one.

    from .._kernels.encoding.late_merges import NEIGHBOUR_BITS, LateMerges, merge_late, neighbour_slot

    # A late merge may make a token that early ones make too, and so call for one of those again.
    in_second = is_late
    while (more := ~in_second & (np.isin(lefts, merged[in_second]) | np.isin(rights, merged[in_second]))).any():
        in_second = in_second | more
    neighbours = _joinable(lefts[in_second], rights[in_second], merged[in_second], only_late)
    may_join = np.zeros(1 << NEIGHBOUR_BITS, np.uint8)
    may_join[neighbour_slot.py_func(*np.array(neighbours, np.int64).reshape(-1, 2).T)] = 1  # type: ignore[attr-defined]
    late = LateMerges(pairs=merge_table(tokenizer, model, in_second), may_join=may_join)
    return replace(tokenizer, model=first), Step(merge_late, late)


def _ids_of_phrases(tokenizer: TokenizerSpec, model: Bpe) -> list[int]:
    if not _SPACE_WITHIN.search("\n".join(model.vocab)):
        return []
    candidates = list(filter(_SPACE_WITHIN.search, model.vocab))
    texts = (data.decode(errors="replace") for data in token_bytes(tokenizer, candidates))
    return [model.vocab[token] for token in compress(candidates, map(_SPACE_AFTER_LETTER.search, texts))]


def _joinable(lefts: Int32s, rights: Int32s, merged: Int32s, only_late: set[int]) -> list[tuple[int, int]]:
    """Each two ids of the first stage between which one of these merges may join its two sides."""
    merges = list(zip(lefts.tolist(), rights.tolist(), merged.tolist(), strict=True))
    firsts, lasts = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)  # of each token, in such ids
    for token in {token for merge in merges for token in merge} - only_late:
        firsts[token], lasts[token] = {token}, {token}
    known = -1
    while known != (known := sum(map(len, [*firsts.values(), *lasts.values()]))):
        for left, right, token in merges:
            firsts[token] |= firsts[left]
            lasts[token] |= lasts[right]
    return [pair for left, right, _ in merges for pair in product(lasts[left], firsts[right])]
