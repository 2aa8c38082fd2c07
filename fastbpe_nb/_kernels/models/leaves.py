"""Prune a BPE vocabulary from its leaves: the tokens from which no other is built (Purason et al. 2025)."""

from ..jit import Int32s, Int64s, i64, inline, kernel


@inline
def _goes_before(uses: Int64s, token: int, other: int) -> bool:
    return uses[token] < uses[other] or (uses[token] == uses[other] and token > other)


@inline
def _push(heap: Int32s, size: int, uses: Int64s, token: int) -> None:
    at = size
    while at > 0 and _goes_before(uses, token, i64(heap[(at - 1) >> 1])):
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = token


@inline
def _pop(heap: Int32s, size: int, uses: Int64s) -> int:
    """The gap sinks to the bottom, and the last entry is pushed in there."""
    first, gap = i64(heap[0]), 0
    while 2 * gap + 1 < size - 1:
        child = 2 * gap + 1
        if _goes_before(uses, i64(heap[child + 1]), i64(heap[child])):
            child += 1
        heap[gap] = heap[child]
        gap = child
    _push(heap, gap, uses, i64(heap[size - 1]))
    return first


@kernel
def remove_leaves(lefts: Int32s, rights: Int32s, holds: Int64s, uses: Int64s, heap: Int32s, removed: Int32s) -> int:
    """Fill `removed` with the least used leaves, the highest id among equals. Return how many there were.

    `holds` counts what keeps each token: the tokens that it is a half of, and one more if it must stay.
    A removed token's uses go to its halves. Say `abc` = `ab` + `c` is used twice and `ab` once: `abc` must go first,
    and `ab` is then a leaf with 3 uses. A leaf's uses never change, so the heap stays in order.
    """
    size = 0
    for token in range(len(holds)):
        if holds[token] == 0:
            _push(heap, size, uses, token)
            size += 1
    for done in range(len(removed)):
        if size == 0:
            return done
        token = _pop(heap, size, uses)
        size -= 1
        removed[done] = token
        if lefts[token] < 0:
            continue
        for half in (i64(lefts[token]), i64(rights[token])):
            uses[half] += uses[token]
            holds[half] -= 1
            if holds[half] == 0:
                _push(heap, size, uses, half)
                size += 1
    return len(removed)
