"""The last steps: add a tile's ids to the result, with added tokens and the template's, and then their spans."""

import numpy as np

from ..intrinsics import select
from ..jit import Int32s, Int64s, i64, inline, kernel
from ..records import Record
from ..text.masks import bit_at
from ..text.tiles import span_begin, span_end
from ..workspace import NEXT, TEXT, NeedsPython, Workspace, take

_STRIDE = 16


class Frame(Record):
    """The ids that the template puts around a text."""

    before: Int32s
    after: Int32s


class Trimming(Record):
    margins: Int64s  # of each id: the spaces that it starts with | those that it ends with << 32
    keeps_first_space: bool  # of a row, since it may have been added


@kernel
def find_first_words(_: Record, work: Workspace) -> int:
    offsets, begins, w = work.offsets, work.begins, 0
    first_words = take(work, len(offsets), np.int64)
    for segment in range(len(offsets)):
        while w + _STRIDE < len(begins) and begins[w + _STRIDE] < offsets[segment]:
            w += _STRIDE
        while w < len(begins) and begins[w] < offsets[segment]:
            w += 1
        first_words[segment] = w
    work.first_words = first_words
    return NEXT


@inline
def _ids_before(work: Workspace, segment: int) -> int:
    word = work.first_words[segment]
    return i64(work.id_ends[word - 1]) if word else 0


@inline
def _append(out: Int32s, at: int, ids: Int32s) -> int:
    for k in range(len(ids)):
        out[at + k] = ids[k]
    return at + len(ids)


@kernel
def write_ids(frame: Frame, work: Workspace) -> int:
    tokens, row_starts, out, at = work.tokens, work.row_starts, work.out_ids, work.out_count
    before, after = (frame.before, frame.after) if work.adds_template else (tokens[:0], tokens[:0])
    rows, places = len(row_starts) - 1, take(work, len(tokens) + 1, np.int64)
    added_tokens = (len(tokens) - rows) // 2
    work.culprit = room = at + _ids_before(work, len(tokens)) + added_tokens + rows * (len(before) + len(after))
    if room > len(out):
        raise NeedsPython
    for row in range(rows):
        at = _append(out, at, before)
        for segment in range(row_starts[row], row_starts[row + 1]):
            places[segment] = at
            ids = work.ids[_ids_before(work, segment) : _ids_before(work, segment + 1)]
            at = _append(out, at, ids if tokens[segment] == TEXT else tokens[segment : segment + 1])
        work.out_offsets[work.first_row + row + 1] = at = _append(out, at, after)
    work.out_count = places[len(tokens)] = at
    work.out_places = places
    return NEXT


@inline
def _number_words(work: Workspace, numbers: Int32s, segment: int, number: int) -> int:
    """Number a segment's words, on from the number of the word before them. Return the last one."""
    begins, word_starts = work.begins, work.word_starts
    for w in range(work.first_words[segment], work.first_words[segment + 1]):
        number += bit_at(word_starts, i64(begins[w]))
        numbers[w] = number
    return number


@inline
def _locate(work: Workspace, numbers: Int32s, segment: int, row_origin: int) -> None:
    """One loop over the tokens: a loop over each word's would end at a place that the processor cannot guess."""
    begins, id_ends, sizes, origins = work.begins, work.id_ends, work.sizes, work.origins
    place, first = work.out_places[segment], _ids_before(work, segment)
    starts, ends, words = work.out_starts[place:], work.out_ends[place:], work.out_words[place:]
    w, begin, end = work.first_words[segment] - 1, 0, 0
    word_end = first
    for k in range(_ids_before(work, segment + 1) - first):
        opens_word = first + k == word_end
        w += i64(opens_word)
        while id_ends[w] == first + k:  # a word without ids
            w += 1
        word_end, size = i64(id_ends[w]), i64(sizes[first + k])
        reached = select(opens_word, begins[w], end)
        begin, end = select(opens_word | (size > 0), reached, begin), reached + size
        starts[k] = span_begin(origins[begin]) - row_origin
        ends[k] = span_end(origins[max(end - 1, begin)]) - row_origin
        words[k] = numbers[w]


@inline
def _clear_spans(work: Workspace, begin: int, end: int) -> None:
    for place in range(begin, end):
        work.out_starts[place] = work.out_ends[place] = work.out_words[place] = 0


@kernel
def write_spans(frame: Frame, work: Workspace) -> int:
    """Follow `write_ids`: give each id its place in the original row, and its word's number. The template's get 0."""
    numbers, row_starts = take(work, len(work.begins), np.int32), work.row_starts
    for row in range(len(row_starts) - 1):
        if work.adds_template:
            begin, end = work.out_offsets[work.first_row + row], work.out_offsets[work.first_row + row + 1]
            _clear_spans(work, begin, begin + len(frame.before))
            _clear_spans(work, end - len(frame.after), end)
        number = -1
        for segment in range(row_starts[row], row_starts[row + 1]):
            if work.tokens[segment] != TEXT:
                place, span, number = work.out_places[segment], work.token_spans[segment], number + 1
                work.out_starts[place] = span_begin(span) - work.row_origins[row]
                work.out_ends[place] = span_end(span) - work.row_origins[row]
                work.out_words[place] = number
            else:
                number = _number_words(work, numbers, segment, number)
                _locate(work, numbers, segment, work.row_origins[row])
    return NEXT


@kernel
def trim_spans(trimming: Trimming, work: Workspace) -> int:
    """Leave the spaces at a token's ends out of its span, as ByteLevel's `trim_offsets` does."""
    ids, starts, ends, places, row_starts = (
        work.out_ids,
        work.out_starts,
        work.out_ends,
        work.out_places,
        work.row_starts,
    )
    all_margins, keeps_first_space = trimming.margins, trimming.keeps_first_space
    for row in range(len(row_starts) - 1):
        first = places[row_starts[row]]
        for segment in range(row_starts[row], row_starts[row + 1]):
            is_added = work.tokens[segment] != TEXT
            for k in range(places[segment], places[segment + 1]):
                margins = work.token_margins[segment] if is_added else all_margins[ids[k]]
                leading, trailing = span_begin(margins), span_end(margins)
                if keeps_first_space and (k == first or starts[k] == 0) and leading == 1:
                    leading = 0
                starts[k] = start = min(starts[k] + leading, i64(ends[k]))
                if ends[k] >= trailing:
                    ends[k] = max(ends[k] - trailing, start)
    return NEXT
