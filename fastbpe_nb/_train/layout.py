"""From words and a BPE model to the arrays that merges work on, and from those arrays back to tokens."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrow.buffers import cut_rows, pack, string_array
from .._errors import TokenizerError
from .._formats.validation import MAX_TOKEN_CHARACTERS
from .._kernels.jit import Bytes, Int64s
from .._kernels.merge_corpus import HEAVY, Corpus, Units, spell_words
from .._kernels.merge_tokens import RESERVED, Tokens, index_tokens
from .._kernels.words import Words
from .._models.vocabulary import token_bytes, unit_of
from .._spec import BYTE_SPELLINGS, Bpe, TokenizerSpec
from .memory import zeros
from .words import BYTES_A_CALL, CountedWords

MAX_CELLS = (1 << 31) - 1
BYTE_PIECES = tuple(f"<0x{byte:02X}>" for byte in range(256))
_SPELLINGS = np.array(list(map(ord, BYTE_SPELLINGS)), "<u2")


def bpe_of(spec: TokenizerSpec) -> Bpe:
    assert isinstance(spec.model, Bpe)
    return spec.model


def reserved_ids(spec: TokenizerSpec) -> set[int]:
    """The tokens that do not stand for the text that they spell."""
    model = bpe_of(spec)
    stand_ins = (model.unk_token or "", *(BYTE_PIECES if model.byte_fallback else ()))
    return {*spec.special_ids, *(model.vocab[token] for token in stand_ins if token in model.vocab)}


def first_tokens(spec: TokenizerSpec, capacity: int, max_token_length: int | None) -> Tokens:
    """Ids below `capacity` are for tokens. The next is for a draft, and the last is the gap."""
    model = bpe_of(spec)
    prefix, suffix, symbol = model.continuing_subword_prefix, model.end_of_word_suffix, model.end_of_word_symbol
    spellings = [token or "" for token in spec.spellings]
    text, ends = pack(token_bytes(spec, spellings))
    offsets, lengths = np.zeros(capacity + 3, np.int64), np.full(capacity + 2, RESERVED, np.int32)
    offsets[: len(ends)] = ends
    bare = (token.removeprefix(prefix).removesuffix(suffix) for token in spellings)
    lengths[: len(spellings)] = [
        max(1, len(token.removesuffix(symbol)) + 1 if symbol and token.endswith(symbol) else len(token))
        for token in bare
    ]
    lengths[list(reserved_ids(spec))] = RESERVED
    loadable = MAX_TOKEN_CHARACTERS - len(prefix + suffix + symbol)
    tokens = Tokens(
        text=np.append(text, np.empty(16 * capacity, np.uint8)),
        offsets=offsets,
        lengths=lengths,
        slots=np.full(2 << capacity.bit_length(), -1, np.int32),
        size=np.array([len(spellings)], np.int64),
        prefix_bytes=len(token_bytes(spec, [prefix])[0]),
        longest=min(max_token_length or loadable, loadable),
    )
    index_tokens(tokens)
    return tokens


def spelled(data: Bytes, offsets: Int64s, byte_level: bool) -> list[str]:
    """Return byte strings as a vocabulary spells them."""
    if not byte_level:
        return string_array(data, offsets).to_pylist()  # type: ignore[no-any-return]
    # No spelling holds a space, and splitting is much faster than slicing.
    return np.insert(_SPELLINGS.take(data[: offsets[-1]]), offsets[1:], 0x20).tobytes().decode("utf-16-le").split(" ")[:-1]


def in_byte_spelling(data: Bytes) -> str:
    return _SPELLINGS.take(data).tobytes().decode("utf-16-le")


def lay_out(
    spec: TokenizerSpec, words: CountedWords, gap: int, *, keep_order: bool, from_units: bool
) -> tuple[Corpus, int]:
    """Return the corpus and its number of cells. `from_units` promises a model that only spells words unit by unit."""
    write, model, cells_per_byte = _speller(spec, gap) if from_units else _encoder(spec)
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
    heavy_cells = 1 + reach[heavy.max(initial=-1) + 1 if keep_order else len(heavy)]
    corpus = Corpus(zeros(total, np.uint32), zeros(heavy_cells, np.int64), np.zeros(gap + 1, np.int32), gap)
    corpus.cells[0], size = gap, 1
    for begin, end in cut_rows(reach, BYTES_A_CALL):
        size = write(corpus, size, model, words.text, words.offsets, words.counts, order[begin:end])
    return corpus, size


def _speller(spec: TokenizerSpec, gap: int) -> tuple[Callable[..., int], Any, int]:
    model = bpe_of(spec)
    tables = np.full((2, 256 if spec.byte_level else sys.maxunicode + 1), gap, np.int32)
    for table, mark in zip(tables, ("", model.continuing_subword_prefix), strict=True):
        for token, token_id in model.vocab.items():
            if (
                token[:-1] == mark
                and token_id not in spec.special_ids
                and (unit := unit_of(spec, token[-1])) is not None
            ):
                table[unit] = token_id
    end_of_word = model.vocab[model.end_of_word_symbol] if model.end_of_word_symbol else -1
    return spell_words, Units(tables[0], tables[1], spec.byte_level, end_of_word), 1


def _encoder(spec: TokenizerSpec) -> tuple[Callable[..., int], Any, int]:
    from .._kernels.merge_extend import append_words
    from .._models.bpe import bpe_model

    def write(corpus: Corpus, at: int, model: Any, text: Bytes, offsets: Int64s, counts: Int64s, chosen: Int64s) -> int:
        words = Words(text, offsets[chosen].astype(np.int32), offsets[chosen + 1].astype(np.int32))
        ids, _, id_ends, _ = model.encode(words)
        return append_words(corpus, at, ids, id_ends, counts[chosen])

    model = bpe_model(spec)
    return write, model, model.ids_per_byte
