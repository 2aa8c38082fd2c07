"""Find the merge that really completes a BPE token, where several merges spell it."""

from ..jit import Int32s, Int64s, i64, inline, kernel
from .pairs import MAX_RANK, MERGED_ID, RANK_SHIFT, Pairs, find_merge


@inline
def _unmerge(token: int, lefts: Int32s, rights: Int32s, parts: Int32s) -> int:
    """Write the token's units to `parts` and return their number, or 0 if they do not fit.

    The units grow from the front of `parts`, and the tokens still to be split are a stack at its back.
    """
    size, top = 0, len(parts) - 1
    parts[top] = token
    while top < len(parts):
        part = parts[top]
        if lefts[part] < 0:
            parts[size] = part
            size, top = size + 1, top + 1
        elif top == size:
            return 0
        else:
            parts[top] = rights[part]
            top -= 1
            parts[top] = lefts[part]
    return size


@inline
def _merge_best_pair(pairs: Pairs, parts: Int32s, size: int) -> bool:
    """Apply the merge of the lowest rank, the leftmost among equals, if there is one."""
    best_at, best_rank, merged = -1, MAX_RANK, 0
    for at in range(size - 1):
        merge = find_merge(pairs, i64(parts[at]), i64(parts[at + 1]))
        if merge >> RANK_SHIFT < best_rank:
            best_at, best_rank, merged = at, merge >> RANK_SHIFT, merge & MERGED_ID
    if best_at < 0:
        return False
    parts[best_at] = merged
    for at in range(best_at + 1, size - 1):
        parts[at] = parts[at + 1]
    return True


@kernel
def settle_halves(pairs: Pairs, tokens: Int64s, lefts: Int32s, rights: Int32s, parts: Int32s) -> None:
    """Encode each of `tokens` from its units, and record the two parts that are left before the last merge.

    With the merges `b c`, `a b`, `ab c` and `a bc`, the token `abc` has the halves `a` and `bc`.
    Each token comes with the halves of any one of its merges. It keeps those if it has more units than `parts` has
    room for, or if its units never merge into it.
    """
    for token in tokens:
        size = _unmerge(token, lefts, rights, parts)
        while size > 2 and _merge_best_pair(pairs, parts, size):
            size -= 1
        if size == 2:
            merge = find_merge(pairs, i64(parts[0]), i64(parts[1]))
            if merge >> RANK_SHIFT < MAX_RANK and merge & MERGED_ID == token:
                lefts[token], rights[token] = parts[0], parts[1]
