"""Lay a Unigram model out in the arrays that its kernel reads."""

import numpy as np

from .._arrow.buffers import pack
from .._kernels.models.viterbi import UnigramTables
from .._spec import TokenizerSpec, Unigram
from .trie import build_trie
from .vocabulary import build_edges, fallback_ids, marked_keys, reachable_ids, unknown_id
from .word_model import WordModel

UNKNOWN_PENALTY = 10.0  # below the lowest score, in tokenizers and in sentencepiece


def unigram_model(spec: TokenizerSpec) -> WordModel:
    model = spec.model
    assert isinstance(model, Unigram)
    unknown, single = unknown_id(spec), model.sentencepiece_arithmetic
    ids = reachable_ids(spec)
    if single:
        ids[ids == unknown] = -1
    scores = np.array(model.scores, np.float32 if single else np.float64)
    # sentencepiece takes the lowest score of the ordinary pieces alone.
    lowest = scores[ids[ids >= 0]].min() if single and ids.max() >= 0 else scores.min()
    trie = build_trie(*pack(marked_keys(spec)), ids)
    score_bits = scores.astype(np.float64).view(np.int64)
    tables = UnigramTables(
        edges=build_edges(spec, trie, score_bits),
        unknown=unknown,
        unknown_score=float(lowest - UNKNOWN_PENALTY),
        fallback=fallback_ids(spec),
        single_precision=single,
    )
    # A cut would change how the sums round, and that decides between `a aa` and `aa a`.
    return WordModel(tables, ids_per_byte=1, work_per_byte=2, cuttable=False)
