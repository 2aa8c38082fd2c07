"""Add merges to a BPE model, by any criterion or search, and keep their record."""

from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa

from .._errors import warn
from .._kernels.jit import Int64s
from .._kernels.training.merge_greedy import LEFT, MERGE_COUNT, MERGED, RIGHT, SAVED
from .._progress import progress_bar
from .._spec import MAX_VOCAB_SIZE, TokenizerSpec
from .engine import Merger, MergeRules
from .greedy import Goal, merge_greedily
from .layout import lay_out
from .options import TrainOptions
from .tokens import bpe_of, first_tokens, spelled
from .words import CountedWords


def learn_merges(
    spec: TokenizerSpec, words: CountedWords, options: TrainOptions, *, from_units: bool
) -> tuple[TokenizerSpec, pa.Table]:
    """Return the tokenizer with its new merges and tokens, and their history."""
    known = len(spec.spellings)
    goal = Goal(options.vocab_size or MAX_VOCAB_SIZE, MAX_VOCAB_SIZE if options.merges is None else options.merges)
    steps = min(goal.vocab_size - known, goal.merges)
    capacity = known + min(steps, len(words.text) + len(words.counts))  # Each merge takes up a place.
    rules = MergeRules(options.ties, bool(options.overlap), options.min_frequency, options.threads)

    def start() -> Merger:
        corpus, size = lay_out(
            spec,
            words,
            capacity + 1,
            keep_order=options.ties == "first",
            from_units=from_units,
            threads=options.threads,
        )
        return Merger(corpus, size, first_tokens(spec, capacity, options.max_token_length), rules)

    merger = start()
    total = int(merger.uses[:-1].sum()) + (_unknown_tokens(spec, words) if from_units else 0)
    with progress_bar(options.progress, "Merging", total=steps, unit=" merges") as advance:
        if options.criterion != "frequency":
            from .scored import merge_by_score

            merge_by_score(merger, goal, options.criterion, total, advance)
        elif options.search == "greedy":
            merge_greedily(merger, goal, advance)
        else:
            from .search.best_merges import search_merges

            merger = search_merges(merger, start, goal, options, advance)
    if goal.steps_left(merger) > 0:
        _say_short(merger, options)
    log, tokens = merger.log, merger.engine.tokens
    offsets = tokens.offsets[known : merger.vocab_size + 1]
    del merger  # The corpus goes before the strings come.
    new = spelled(tokens.text[offsets[0] :], offsets - offsets[0], spec.byte_level)
    spellings = [*spec.spellings, *new]
    return _with_merges(spec, spellings, log), _history(spec, spellings, log, total)


def _unknown_tokens(spec: TokenizerSpec, words: CountedWords) -> int:
    """The tokens for characters outside the alphabet, which the cells hold as gaps."""
    if spec.byte_level:
        return 0
    model = bpe_of(spec)
    total = 0
    for counts, mark in zip(words.characters, ("", model.continuing_subword_prefix), strict=True):
        for code in np.flatnonzero(counts).tolist():
            token_id = model.vocab.get(mark + chr(code))
            if token_id is None or token_id in spec.special_ids:
                stand_ins = len(chr(code).encode()) if model.byte_fallback else 1
                total += int(counts[code]) * stand_ins
    return total


def _say_short(merger: Merger, options: TrainOptions) -> None:
    name, got, wanted = (
        ("vocab_size", merger.vocab_size, options.vocab_size)
        if options.merges is None
        else ("merges", len(merger.log), options.merges)
    )
    cause, ways = "no pair is left to merge", ""
    if options.min_frequency > 1:
        cause, ways = f"no pair is left that occurs {options.min_frequency:,} times", ", lower min_frequency"
    if options.max_token_length is not None:
        ways += ", raise max_token_length"
    warn(
        f"The vocabulary is short: training stopped at {name}={got}, not {wanted}, because {cause}. "
        f"Train on more text{ways}, or ask for {name}={got}."
    )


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


def _history(spec: TokenizerSpec, spellings: list, log: Int64s, total: int) -> pa.Table:
    """The cost in bits is tokens × ⌈log₂ vocabulary⌉, for a vocabulary without its special tokens."""
    vocab_sizes = np.maximum.accumulate(np.maximum(log[:, MERGED] + 1, len(spec.spellings)))
    tokens = total - np.cumsum(log[:, SAVED])
    _, bits_a_token = np.frexp(vocab_sizes - len(spec.special_ids) - 1)
    bits = tokens * bits_a_token
    names = pa.array(spellings, pa.large_string())
    columns = {
        name: names.take(log[:, column]) for name, column in {"left": LEFT, "right": RIGHT, "token": MERGED}.items()
    }
    return pa.table(
        {**columns, "count": log[:, MERGE_COUNT], "tokens": tokens, "bits": bits, "vocab_size": vocab_sizes}
    )
