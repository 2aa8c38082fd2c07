"""Scratch files that hold documents in the order of their keys, so that any range of keys is one stretch of the file.

A file has three sections. The fences are every 1,024th key. The index has each document's key and the place of its
first token, and then one more entry for the end. The tokens come last.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._errors import TokenizerError
from ..._kernels.jit import Int64s
from ..._storage.locations import File
from .keys import KEY_END
from .slices import Slices, end_to_end, offsets_of

_FENCE_EVERY = 1024
_KEY_BYTES, _ENTRY_BYTES = 8, 16


class KeyedDocuments(NamedTuple):
    """The documents stand end to end in `tokens`."""

    keys: Int64s
    lengths: Int64s
    tokens: NDArray[Any]


class KeyRange(NamedTuple):
    """What a file holds in a range of keys, and before it."""

    keys: Int64s
    lengths: Int64s
    documents_before: int
    tokens_before: int


@dataclass(frozen=True)
class SortedFile:
    place: File
    documents: int
    tokens: int

    def find(self, low: int, high: int) -> KeyRange:
        index_at, _ = _sections(self.documents)
        with self.place.open() as handle:
            fences = self._read(handle, 0, np.empty(index_at // _KEY_BYTES, np.int64))
            fence_low, fence_high = np.searchsorted(fences, [low, high]).tolist()
            first = max(fence_low - 1, 0) * _FENCE_EVERY
            last = min(fence_high * _FENCE_EVERY, self.documents)
            entries = np.empty(2 * (last - first + 1), np.int64)
            keys, places = self._read(handle, index_at + first * _ENTRY_BYTES, entries).reshape(-1, 2).T
        begin, end = np.searchsorted(keys, [low, high]).tolist()
        lengths = np.diff(places[begin : end + 1])
        if lengths.min(initial=0) < 0 or places[end] > self.tokens:
            raise self._damaged()
        return KeyRange(keys[begin:end], lengths, first + begin, int(places[begin]))

    def key_bounds(self) -> tuple[int, int]:
        """The first key and the last."""
        index_at, _ = _sections(self.documents)
        with self.place.open() as handle:
            places = index_at, index_at + (self.documents - 1) * _ENTRY_BYTES
            first, last = (int(self._read(handle, at, np.empty(1, np.int64))[0]) for at in places)
        return first, last

    def read_tokens(self, found: KeyRange, into: NDArray[Any]) -> None:
        _, tokens_at = _sections(self.documents)
        with self.place.open() as handle:
            self._read(handle, tokens_at + found.tokens_before * into.itemsize, into)

    def _read(self, handle: pa.NativeFile, at: int, into: NDArray[Any]) -> NDArray[Any]:
        handle.seek(at)
        if into.nbytes and handle.readinto(into.view(np.uint8)) != into.nbytes:
            raise self._damaged()
        return into

    def _damaged(self) -> TokenizerError:
        return TokenizerError(f"{self.place.name} changed while the job was using it. Run the job again to repair it.")


def _sections(documents: int) -> tuple[int, int]:
    """Where the index and the tokens begin."""
    index_at = len(range(0, documents, _FENCE_EVERY)) * _KEY_BYTES
    return index_at, index_at + (documents + 1) * _ENTRY_BYTES


def write_sorted(path: Path, documents: int, parts: Iterable[KeyedDocuments]) -> None:
    """`parts` hold `documents` documents in all, in the order of their keys."""
    index_at, tokens_at = _sections(documents)
    fences = []
    written = tokens = 0
    with path.open("wb") as file:
        for part in parts:
            fences.append(part.keys[-written % _FENCE_EVERY :: _FENCE_EVERY].copy())
            file.seek(index_at + written * _ENTRY_BYTES)
            file.write(np.column_stack([part.keys, tokens + offsets_of(part.lengths)[:-1]]).tobytes())
            file.seek(tokens_at + tokens * part.tokens.itemsize)
            file.write(part.tokens.data)
            written += len(part.keys)
            tokens += len(part.tokens)
        file.seek(tokens_at - _ENTRY_BYTES)
        file.write(np.array([KEY_END, tokens], np.int64).data)
        file.seek(0)
        file.write(np.concatenate(fences).data)


class Wanted(NamedTuple):
    """The documents of some files whose keys are from `low` up to `high`."""

    files: Sequence[SortedFile]
    low: int
    high: int


class Loaded(NamedTuple):
    keys: Int64s  # in order
    documents: Slices


def load(wanted: Sequence[Wanted], dtype: str) -> tuple[NDArray[Any], list[Loaded]]:
    """Read some ranges into one array of tokens. Return it, and where the documents of each range are."""
    found = [[file.find(low, high) for file in files] for files, low, high in wanted]
    tokens = np.empty(sum(int(each.lengths.sum()) for ranges in found for each in ranges), dtype)
    loaded, filled = [], 0
    for (files, _, _), ranges in zip(wanted, found, strict=True):
        keys = np.concatenate([each.keys for each in ranges])
        begins, lengths = end_to_end(np.concatenate([each.lengths for each in ranges]))
        order = np.argsort(keys, kind="stable")
        loaded.append(Loaded(keys[order], Slices(filled + begins, lengths).take(order)))
        for file, each in zip(files, ranges, strict=True):
            if size := int(each.lengths.sum()):
                file.read_tokens(each, tokens[filled : filled + size])
                filled += size
    return tokens, loaded
