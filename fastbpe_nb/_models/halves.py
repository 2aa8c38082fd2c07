"""The two tokens that each BPE token is built from."""

from dataclasses import replace

import numpy as np

from .._kernels.jit import Int32s
from .._spec import Bpe, TokenizerSpec, plain_model
from .bpe import bpe_model, merge_ids

_MAX_UNITS = 1024  # Settling a token takes the square of its length.


def token_halves(spec: TokenizerSpec) -> tuple[Int32s, Int32s]:
    """Return, for each id, the left and the right id of the merge that completes it, or -1 if none does.

    Wherever a token stands in a text, the same merge has completed it.
    """
    model = plain_model(spec.model)
    assert isinstance(model, Bpe)
    left_ids, right_ids, merged_ids = merge_ids(model)
    lefts, rights = np.full((2, len(spec.spellings)), -1, np.int32)
    tokens, first_merges, merge_counts = np.unique(merged_ids, return_index=True, return_counts=True)
    lefts[tokens], rights[tokens] = left_ids[first_merges], right_ids[first_merges]
    # A file that was converted from ranks lists every way to cut a token in two.
    contested = tokens[merge_counts > 1].astype(np.int64)
    if len(contested):
        from .._kernels.models.halves import settle_halves

        pairs = bpe_model(replace(spec, model=replace(model, ignore_merges=False))).tables.pairs
        settle_halves(pairs, contested, lefts, rights, np.empty(_MAX_UNITS, np.int32))
    return lefts, rights
