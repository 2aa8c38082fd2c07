"""Lay a BPE model out in the arrays that its kernel reads."""

import random
from dataclasses import replace
from itertools import count, product

import numpy as np
from numpy.typing import NDArray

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
    merging = _with_passing_ids(spec, model) if model.fallback_merges else model
    lefts, rights, merges = _merges(spec, merging)
    units, unit_count = _units(spec, merging)
    fallback = fallback_ids(spec)[[*range(256), *(prefix + suffix).encode()]]
    unknown = unknown_id(spec)
    mark_bytes = len(fallback) - 256 if model.byte_fallback else 0
    ids_per_byte = 1 + mark_bytes + bool(model.end_of_word_symbol)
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
        first_passing_id=len(spec.spellings) if model.fallback_merges else 0,
    )
    # A token made from stand-ins for unknown text covers other units than those that it spells.
    merges_stand_ins = np.isin([unknown, *fallback], np.append(lefts, rights), kind="table").any()
    cuttable = position_free and not merges_stand_ins
    built = WordModel(tables, ids_per_byte, work_per_byte=3 * ids_per_byte, cuttable=cuttable)
    if model.ignore_merges and len((whole_words := _beyond_merges(spec, built)).links):
        built.tables = tables._replace(ignore_merges=True, whole_words=whole_words)
        built.cuttable = False
    return built


def _with_passing_ids(spec: TokenizerSpec, model: Bpe) -> Bpe:
    """Make the fallback merges ordinary ones, by giving their characters ids past the vocabulary."""
    vocab, merges, ranks = dict(model.vocab), list(model.merges), list(model.ranks or ())
    passing_ids, ordinary = count(len(spec.spellings)), set(merges)
    for left, right, rank in model.fallback_merges:
        missing = {part for part in (left, right) if part not in vocab}
        # Since the file was read, shrinking may have removed a token, and training may have learned the merge.
        is_possible = left + right in model.vocab and all(len(part) == 1 for part in missing)
        if is_possible and (left, right) not in ordinary:
            vocab |= zip(sorted(missing), passing_ids, strict=False)
            merges.append((left, right))
            ranks.append(rank)
    return replace(model, vocab=vocab, merges=tuple(merges), ranks=tuple(ranks), fallback_merges=())


def _beyond_merges(spec: TokenizerSpec, model: WordModel) -> Trie:
    """Return the tokens whose own text does not merge into them. They are few, so their trie stays in the cache."""
    ids = reachable_ids(spec)
    text, offsets = pack(token_bytes(spec, spec.model.vocab))
    kept = np.flatnonzero((ids >= 0) & (np.diff(offsets) > 0))
    merged, _, id_ends, _ = model.encode(
        Words(text, offsets[kept].astype(np.int32), offsets[kept + 1].astype(np.int32))
    )
    is_one_token = np.diff(id_ends, prepend=0) == 1
    merges_into_itself = is_one_token & (merged[id_ends - 1] == ids[kept])
    ids[kept[merges_into_itself]] = -1
    return build_trie(text, offsets, ids)


def merge_ids(model: Bpe) -> tuple[Int32s, Int32s, Int32s]:
    """Return the left, the right and the merged id of each merge."""
    left, right, merged = (np.array(ids, np.int32) for ids in model.merge_ids)
    return left, right, merged


def merge_table(spec: TokenizerSpec, model: Bpe, chosen: NDArray[np.bool_]) -> Pairs:
    """The table of some of the merges."""
    return _pairs(*_merges(spec, model, chosen))


def _merges(spec: TokenizerSpec, model: Bpe, chosen: NDArray[np.bool_] | bool = True) -> tuple[Int32s, Int32s, Int64s]:
    """Return the left id, the right id and the table's entry of each merge that text may reach."""
    lefts, rights, merged = merge_ids(model)
    if len(merged) >= MAX_RANK:
        raise TokenizerError(f"The model has {len(merged):,} merges. The limit is {MAX_RANK - 1:,}.")
    ranks = np.arange(len(merged)) if model.ranks is None else np.sort(model.ranks).searchsorted(model.ranks)
    keep = chosen & ~is_barred(spec, merged)
    return lefts[keep], rights[keep], (ranks.astype(np.int64) << RANK_SHIFT | merged)[keep]


def _pairs(lefts: Int32s, rights: Int32s, merges: Int64s) -> Pairs:
    """Try hash factors, each with a few more slots, until every pair finds a slot of its own."""
    keys = lefts.astype(np.int64) << 24 | rights
    factors = random.Random(0)
    slots = len(keys) * 9 // 8 + 8
    bits = (len(keys) // 4).bit_length()  # of a bucket's number: up to four pairs share one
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
    of_bytes = (first >= 0) & (second >= 0)
    table = np.full(1 << 16, NO_MERGE, np.int64)
    table[(first << 8 | second)[of_bytes]] = merges[of_bytes]
    return table


def _units(spec: TokenizerSpec, model: Bpe) -> tuple[Int32s, int]:
    """Return a row of each unit's id for each way to mark it, as one array, and the length of a row."""
    prefixes = dict.fromkeys(("", model.continuing_subword_prefix))
    suffixes = dict.fromkeys(("", model.end_of_word_suffix))
    # A special token of one character stays out of reach only if something else can stand for that character.
    barred = spec.special_ids if model.byte_fallback or model.unk_token is not None else ()
    found = []
    for variant, (suffix, prefix) in enumerate(product(suffixes, prefixes)):
        size = len(prefix) + 1 + len(suffix)
        for token in [token for token in model.vocab if len(token) == size]:
            if token.startswith(prefix) and token.endswith(suffix) and model.vocab[token] not in barred:
                unit = unit_of(spec, token[len(prefix)])
                if unit is not None:
                    found.append((variant, unit, model.vocab[token]))
    variants, units, ids = np.array(found, np.int64).reshape(-1, 3).T
    table = np.full((len(prefixes) * len(suffixes), int(units.max(initial=255)) + 1), -1, np.int32)
    table[variants, units] = ids
    return table.ravel(), table.shape[1]
