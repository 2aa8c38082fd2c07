"""What one more token saves at a given size, as BPE finds it: a start for the relaxation's budget."""

import pyarrow as pa

from ..._kernels.jit import Int64s
from ..._kernels.training.merge_greedy import SAVED
from ..._spec import Bpe, TokenizerSpec
from ..greedy import Goal, merge_greedily
from ..layout import spell_in_units
from ..options import TrainOptions
from ..stage import Stage
from ..words import CountedWords


def last_saving(
    words: pa.LargeStringArray, counts: Int64s, alphabet: list[str], merges: int, max_length: int, threads: int
) -> float:
    spec = TokenizerSpec(Bpe({unit: number for number, unit in enumerate(alphabet)}, ()))
    options = TrainOptions(merges=merges, max_token_length=max_length, threads=threads)
    stage = Stage(spec, Goal(len(alphabet) + merges, merges), options, (), lambda _: None)
    counted = CountedWords.of(words, counts)
    gap = stage.gap(len(counted.text) + len(counted.counts))
    merger = stage.start(spell_in_units(spec, counted, gap, keep_order=False, threads=threads))
    merge_greedily(merger, stage.goal, stage.advance)
    return float(merger.log[-1, SAVED]) if len(merger.log) == merges else 1.0
