"""Longest match first, in one pass over the word (LinMaxMatch: Song et al. 2021, Fast WordPiece Tokenization).

Where the trie ends, the node's failure says which tokens greedy matching would have taken from the bytes read
so far, and at which node the rest of them stands. Every byte is a key, if only as NO_TOKEN, so matching never
gets stuck. Marks are bytes of the keys that UTF-8 never uses: see `_models.vocabulary.marked_keys`.
"""

from typing import NamedTuple

from .intrinsics import select
from .jit import Bytes, Int32s, Int64s, i64, inline, kernel
from .trie import Trie, child_cell, is_child, token_at
from .utf8 import char_size, starts_char

WORD_START, WORD_END = 0xFF, 0xFE
NO_TOKEN = -1
# A run of tokens is a list linked from its last token. A row of `runs` has these columns:
ID, BYTES_SO_FAR, TOKENS_SO_FAR, PREVIOUS = range(4)


class MaxMatchTables(NamedTuple):
    trie: Trie  # its tokens are rows of `runs`
    failures: Int64s  # beside the cells: the run to emit << 32 | the cell to go on from
    runs: Int32s
    marks_start: bool  # WORD_START stands before the word
    marks_last_unit: bool  # WORD_END stands before the last unit
    marks_end: bool  # or after it
    byte_level: bool
    max_units: int  # a longer word is unknown
    unknown: int  # or -1
    whole_word_unknown: bool  # one unknown unit makes the word unknown, and the next three do not apply
    fallback: Int32s  # the token of each byte, or -1
    fuse_unknown: bool
    drop_unknown: bool


@kernel
def link_failures(trie: Trie, failures: Int64s, runs: Int32s, data: Bytes, offsets: Int64s, paths: Int32s) -> int:
    """Fill `failures` level by level. Return the rows of `runs` in use: one for each key, and those added here.

    `paths` starts as a row (key, 0) for each key, and holds the cell that each unfinished key has reached.
    """
    cells, used = trie.cells, len(offsets) - 1
    unfinished, depth = len(paths), 0
    while unfinished:
        kept = 0
        for p in range(unfinished):
            key, parent = paths[p, 0], paths[p, 1]
            byte = i64(data[offsets[key] + depth])
            cell = child_cell(cells[parent], byte)
            paths[kept, 0], paths[kept, 1] = key, cell
            kept += i64(offsets[key] + depth + 1 < offsets[key + 1])
            if token_at(cells[cell]) >= 0:
                failures[cell] = token_at(cells[cell]) << 32
            elif failures[cell] == 0:
                run, rest = failures[parent] >> 32, failures[parent] & 0xFFFFFFFF
                while not is_child(cells[child_cell(cells[rest], byte)], byte):
                    source, rest = failures[rest] >> 32, failures[rest] & 0xFFFFFFFF
                    count = runs[source, TOKENS_SO_FAR]
                    for back in range(count):
                        row = used + count - 1 - back
                        runs[row, ID], runs[row, PREVIOUS] = runs[source, ID], row - 1 if row > used else run
                        runs[row, BYTES_SO_FAR] = runs[run, BYTES_SO_FAR] + runs[source, BYTES_SO_FAR]
                        runs[row, TOKENS_SO_FAR] = runs[run, TOKENS_SO_FAR] + runs[source, TOKENS_SO_FAR]
                        source = runs[source, PREVIOUS]
                    used += count
                    run = used - 1
                failures[cell] = run << 32 | child_cell(cells[rest], byte)
        unfinished, depth = kept, depth + 1
    return used


@inline
def _replace_unknown(model: MaxMatchTables, text: Bytes, begin: int, ids: Int32s, ends: Int32s, n: int) -> int:
    """Rewrite the NO_TOKENs, of which an unknown unit has one for each byte."""
    count = i = 0
    while i < n:
        if ids[i] != NO_TOKEN:
            ids[count], ends[count] = ids[i], ends[i]
            count, i = count + 1, i + 1
            continue
        at = ends[i] - 1
        size = 1 if model.byte_level else char_size(text[begin + at])
        missing = 0
        for k in range(size):
            missing |= model.fallback[text[begin + at + k]]
        if missing >= 0:
            for k in range(size):
                ids[count + k], ends[count + k] = model.fallback[text[begin + at + k]], at + k + 1
            count += size
        elif model.unknown >= 0:
            count -= i64(model.fuse_unknown and count > 0 and ids[count - 1] == model.unknown)
            ids[count], ends[count] = model.unknown, at + size
            count += 1
        elif not model.drop_unknown:
            return -1
        i += size
    return count


@inline
def _too_long(model: MaxMatchTables, text: Bytes, begin: int, end: int) -> bool:
    if end - begin <= model.max_units:
        return False
    units = 0
    for at in range(begin, end):
        units += i64(model.byte_level | starts_char(text[at]))
    return units > model.max_units


@inline
def encode_max_match(
    model: MaxMatchTables, text: Bytes, begin: int, end: int, ids: Int32s, ends: Int32s, work: Int64s
) -> int:
    cells, runs = model.trie.cells, model.runs
    mark = end - i64(model.marks_last_unit)
    while model.marks_last_unit and not (model.byte_level or starts_char(text[mark])):
        mark -= 1
    stop = end + i64(model.marks_last_unit | model.marks_end)
    cell = child_cell(cells[0], WORD_START) if model.marks_start else 0
    at, n, covered, all_ids = begin, 0, 0, 0
    if _too_long(model, text, begin, end):
        at, cell, all_ids = stop, 0, NO_TOKEN
    node = cells[cell]
    while at < stop or cell != 0:
        if at < stop:
            byte = select(at == mark, WORD_END, text[at - i64(at > mark)])
            below = child_cell(node, byte)
            if is_child(cells[below], byte):
                at, cell, node = at + 1, below, cells[below]
                continue
        run, cell = (token_at(node), 0) if token_at(node) >= 0 else divmod(model.failures[cell], 1 << 32)
        node = cells[cell]
        count, size = runs[run, TOKENS_SO_FAR], runs[run, BYTES_SO_FAR]
        for back in range(count):
            place = n + count - 1 - back
            ids[place], ends[place] = runs[run, ID], covered + runs[run, BYTES_SO_FAR]
            all_ids |= runs[run, ID]
            run = runs[run, PREVIOUS]
        n, covered = n + count, covered + size
    if all_ids >= 0:
        return n
    if not model.whole_word_unknown:
        return _replace_unknown(model, text, begin, ids, ends, n)
    ids[0], ends[0] = model.unknown, end - begin
    return 1 if model.unknown >= 0 else -1
