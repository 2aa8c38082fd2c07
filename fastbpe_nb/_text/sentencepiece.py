"""The two ways to apply SentencePiece's character map: tokenizers' and sentencepiece's own."""

from functools import cache

import numpy as np

from .._arrow.buffers import pack
from .._kernels.jit import Int32s
from .._kernels.text.char_search import SIZE_BITS
from .._kernels.text.precompiled import CLASSES, Graphemes, edit_graphemes
from .._kernels.text.sentencepiece import PLAIN_SPACE, NormalizerRules, normalize_chunks
from .._kernels.text.sentencepiece_charsmap import KEY, OTHER, SECOND
from .._spec import SentencePieceNormalizer
from .char_replacement import ascii_replacement, members
from .char_search import char_search
from .code_point_ranges import CODE_POINTS
from .edits import SPLICE, refuse_size
from .program import Step
from .sentencepiece_charsmap import key_entries, read_charsmap
from .unicode import code_points


@cache
def _grapheme_kinds() -> Int32s:
    kinds = np.zeros(CODE_POINTS, np.int32)
    for bit, name in enumerate(CLASSES):
        kinds[members(code_points(f"grapheme_{name}"))] |= 1 << bit
    return kinds


def precompiled_steps(data: bytes) -> list[Step]:
    charsmap = read_charsmap(data)
    entries, _ = key_entries(charsmap)
    pool = charsmap.replacements.tobytes()
    # These two start no longer grapheme, and are so common that a faster pass for them pays.
    blanks = [
        byte
        for byte in b"\t\n"
        if entries[byte] & (KEY | SECOND) == KEY
        and pool.startswith(b" \0", entries[byte] >> SIZE_BITS)
        and byte not in pool
    ]
    entries[blanks] = 0
    return [
        char_search(entries, 2),
        Step(edit_graphemes, Graphemes(charsmap=charsmap, kinds=_grapheme_kinds())),
        SPLICE,
        *ascii_replacement(capitals=False, blanks=bytes(blanks)),
    ]


def sentencepiece_steps(step: SentencePieceNormalizer) -> list[Step]:
    charsmap = read_charsmap(step.charsmap)
    # With no map and no removal of spaces, there is nothing to protect a piece from.
    protected = set(step.protected) - {""} if step.charsmap or step.remove_extra_whitespaces else set()
    entries, firsts = key_entries(charsmap)
    entries[[ord(piece[0]) for piece in protected]] |= OTHER
    changes_spaces = step.escape_whitespaces or step.remove_extra_whitespaces
    entries[ord(" ")] |= OTHER if ord(" ") in firsts else PLAIN_SPACE * changes_spaces
    space = ("▁" if step.escape_whitespaces else " ").encode()
    pieces, piece_offsets = pack(sorted(piece.encode() for piece in protected))
    rules = NormalizerRules(
        charsmap=charsmap,
        pieces=pieces,
        piece_offsets=piece_offsets,
        space=int.from_bytes(space, "little"),
        space_size=len(space),
        prefix=step.add_dummy_prefix and not step.whitespace_as_suffix,
        suffix=step.add_dummy_prefix and step.whitespace_as_suffix,
        squeeze=step.remove_extra_whitespaces,
    )
    return [char_search(entries, 0), Step(normalize_chunks, rules, refuse_size)]
