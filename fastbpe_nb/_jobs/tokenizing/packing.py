"""Put special tokens around documents, and cut them into rows of one length."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._arrow.id_rows import IdRows
from ..._kernels.jit import Int32s, Int64s


def only(documents: IdRows, kept: NDArray[np.bool_]) -> IdRows:
    """Empty the documents that are not kept."""
    lengths = np.diff(documents.offsets)
    if not lengths[~kept].any():
        return documents
    tokens = np.repeat(kept, lengths)
    mask = None if documents.mask is None else documents.mask[tokens]
    return IdRows(documents.ids[tokens], np.append(0, np.cumsum(lengths * kept)), mask=mask)


def with_bos(documents: IdRows, bos: int, chosen: NDArray[np.bool_]) -> IdRows:
    """Put `bos` before each chosen document."""
    return _with_token(documents, bos, documents.offsets[:-1], chosen)


def with_eos(documents: IdRows, eos: int, chosen: NDArray[np.bool_], *, ends_answers: bool = False) -> IdRows:
    """Put `eos` after each chosen document. With `ends_answers`, it is trained if the token before it is."""
    ended = _with_token(documents, eos, documents.offsets[1:], chosen)
    if ends_answers and ended.mask is not None:
        ends = ended.offsets[1:][chosen & (np.diff(documents.offsets) > 0)]
        ended.mask[ends - 1] = ended.mask[ends - 2]
    return ended


def joined_rows(parts: Sequence[IdRows]) -> IdRows:
    """The rows of all the parts, one after the other."""
    if len(parts) == 1:
        return parts[0]
    lengths = np.concatenate([np.diff(part.offsets) for part in parts])
    masks = [part.mask for part in parts if part.mask is not None]
    ids = np.concatenate([part.ids for part in parts])
    return IdRows(ids, np.append(0, np.cumsum(lengths)), mask=np.concatenate(masks) if masks else None)


def _with_token(documents: IdRows, token: int, places: Int64s, chosen: NDArray[np.bool_]) -> IdRows:
    ids, offsets, _, mask = documents
    mask = None if mask is None else np.insert(mask, places[chosen], 0)
    return IdRows(np.insert(ids, places[chosen], token), offsets + np.append(0, np.cumsum(chosen)), mask=mask)


class PackedRows(NamedTuple):
    """In row r, documents begin at the places starts[start_offsets[r] : start_offsets[r + 1]]."""

    rows: IdRows
    starts: Int32s
    start_offsets: Int64s


class _Stretch(NamedTuple):
    """Tokens that are not yet cut into rows."""

    ids: Int32s
    mask: NDArray[np.int8] | None
    starts: Int64s  # where documents begin, counted from the first token that is held


def packed(stream: Iterable[IdRows], length: int) -> Iterator[PackedRows]:
    """Yield rows of `length` ids, and then what is left as a shorter row."""
    held: list[_Stretch] = []
    filled = 0
    for documents in stream:
        starts = documents.offsets[:-1][np.diff(documents.offsets) > 0]
        held.append(_Stretch(documents.ids, documents.mask, filled + starts))
        filled += len(documents.ids)
        if filled >= length:
            whole_rows, rest = _split(_joined(held), filled - filled % length)
            yield _cut_into_rows(whole_rows, length)
            held, filled = [rest], len(rest.ids)
    if filled:
        yield _cut_into_rows(_joined(held), length)


def _joined(held: list[_Stretch]) -> _Stretch:
    ids, masks, starts = zip(*held, strict=True)
    return _Stretch(np.concatenate(ids), None if masks[0] is None else np.concatenate(masks), np.concatenate(starts))


def _split(stretch: _Stretch, at: int) -> tuple[_Stretch, _Stretch]:
    ids, mask, starts = stretch
    before = _Stretch(ids[:at], None if mask is None else mask[:at], starts[starts < at])
    after = _Stretch(ids[at:], None if mask is None else mask[at:], starts[starts >= at] - at)
    return before, after


def _cut_into_rows(stretch: _Stretch, length: int) -> PackedRows:
    ids, mask, starts = stretch
    offsets = np.append(np.arange(0, len(ids), length), len(ids))
    places_in_rows = (starts % length).astype(np.int32)
    return PackedRows(IdRows(ids, offsets, mask=mask), places_in_rows, np.searchsorted(starts, offsets))
