"""Spell the words as ids, in the flat array that merges work on."""

from collections.abc import Callable

import numpy as np

from .._arrow.buffers import cut_rows
from .._errors import TokenizerError
from .._kernels.jit import Int64s
from .._kernels.training.merge_corpus import HEAVY, Corpus, Units, spell_words
from .._kernels.words import Words
from .._models.vocabulary import unit_of
from .._spec import TokenizerSpec
from .._threads import ordered_map
from .memory import zeros
from .tokens import bpe_of
from .words import CountedWords

MAX_CELLS = (1 << 31) - 1
CELLS_A_CALL = 1 << 20

Writer = Callable[[Corpus, int, Int64s], int]
"""Writes the chosen words from a cell on, and returns the cell after them."""


def lay_out(
    spec: TokenizerSpec, words: CountedWords, gap: int, *, keep_order: bool, from_units: bool, threads: int
) -> tuple[Corpus, int]:
    """Return the corpus and its number of cells. `from_units` promises a model that only spells words unit by unit."""
    write, cells_per_byte = (_speller(spec, words, gap), 1) if from_units else _encoder(spec, words)
    room = np.diff(words.offsets) * cells_per_byte + 1 + bool(bpe_of(spec).end_of_word_symbol)
    if (total := int(room.sum()) + 1) > MAX_CELLS:
        raise TokenizerError(
            f"The distinct words take {total:,} bytes, over the limit of {MAX_CELLS:,}. "
            "Leave out rare words with min_word_count=2, or cap their number with max_words."
        )
    # Frequent words go first, so that the array of full counts stays short.
    is_heavy = words.counts >= HEAVY
    heavy = np.flatnonzero(is_heavy)
    order = np.arange(len(room)) if keep_order else np.append(heavy, np.flatnonzero(~is_heavy))
    reach = np.append(0, np.cumsum(room[order]))
    words_to_last_heavy = heavy.max(initial=-1) + 1 if keep_order else len(heavy)
    heavy_cells = 1 + reach[words_to_last_heavy]
    corpus = Corpus(zeros(total, np.uint32), zeros(heavy_cells, np.int64), np.zeros(gap + 1, np.int32), gap)
    corpus.cells[0], size = gap, 1
    batches = cut_rows(reach, CELLS_A_CALL)
    if from_units and spec.byte_level:  # Each word fills its room, so every batch knows where it begins.

        def write_in_place(batch: tuple[int, int]) -> int:
            begin, end = batch
            return write(corpus, 1 + reach[begin], order[begin:end])

        return corpus, max(ordered_map(write_in_place, batches, min(threads, len(batches))))
    for begin, end in batches:
        size = write(corpus, size, order[begin:end])
    return corpus, size


def _speller(spec: TokenizerSpec, words: CountedWords, gap: int) -> Writer:
    model = bpe_of(spec)
    tables = np.full((2, 256 if spec.byte_level else len(words.characters[0])), gap, np.int32)
    for table, mark in zip(tables, ("", model.continuing_subword_prefix), strict=True):
        for token, token_id in model.vocab.items():
            if token[:-1] == mark and token_id not in spec.special_ids:
                table[unit_of(spec, token[-1])] = token_id
    end_of_word = model.vocab[model.end_of_word_symbol] if model.end_of_word_symbol else -1
    units = Units(tables[0], tables[1], spec.byte_level, end_of_word)
    return lambda corpus, at, chosen: spell_words(corpus, at, units, words.text, words.offsets, words.counts, chosen)


def _encoder(spec: TokenizerSpec, words: CountedWords) -> tuple[Writer, int]:
    """Also return the most ids that a byte can give."""
    from .._kernels.training.merge_extend import append_words
    from .._models.bpe import bpe_model

    model = bpe_model(spec)

    def write(corpus: Corpus, at: int, chosen: Int64s) -> int:
        begins, ends = words.offsets[chosen].astype(np.int32), words.offsets[chosen + 1].astype(np.int32)
        ids, _, id_ends, _ = model.encode(Words(words.text, begins, ends))
        return append_words(corpus, at, ids, id_ends, words.counts[chosen])

    return write, model.ids_per_byte
