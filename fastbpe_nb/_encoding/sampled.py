"""A sampler as a step: it replaces the ids of a tile's words, after the cache has given the usual ones."""

import numpy as np

from .._arrow.buffers import pack
from .._kernels.encoding.word_steps import fill_keys
from .._kernels.jit import Int32s
from .._kernels.workspace import Workspace
from .._models.vocabulary import END_MARK, START_MARK, fallback_ids, marked_keys
from .._spec import TokenizerSpec
from .options import EncodeOptions
from .word_encoder import current_words


def token_sizes(spec: TokenizerSpec) -> Int32s:
    """How many bytes of a word each id spells."""
    _, offsets = pack(key.translate(None, START_MARK + END_MARK) for key in marked_keys(spec))
    sizes, of_bytes = np.zeros(len(spec.spellings), np.int32), fallback_ids(spec)
    sizes[list(spec.model.vocab.values())] = np.diff(offsets)
    sizes[of_bytes[of_bytes >= 0]] = 1
    return sizes


def sample_words(work: Workspace, options: EncodeOptions, first_row: int, sizes: Int32s | None) -> None:
    """`first_row` is the number of the call's first row. With `token_sizes`, the samples get spans."""
    words, usual = current_words(work), (work.ids, work.id_ends)
    keys = np.empty(len(words.begins), np.int64)
    fill_keys(options.seed, first_row + work.first_row, work.first_words[work.row_starts], keys)
    ids, id_ends = options.sampler.encode(words, keys, lambda _: usual)
    work.ids, work.id_ends = ids, id_ends
    if sizes is not None:
        work.sizes = _sizes_in_words(sizes[ids], id_ends, words.ends - words.begins)


def _sizes_in_words(sizes: Int32s, id_ends: Int32s, word_sizes: Int32s) -> Int32s:
    """Where a word's tokens do not spell it, as with an unknown token, each of them gets the whole word's span."""
    bounds = np.append(0, id_ends)
    spelled = np.diff(np.append(0, np.cumsum(sizes))[bounds])
    counts = np.diff(bounds)
    unspelled = (spelled != word_sizes) & (counts > 0)
    sizes[np.repeat(unspelled, counts)] = 0
    sizes[bounds[:-1][unspelled]] = word_sizes[unspelled]
    return sizes
