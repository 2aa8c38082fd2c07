"""Lay WordPiece out for its kernel, and any other vocabulary for longest-match encoding."""

import numpy as np

from .._arrow.buffers import pack
from .._kernels.jit import Int32s
from .._kernels.models.lattice import SEPARATOR
from .._kernels.models.max_match import BYTES_SO_FAR, ID, NO_TOKEN, TOKENS_SO_FAR, MaxMatchTables, link_failures
from .._spec import TokenizerSpec, WordPiece, plain_model
from .trie import build_trie
from .vocabulary import (
    END_MARK,
    START_MARK,
    fallback_ids,
    marked_keys,
    reachable_ids,
    token_bytes,
    unknown_id,
    word_marks,
)
from .word_model import WordModel


def max_match_model(spec: TokenizerSpec) -> WordModel:
    model = plain_model(spec.model)
    prefix, suffix, symbol = word_marks(spec)
    keys, ids = _keys(spec)
    data, offsets = pack(keys)
    trie = build_trie(data, offsets)
    chains = np.zeros((len(keys) + offsets[-1], 4), np.int32)
    is_text = data[: offsets[-1]] < END_MARK[0]  # and not a mark
    chains[: len(keys), ID] = ids
    chains[: len(keys), TOKENS_SO_FAR] = 1
    chains[: len(keys), BYTES_SO_FAR] = np.add.reduceat(is_text, offsets[:-1], dtype=np.int32)
    failures = np.zeros(len(trie.cells), np.int64)
    paths = np.column_stack([np.arange(len(keys), dtype=np.int32), np.zeros(len(keys), np.int32)])
    used = link_failures(trie, failures, chains, data, offsets, paths)
    tables = MaxMatchTables(
        trie=trie,
        failures=failures,
        chains=chains[:used].copy(),
        marks_start=bool(prefix),
        marks_last_unit=bool(suffix and not symbol),
        marks_end=bool(symbol),
        byte_level=spec.byte_level,
        max_units=model.max_input_chars_per_word,
        unknown=unknown_id(spec),
        whole_word_unknown=model.whole_word_unknown,
        fallback=fallback_ids(spec),
        fuse_unknown=model.fuse_unk,
        drop_unknown=model.drops_unknown,
    )
    cuttable = not (prefix or suffix or symbol or tables.whole_word_unknown)
    return WordModel(tables, ids_per_byte=1 + bool(symbol), work_per_byte=1, cuttable=cuttable)


def _keys(spec: TokenizerSpec) -> tuple[list[bytes], Int32s]:
    """Return the trie's keys, none of them empty, and their ids. Of equal keys the last counts."""
    prefix, suffix, symbol = word_marks(spec)
    keys, ids = marked_keys(spec), reachable_ids(spec)
    if symbol:  # It ends every word, even if it is a special token.
        keys, ids = [*keys, END_MARK], np.append(ids, spec.model.vocab[symbol])
    if prefix and isinstance(plain_model(spec.model), WordPiece):
        # As in tokenizers, a word that itself starts with `##` can start with a token so spelled.
        tokens = list(spec.model.vocab)
        later = [k for k, token in enumerate(tokens) if token.startswith(prefix)]
        keys += [key and START_MARK + key for key in token_bytes(spec, map(tokens.__getitem__, later))]
        ids = np.append(ids, ids[later])
    ids[[k for k, key in enumerate(keys) if not key]] = -1
    starts = (b"", START_MARK) if prefix else (b"",)
    ends = (b"", END_MARK) if suffix else (b"",)
    marks = {start + end for start in starts for end in ends}
    unknown = [mark + bytes([byte]) for mark in sorted(marks) for byte in range(256) if byte != SEPARATOR]
    kept = np.flatnonzero(ids >= 0)
    return [*unknown, *map(keys.__getitem__, kept.tolist())], np.append([NO_TOKEN] * len(unknown), ids[kept])
