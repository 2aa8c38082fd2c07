"""Encode a word with Unigram: the segmentation of the highest score. Of equals, the longest last piece wins."""

from typing import NamedTuple

import numpy as np

from .intrinsics import select
from .jit import Bytes, Floats, Int32s, Int64s, i64, inline
from .trie import Trie, child_cell, descend, is_child, token_at
from .utf8 import char_size

_RESCALE_BEYOND = 100_000.0  # where sentencepiece moves its float32 scores back to 0


class UnigramTables(NamedTuple):
    trie: Trie
    scores: Floats  # by id + 1, after -inf for a node that is no piece
    unknown: int  # or -1
    unknown_score: float
    fallback: Int32s  # the piece of each byte, or -1
    byte_level: bool
    single_precision: bool


@inline
def _rounded(model: UnigramTables, score: float) -> float:
    return np.float64(np.float32(score)) if model.single_precision else score


@inline
def _find_best(model: UnigramTables, word: Bytes, size: int, ids: Int32s, starts: Int32s, best: Floats) -> None:
    """The best path over word[: i + 1] has the score best[i], and ends with the piece ids[i] from starts[i]."""
    cells = model.trie.cells
    for i in range(size):
        best[i] = -np.inf
    start, so_far, frontier = 0, 0.0, 0
    while start < size:
        if model.single_precision and abs(so_far) > _RESCALE_BEYOND:
            for i in range(start, frontier):
                best[i] = _rounded(model, best[i] - so_far)
            so_far = 0.0
        last = start if model.byte_level else start + char_size(word[start]) - 1
        node, i, single = cells[0], start, -1
        while i < size:
            byte = i64(word[i])
            node = cells[child_cell(node, byte)]
            if not is_child(node, byte):
                break
            piece = token_at(node)
            score = _rounded(model, so_far + model.scores[piece + 1])
            better = i64(score > best[i])
            best[i] = max(best[i], score)
            ids[i], starts[i] = select(better, piece, ids[i]), select(better, start, starts[i])
            single = select(i == last, piece, single)
            i += 1
        if single < 0 and _rounded(model, so_far + model.unknown_score) > best[last]:
            best[last], ids[last], starts[last] = _rounded(model, so_far + model.unknown_score), model.unknown, start
        start, so_far, frontier = last + 1, best[last], max(frontier, i)


@inline
def encode_unigram(
    model: UnigramTables, text: Bytes, begin: int, end: int, ids: Int32s, ends: Int32s, work: Int64s
) -> int:
    word, size = text[begin:], end - begin
    _find_best(model, word, size, ids, ends, work.view(np.float64))
    # Walk back, writing from the arrays' end. No piece is under a byte, so no unread entry is overwritten.
    stop = first = size
    while stop:
        piece, start = i64(ids[stop - 1]), i64(ends[stop - 1])
        if piece == model.unknown:
            if piece < 0:
                return -1
            while start and ids[start - 1] == piece:
                start = ends[start - 1]
            spelled = token_at(descend(model.trie, model.trie.cells[0], word, start, stop))
            missing = 0
            for at in range(start, stop):
                missing |= model.fallback[word[at]]
            if spelled >= 0:
                piece = spelled
            elif missing >= 0:
                for at in range(stop - 1, start, -1):
                    first -= 1
                    ids[first], ends[first] = model.fallback[word[at]], stop
                piece = model.fallback[word[start]]
        first -= 1
        ids[first], ends[first], stop = piece, stop, start
    for k in range(size - first):
        ids[k], ends[k] = ids[first + k], ends[first + k]
    return size - first
