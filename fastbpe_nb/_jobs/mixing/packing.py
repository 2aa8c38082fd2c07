"""Lay documents out in rows of a model's length."""

from typing import NamedTuple

import numpy as np

from ..._kernels.corpus.mixing import OpenRows, fit_pieces
from ..._kernels.jit import Int64s
from .keys import random_order
from .slices import Slices, offsets_of


class RowLayout(NamedTuple):
    """Row r is made of pieces[first[r] : first[r + 1]]. A piece is a document, or a part of one."""

    pieces: Slices
    first: Int64s

    @property
    def rows(self) -> int:
        return len(self.first) - 1

    @property
    def offsets(self) -> Int64s:
        """Of each row's tokens."""
        return offsets_of(self.pieces.lengths)[self.first]

    def part(self, low: int, high: int) -> "RowLayout":
        first = self.first[low : high + 1]
        return RowLayout(self.pieces.take(slice(first[0], first[-1])), first - first[0])


def unpacked(documents: Slices) -> RowLayout:
    return RowLayout(documents, np.arange(len(documents.lengths) + 1))


def concatenated(documents: Slices, size: int) -> RowLayout:
    """Join the documents, and cut wherever a row is full."""
    offsets = offsets_of(documents.lengths)
    row_offsets = np.append(np.arange(0, offsets[-1], size), offsets[-1])
    cuts = np.union1d(offsets, row_offsets)
    owners = np.searchsorted(offsets, cuts[:-1], "right") - 1
    begins = documents.begins[owners] + cuts[:-1] - offsets[owners]
    return RowLayout(Slices(begins, np.diff(cuts)), np.searchsorted(cuts, row_offsets))


def best_fit(documents: Slices, size: int, seed: int | None) -> RowLayout:
    """Best-fit decreasing (Ding et al. 2024). Only a document that is longer than a row is cut.

    The rows come in a random order, or without a seed in that of their first pieces.
    """
    pieces = _cut_to_size(documents, size)
    row_of, rows = fitted_rows(pieces.lengths, size)
    if seed is None:
        _, first_pieces = np.unique(row_of, return_index=True)
        place_of_row = np.argsort(np.argsort(first_pieces))
    else:
        place_of_row = random_order(seed, rows)
    places = place_of_row[row_of]
    return RowLayout(pieces.take(np.argsort(places, kind="stable")), offsets_of(np.bincount(places)))


def fitted_rows(lengths: Int64s, size: int) -> tuple[Int64s, int]:
    """Return the row of each piece, and the number of rows. No piece is longer than `size`."""
    room_left = (size - lengths).astype(np.min_scalar_type(size))  # NumPy sorts small integers by counting.
    longest_first = np.argsort(room_left, kind="stable")
    words = size // 64 + 1
    open_rows = OpenRows(
        top=np.full(size + 1, -1, np.int64),
        below=np.empty(len(lengths), np.int64),
        rooms=np.zeros(words, np.int64),
        words=np.zeros(words // 64 + 1, np.int64),
    )
    row_of = np.empty(len(lengths), np.int64)
    return row_of, fit_pieces(lengths, longest_first, size, open_rows, row_of)


def _cut_to_size(documents: Slices, size: int) -> Slices:
    """Cut each document into full rows and a rest."""
    counts = (documents.lengths + size - 1) // size
    owners = np.repeat(np.arange(len(counts)), counts)
    tokens_before = (np.arange(len(owners)) - offsets_of(counts)[owners]) * size
    return Slices(documents.begins[owners] + tokens_before, np.minimum(documents.lengths[owners] - tokens_before, size))
