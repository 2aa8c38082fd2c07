"""Lay a BPE model out in the arrays that its kernel reads."""

import random

import numpy as np

from .._arrow.buffers import pack
from .._errors import TokenizerError
from .._kernels.jit import Int32s, Int64s
from .._kernels.models.bpe import BpeTables
from .._kernels.models.pairs import MAX_RANK, NO_MERGE, RANK_SHIFT, Pairs, fill_pairs
from .._kernels.models.trie import Trie
from .._kernels.words import Words
from .._spec import Bpe, TokenizerSpec
from .trie import build_trie
from .vocabulary import fallback_ids, is_barred, reachable_ids, token_bytes, unit_of, unknown_id
from .word_model import WordModel


def bpe_model(spec: TokenizerSpec) -> WordModel:
    model = spec.model
    assert isinstance(model, Bpe)
    prefix, suffix = model.continuing_subword_prefix, model.end_of_word_suffix
    lefts, rights, merges = _merges(spec, model)
    units, unit_count = _units(spec, model)
    fallback = fallback_ids(spec)[[*range(256), *(prefix + suffix).encode()]]
    unknown = unknown_id(spec)
    ids_per_byte = 1 + (len(fallback) - 256 if model.byte_fallback else 0) + bool(model.end_of_word_symbol)
    position_free = not (prefix or suffix or model.end_of_word_symbol)
    just_bytes = position_free and spec.byte_level and units.min() >= 0
    tables = BpeTables(
        pairs=_pairs(lefts, rights, merges),
        byte_pairs=_byte_pairs(units, lefts, rights, merges) if just_bytes else np.zeros(0, np.int64),
        units=units,
        unit_count=unit_count,
        prefix_stride=unit_count if prefix else 0,
        suffix_stride=len(units) // 2 if suffix else 0,
        byte_level=spec.byte_level,
        fallback=fallback,
        prefix_bytes=len(prefix.encode()),
        unknown=unknown,
        fuse_unknown=model.fuse_unk,
        end_of_word=model.vocab[model.end_of_word_symbol] if model.end_of_word_symbol else -1,
        ids_per_byte=ids_per_byte,
        ignore_merges=False,
        whole_words=build_trie(*pack([])),
    )
    # A token made from stand-ins for unknown text covers other units than those that it spells.
    merges_stand_ins = np.isin([unknown, *fallback], np.append(lefts, rights), kind="table").any()
    built = WordModel(tables, ids_per_byte, 3 * ids_per_byte, position_free and not merges_stand_ins)
    if model.ignore_merges and len((whole_words := _beyond_merges(spec, built)).links):
        built.tables, built.cuttable = tables._replace(ignore_merges=True, whole_words=whole_words), False
    return built


def _beyond_merges(spec: TokenizerSpec, model: WordModel) -> Trie:
    """Return the tokens whose own text does not merge into them. They are few, so their trie stays in the cache."""
    ids = reachable_ids(spec)
    text, offsets = pack(token_bytes(spec, spec.model.vocab))
    kept = np.flatnonzero((ids >= 0) & (np.diff(offsets) > 0))
    merged, _, id_ends, _ = model.encode(
        Words(text, offsets[kept].astype(np.int32), offsets[kept + 1].astype(np.int32))
    )
    ids[kept[(np.diff(id_ends, prepend=0) == 1) & (merged[id_ends - 1] == ids[kept])]] = -1
    return build_trie(text, offsets, ids)


def merge_ids(model: Bpe) -> tuple[Int32s, Int32s, Int32s]:
    """Return the left, the right and the merged id of each merge."""
    left, right, merged = (np.array(ids, np.int32) for ids in model.merge_ids)
    return left, right, merged


def _merges(spec: TokenizerSpec, model: Bpe) -> tuple[Int32s, Int32s, Int64s]:
    """Return the left id, the right id and the table's entry of each merge that text may reach."""
    lefts, rights, merged = merge_ids(model)
    if len(merged) >= MAX_RANK:
        raise TokenizerError(f"The model has {len(merged):,} merges. The limit is {MAX_RANK - 1:,}.")
    ranks = np.arange(len(merged)) if model.ranks is None else np.sort(model.ranks).searchsorted(model.ranks)
    keep = ~is_barred(spec, merged)
    return lefts[keep], rights[keep], (ranks.astype(np.int64) << RANK_SHIFT | merged)[keep]


def _pairs(lefts: Int32s, rights: Int32s, merges: Int64s) -> Pairs:
    keys, factors = lefts.astype(np.int64) << 24 | rights, random.Random(0)
    slots, bits = len(keys) * 9 // 8 + 8, (len(keys) // 4).bit_length()
    while True:
        factor = factors.getrandbits(63) | 1
        pairs = Pairs(np.full(2 * slots, -1, np.int64), slots, np.zeros(1 << bits, np.int32), 60 - bits, factor)
        if fill_pairs(pairs, keys, merges, np.full(len(keys) + (2 << bits), -1, np.int32)):
            return pairs
        slots += slots // 16 + 1


def _byte_pairs(units: Int32s, lefts: Int32s, rights: Int32s, merges: Int64s) -> Int64s:
    byte_of = np.full(units.max() + 2, -1, np.int32)
    byte_of[units] = np.arange(256)
    first, second = byte_of.take(lefts, mode="clip"), byte_of.take(rights, mode="clip")
    table, of_bytes = np.full(1 << 16, NO_MERGE, np.int64), (first | second) >= 0
    table[(first << 8 | second)[of_bytes]] = merges[of_bytes]
    return table


def _units(spec: TokenizerSpec, model: Bpe) -> tuple[Int32s, int]:
    prefixes, suffixes = (
        ("", mark) if mark else ("",) for mark in (model.continuing_subword_prefix, model.end_of_word_suffix)
    )
    # A special token of one character stays out of reach only if something else can stand for that character.
    barred = spec.special_ids if model.byte_fallback or model.unk_token is not None else ()
    found = [
        (variant, unit, token_id)
        for variant, (suffix, prefix) in enumerate((suffix, prefix) for suffix in suffixes for prefix in prefixes)
        for size in [len(prefix) + 1 + len(suffix)]
        for token, token_id in model.vocab.items()
        if len(token) == size and token.startswith(prefix) and token.endswith(suffix) and token_id not in barred
        if (unit := unit_of(spec, token[len(prefix)])) is not None
    ]
    variants, units, ids = np.array(found, np.int64).reshape(-1, 3).T
    table = np.full((len(prefixes) * len(suffixes), int(units.max(initial=255)) + 1), -1, np.int32)
    table[variants, units] = ids
    return table.ravel(), table.shape[1]
