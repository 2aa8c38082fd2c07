"""Put an end token after documents, and cut them into rows of one length."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..._arrow.id_rows import IdRows
from ..._kernels.jit import Int64s


def only(documents: IdRows, kept: Any) -> IdRows:
    """Empty the documents that are not kept."""
    lengths = np.diff(documents.offsets)
    if not lengths[~kept].any():
        return documents
    tokens = np.repeat(kept, lengths)
    mask = None if documents.mask is None else documents.mask[tokens]
    return IdRows(documents.ids[tokens], np.append(0, np.cumsum(lengths * kept)), mask=mask)


def with_eos(documents: IdRows, eos: int, ending: Any) -> IdRows:
    """Put `eos` after each document for which `ending` is true."""
    ids, offsets, _, mask = documents
    places = offsets[1:][ending]
    mask = None if mask is None else np.insert(mask, places, 0)
    return IdRows(np.insert(ids, places, eos), offsets + np.append(0, np.cumsum(ending)), mask=mask)


def packed(stream: Iterable[IdRows], length: int) -> Iterator[tuple[IdRows, Any, Int64s]]:
    """Yield rows of `length` ids, and then what is left as a shorter row.

    With each batch of rows come the places in them where documents start, and the offsets of each row's places.
    """
    held: list[IdRows] = []
    starts: list[Int64s] = []
    filled = 0
    for documents in stream:
        held.append(documents)
        starts.append(documents.offsets[:-1][np.diff(documents.offsets) > 0] + filled)
        filled += len(documents.ids)
        if filled >= length:
            ids, mask, places = _joined(held, starts)
            used = filled - filled % length
            yield _rows(ids[:used], mask if mask is None else mask[:used], places[places < used], length)
            held = [IdRows(ids[used:], documents.offsets, mask=mask if mask is None else mask[used:])]
            starts, filled = [places[places >= used] - used], filled - used
    if filled:
        yield _rows(*_joined(held, starts), length)


def _joined(held: list[IdRows], starts: list[Int64s]) -> tuple[Any, Any, Int64s]:
    mask = None if held[0].mask is None else np.concatenate([documents.mask for documents in held])
    return np.concatenate([documents.ids for documents in held]), mask, np.concatenate(starts)


def _rows(ids: Any, mask: Any, starts: Int64s, length: int) -> tuple[IdRows, Any, Int64s]:
    offsets = np.append(np.arange(0, len(ids), length), len(ids))
    return IdRows(ids, offsets, mask=mask), (starts % length).astype(np.int32), np.searchsorted(starts, offsets)
