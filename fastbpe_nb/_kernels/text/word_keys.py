"""A word as two int64, by which hash tables know it.

UTF-8 has no bytes 0xFE and 0xFF. So a word of up to SHORT bytes is its own key, filled up with 0xFF. A longer word's
key is its hash and LONG, and its text must be compared too. A table keeps a number of its own in LONG's low bytes.
"""

import numpy as np

from ..intrinsics import (
    bytes_between,
    clear_lowest_bit,
    differ16,
    folded_product,
    load64,
    or16,
    trailing_zeros,
)
from ..jit import Bytes, Int32s, Int64s, i64, inline
from .masks import bits_before

SHORT = 16
LONG = -2 << 56
BATCH = 232  # words. Arrays a multiple of 4 KiB apart would compete for the same lines of the processor's cache.
FLAGS = BATCH + 64
_FILLINGS = np.where(np.arange(16) < np.arange(SHORT + 1)[:, None], 0, 0xFF).astype(np.uint8).view(np.int64).ravel()

Seeds = tuple[int, int]
"""Random, so that no text is slow by design."""


@inline
def is_long(second: int) -> bool:
    return second >> 56 == LONG >> 56


@inline
def hash_key(seeds: Seeds, first: int, second: int) -> int:
    return folded_product(first ^ seeds[0], second ^ seeds[1])


@inline
def key_of(seeds: Seeds, text: Bytes, begin: int, size: int) -> tuple[int, int]:
    if size <= SHORT:
        return load64(text, begin) | _FILLINGS[2 * size], load64(text, begin + 8) | _FILLINGS[2 * size + 1]
    mixed, end = size, begin + size
    while begin + 16 < end:
        mixed = hash_key(seeds, mixed ^ load64(text, begin), load64(text, begin + 8))
        begin += 16
    return hash_key(seeds, mixed ^ load64(text, end - 16), load64(text, end - 8)), LONG


@inline
def flagged(flags: Bytes, block: int, count: int) -> int:
    """A bit for each of 64 flags, as far as they are among the first `count`."""
    return bytes_between(flags, block, 1, 1) & bits_before(count, block)


@inline
def write_keys(seeds: Seeds, text: Bytes, begins: Int32s, ends: Int32s, keys: Int64s, flags: Bytes) -> None:
    """`key_of` for a batch, with word k's key at 2k. All are first taken for short, so that the loop has no branch."""
    for k in range(len(begins)):
        begin = i64(begins[k])
        or16(keys, 2 * k, text, begin, _FILLINGS, 2 * min(i64(ends[k]) - begin, SHORT))
    for k in range(len(begins)):
        flags[k] = np.int32(ends[k] - begins[k]) > SHORT
    for block in range(0, len(begins), 64):
        waiting = flagged(flags, block, len(begins))
        while waiting:
            k, waiting = block + trailing_zeros(waiting), clear_lowest_bit(waiting)
            keys[2 * k], keys[2 * k + 1] = key_of(seeds, text, i64(begins[k]), i64(ends[k] - begins[k]))


@inline
def differing(data: Bytes, at: int, first: int, second: int) -> int:
    """0 if these 16 bytes stand there."""
    return (load64(data, at) ^ first) | (load64(data, at + 8) ^ second)


@inline
def same_text(one: Bytes, at: int, other: Bytes, begin: int, size: int) -> bool:
    """For words of more than SHORT bytes."""
    last = size - 16
    wrong, done = differ16(one, at + last, other, begin + last), 0
    while done < last:
        wrong |= differ16(one, at + done, other, begin + done)
        done += 16
    return wrong == 0
