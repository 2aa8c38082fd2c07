"""Encode words with Unigram: the segmentation of the highest score. Of equals, the longest last piece wins.

The walk goes left to right, and offers each edge to the byte at which it ends. For `abc`, with the scores
a -1, b -3, c -2, ab -2 and bc -5:

    from    offers                         the best so far, at bytes 1, 2 and 3
    0       a: -1 at 1, ab: -2 at 2        a -1, ab -2
    1       b: -4 at 2, bc: -6 at 3        a -1, ab -2, bc -6
    2       c: -4 at 3                     a -1, ab -2, c -4

Reading back from byte 3 gives `c`, and from byte 2 `ab`.
"""

from typing import NamedTuple

import numpy as np

from ..intrinsics import select
from ..jit import Bytes, Floats, Int32s, Int64s, i64, inline, kernel
from ..utf8 import char_size, copy_bytes, starts_char
from ..words import Words
from .lattice import CHUNK, SEPARATOR, Edges, edge, fill_chunk

_RESCALE_BEYOND = 100_000.0  # where sentencepiece moves its float32 scores back to 0
_UNKNOWN_UNIT = -1


class UnigramTables(NamedTuple):
    edges: Edges  # with the bits of each piece's float64 score
    unknown: int  # or -1
    unknown_score: float
    fallback: Int32s  # the piece of each byte, or -1
    single_precision: bool


class BestPaths(NamedTuple):
    """The best path from the start of its word to byte i of `text` has scores[i], and ends with pieces[i]."""

    text: Bytes
    scores: Floats
    pieces: Int32s


@inline
def _rounded(score: float, single: bool) -> float:
    return np.float64(np.float32(score)) if single else score


@inline
def _offer(paths: BestPaths, stop: int, piece: int, score: float) -> None:
    paths.pieces[stop] = select(score > paths.scores[stop], piece, paths.pieces[stop])
    paths.scores[stop] = max(paths.scores[stop], score)


@inline
def _leave(model: UnigramTables, paths: BestPaths, start: int, piece: int, so_far: float, single: bool) -> None:
    """Extend the best path to `start` by `piece` and by each shorter one."""
    length = 0
    while piece >= 0:
        length, shorter, score_bits = edge(model.edges, piece)
        score = np.int64(score_bits).view(np.float64)
        _offer(paths, start + length, piece, _rounded(so_far + score, single))
        piece = shorter
    unit = 1 if model.edges.byte_level else char_size(paths.text[start])
    if length != unit:
        _offer(paths, start + unit, _UNKNOWN_UNIT, _rounded(so_far + model.unknown_score, single))


@inline
def _find_best(model: UnigramTables, paths: BestPaths, size: int, work: Int64s) -> None:
    lattice, scores, frontier = work[CHUNK : 2 * CHUNK].view(np.int32), paths.scores, 0
    starts = lattice[CHUNK:]
    for chunk in range(0, size, CHUNK):
        units = fill_chunk(model.edges, paths.text[chunk:], min(size - chunk, CHUNK), lattice, starts, work)
        for k in range(units):
            start, piece = chunk + starts[k], i64(lattice[starts[k]])
            so_far = scores[start]
            if not model.single_precision:
                _leave(model, paths, start, piece, so_far, False)
                continue
            if abs(so_far) > _RESCALE_BEYOND:
                for at in range(start + 1, frontier + 1):
                    scores[at] = _rounded(scores[at] - so_far, True)
                so_far = 0.0
            _leave(model, paths, start, piece, so_far, True)
            if piece >= 0:
                frontier = max(frontier, start + edge(model.edges, piece)[0])


@inline
def _start_of(model: UnigramTables, paths: BestPaths, stop: int) -> int:
    """Where the best path's last piece starts."""
    if paths.pieces[stop] >= 0:
        return stop - edge(model.edges, paths.pieces[stop])[0]
    start = stop - 1
    while not (model.edges.byte_level or starts_char(paths.text[start])):
        start -= 1
    return start


@inline
def _is_unknown(model: UnigramTables, piece: int) -> bool:
    return piece == _UNKNOWN_UNIT or piece == model.unknown


@inline
def _read_back(model: UnigramTables, paths: BestPaths, begin: int, size: int, ids: Int32s, ends: Int32s) -> int:
    """Write a word's best path and return its length, or -1. A run of unknown text becomes one token, or its bytes."""
    stop, first = begin + size, size
    while stop > begin:
        piece, start = i64(paths.pieces[stop]), _start_of(model, paths, stop)
        if _is_unknown(model, piece):
            if model.unknown < 0:
                return -1
            last_start = start
            while start > begin and _is_unknown(model, paths.pieces[start]):
                start = _start_of(model, paths, start)
            # Text that is just the unknown token's spelling is that token.
            missing = -i64(piece >= 0 and start == last_start)
            for at in range(start, stop):
                missing |= model.fallback[paths.text[at]]
            piece = model.unknown
            if missing >= 0:
                for at in range(stop - 1, start, -1):
                    first -= 1
                    ids[first], ends[first] = model.fallback[paths.text[at]], stop - begin
                piece = model.fallback[paths.text[start]]
        first -= 1
        ids[first], ends[first], stop = piece, stop - begin, start
    k = 0
    while first + k < size:
        ids[k], ends[k] = ids[first + k], ends[first + k]
        k += 1
    return k


@kernel
def encode_unigram(model: UnigramTables, words: Words, ids: Int32s, ends: Int32s, work: Int64s, id_ends: Int32s) -> int:
    eighth = (len(work) - 2 * CHUNK) // 13  # of the bytes that there is room for
    rest = work[2 * CHUNK :]
    # Each byte of text takes 13 of the scratch space: 8 for its score, 4 for its piece, and itself.
    scores = rest.view(np.float64)
    pieces = rest[8 * eighth :].view(np.int32)
    paths = BestPaths(rest[12 * eighth :].view(np.uint8), scores, pieces)
    count = w = 0
    while w < len(id_ends):
        first, size = w, 0
        while w < len(id_ends) and (w == first or size + words.ends[w] - words.begins[w] < CHUNK):
            size = copy_bytes(paths.text, size, words.text, i64(words.begins[w]), i64(words.ends[w]))
            paths.text[size] = SEPARATOR
            size, w = size + 1, w + 1
        for at in range(size):
            paths.scores[at + 1] = 0.0 if paths.text[at] == SEPARATOR else -np.inf
        paths.scores[0] = 0.0
        _find_best(model, paths, size, work)
        begin = 0
        for word in range(first, w):
            size = words.ends[word] - words.begins[word]
            more = _read_back(model, paths, begin, size, ids[count:], ends[count:])
            if more < 0:
                return word
            id_ends[word] = count = count + more
            begin += size + 1
    return -1
