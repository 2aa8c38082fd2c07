"""Random numbers without state, and what all samplers do: choose words, and put their samples among the rest."""

from typing import NamedTuple

from .intrinsics import shift_right
from .jit import Floats, Int32s, Int64s, i64, inline, kernel
from .words import Words


class IdRuns(NamedTuple):
    """Word w has ids[ends[w - 1] : ends[w]]."""

    ids: Int32s
    ends: Int32s


@inline
def run_start(ends: Int32s, w: int) -> int:
    return i64(ends[w - 1]) if w else 0


@inline
def draw(key: int, number: int) -> float:
    """Return a key's number-th draw from [0, 1), by SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = key - (number + 1) * 0x61C8864680B583EB
    bits = (bits ^ shift_right(bits, 30)) * -0x40A7B892E31B1A47
    bits = (bits ^ shift_right(bits, 27)) * -0x6B2FB644ECCEEE15
    return shift_right(bits ^ shift_right(bits, 31), 11) * 2.0**-53


@kernel
def choose_words(words: Words, keys: Int64s, id_ends: Int32s, stays: Floats, chosen: Int32s) -> int:
    """List the words whose draw 0 does not fall below their chance to stay as they are. Return their number.

    That chance is stays[bytes - ids + 1], or the last entry: for BPE dropout it depends on the number of merges.
    """
    count = done = 0
    for w in range(len(keys)):
        merges = words.ends[w] - words.begins[w] - (id_ends[w] - done) + 1
        chosen[count], done = w, id_ends[w]
        count += i64(draw(keys[w], 0) >= stays[min(max(merges, 0), len(stays) - 1)])
    return count


@inline
def _copy(out: Int32s, at: int, ids: Int32s, begin: int, end: int) -> int:
    for k in range(end - begin):
        out[at + k] = ids[begin + k]
    return at + end - begin


@kernel
def splice(plain: IdRuns, chosen: Int32s, samples: IdRuns, out: IdRuns) -> int:
    """Give word chosen[c] the ids of sample c, and every other word its plain ids. Return the number of ids."""
    at = low = 0
    for c in range(len(chosen) + 1):
        high = i64(chosen[c]) if c < len(chosen) else len(plain.ends)
        shift = at - run_start(plain.ends, low)
        for w in range(low, high):
            out.ends[w] = plain.ends[w] + shift
        at = _copy(out.ids, at, plain.ids, at - shift, run_start(plain.ends, high))
        if c < len(chosen):
            out.ends[high] = at = _copy(out.ids, at, samples.ids, run_start(samples.ends, c), samples.ends[c])
        low = high + 1
    return at
