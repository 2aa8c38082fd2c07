"""Cut text wherever two neighbouring bytes stand side by side in no token. That changes no id of BPE."""

import numpy as np

from ..intrinsics import bytes_between, load64, select
from ..jit import Bytes, i64, kernel
from ..records import Record
from ..text.masks import bit_at
from ..text.tiles import text_size
from ..workspace import NEXT, Workspace, take


class ByteCuts(Record):
    may_cut: Bytes  # 1 or 0, at right << 8 | left


@kernel
def cut_between_bytes(cuts: ByteCuts, work: Workspace) -> int:
    text, size, may_cut, old_starts = work.text, text_size(work), cuts.may_cut, work.starts
    flags, starts = take(work, 64 * len(old_starts) + 1, np.uint8), take(work, len(old_starts), np.int64)
    flags[0] = 0
    for block in range(0, size, 64):
        for at in range(block, block + 64):
            flags[at + 1] = may_cut[load64(text, at) & 0xFFFF]
    for block in range(len(starts)):
        inside = -1 if size - block * 64 >= 64 else (1 << (size & 63)) - 1
        starts[block] = old_starts[block] | bytes_between(flags, block * 64, 1, 1) & inside
    work.starts = starts
    return NEXT


@kernel
def join_at_cuts(_: Record, work: Workspace) -> int:
    """Once the parts have their ids, make those of `word_starts` the words again. `ends` is not kept."""
    begins, id_ends, word_starts, word = work.begins, work.id_ends, work.word_starts, -1
    for part in range(len(begins)):
        starts_word = bit_at(word_starts, i64(begins[part]))
        word += starts_word
        begins[word], id_ends[word] = select(starts_word, begins[part], begins[word]), id_ends[part]
    work.begins, work.id_ends = begins[: word + 1], id_ends[: word + 1]
    return NEXT
