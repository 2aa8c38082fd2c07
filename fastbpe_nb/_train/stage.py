"""One use of the merge engine: from a tokenizer, to that tokenizer with more merges and their history.

Plain training has one stage. Parity and superwords each add another, which starts where the last one ended.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._arrow.buffers import number_array, pack_strings, string_array
from .._kernels.corpus.sorted_counts import Counts
from .._kernels.jit import Int64s
from .._kernels.training.merge_greedy import LEFT, MERGE_COUNT, MERGED, RIGHT, SAVED
from .._kernels.training.merge_tokens import Tokens
from .._progress import Advance
from .._spec import TokenizerSpec
from .._text.word_order import taken
from .engine import Merger, MergeRules
from .greedy import MergeGoal
from .layout import SpelledWords
from .options import TrainOptions
from .token_rules import TokenRule
from .tokens import bpe_of, first_tokens, spelled


class Learned(NamedTuple):
    """What is left of a stage once its corpus is freed."""

    log: Int64s
    tokens: Tokens
    total: int  # the corpus's tokens before the first merge
    unit: float = 1.0  # what a count of 1 stands for in the whole corpus
    groups: pa.Array | None = None  # the group that picked each merge


@dataclass(frozen=True)
class MergeStage:
    spec: TokenizerSpec
    goal: MergeGoal
    options: TrainOptions
    rules: Sequence[TokenRule]
    advance: Advance

    @property
    def steps(self) -> int:
        return self.goal.steps_from(len(self.spec.spellings))

    def gap(self, cells: int) -> int:
        """An id above all that a corpus of so many cells can lead to: each merge takes up a place."""
        return len(self.spec.spellings) + min(self.steps, cells) + 1

    def start(self, layout: SpelledWords, *, guess_floor: bool = False) -> Merger:
        """With `guess_floor`, only `merge_greedily` can go on: it notices if the guess was too high."""
        options = self.options
        tokens = first_tokens(self.spec, layout.corpus.gap - 1, options, self.rules)
        rules = MergeRules(
            options.ties, bool(options.overlap), options.min_frequency, options.threads, self.steps * guess_floor
        )
        return Merger(layout.corpus, layout.ends, tokens, rules)

    def finish(self, learned: Learned) -> tuple[TokenizerSpec, pa.Table]:
        spec, tokens = self.spec, learned.tokens
        offsets = tokens.offsets[len(spec.spellings) : tokens.size[0] + 1]
        new = spelled(tokens.text[offsets[0] :], offsets - offsets[0], spec.byte_level)
        spellings = [*spec.spellings, *new]
        return _with_merges(spec, spellings, learned.log), _history(spec, spellings, learned)


def _with_merges(spec: TokenizerSpec, spellings: list, log: Int64s) -> TokenizerSpec:
    model, known = bpe_of(spec), len(spec.spellings)
    vocab = dict(model.vocab)
    vocab.update(zip(spellings[known:], count(known)))
    lefts, rights = np.array(spellings, object)[log[:, [LEFT, RIGHT]].T].tolist()
    merges = (*model.merges, *zip(lefts, rights, strict=True))
    if len(log) > len(spellings) - known:  # A token that is made a second time can bring an old pair back.
        merges = (*model.merges, *list(dict.fromkeys(merges))[len(set(model.merges)) :])
    ranks = model.ranks
    if ranks is not None:
        first = max(ranks, default=-1) + 1
        ranks = (*ranks, *range(first, first + len(merges) - len(ranks)))
    return replace(spec, model=replace(model, vocab=vocab, merges=merges, ranks=ranks))


def _history(spec: TokenizerSpec, spellings: list, learned: Learned) -> pa.Table:
    """The cost in bits is tokens × ⌈log₂ vocabulary⌉, for a vocabulary without its special tokens."""
    log = learned.log
    vocab_sizes = np.maximum.accumulate(np.maximum(log[:, MERGED] + 1, len(spec.spellings)))
    counts, tokens = log[:, MERGE_COUNT], learned.total - np.cumsum(log[:, SAVED])
    if learned.unit != 1:
        counts, tokens = (np.rint(column * learned.unit).astype(np.int64) for column in (counts, tokens))
    _, bits_a_token = np.frexp(vocab_sizes - len(spec.special_ids) - 1)
    sides = {"left": log[:, LEFT], "right": log[:, RIGHT], "token": log[:, MERGED]}
    names = Counts(*pack_strings(spellings), np.zeros(len(spellings), np.int64))
    columns = {name: string_array(*taken(names, ids.copy())[:2]) for name, ids in sides.items()}
    numbers = {"count": counts, "tokens": tokens, "bits": tokens * bits_a_token, "vocab_size": vocab_sizes}
    columns |= {name: number_array(np.ascontiguousarray(values)) for name, values in numbers.items()}
    return pa.table(columns if learned.groups is None else {**columns, "group": learned.groups})
