"""Small random models, and a way to run the kernels on single words."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import chisquare

from fastbpe_nb._arrow.buffers import pack
from fastbpe_nb._kernels.models.by_tables import encode_words
from fastbpe_nb._kernels.words import Words
from fastbpe_nb._models.build import word_model
from fastbpe_nb._spec import Bpe, TokenizerSpec, Unigram, WordPiece

LETTERS = "abé中"
STRANGERS = "xж🦊"
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def random_word(random, letters=LETTERS, longest=12):
    """The first letter is the likeliest, which makes runs and overlaps common."""
    weights = [4, 2] + [1] * (len(letters) - 2)
    return "".join(random.choices(letters, weights[: len(letters)], k=random.randint(1, longest)))


def random_bpe(random, *, letters=LETTERS, merges=25, extra=(), **options):
    prefix, suffix = options.get("continuing_subword_prefix", ""), options.get("end_of_word_suffix", "")
    symbol = options.get("end_of_word_symbol", "")
    tokens = [start + letter + end for letter in letters for start in ("", prefix) for end in ("", suffix)]
    tokens, pairs = [*tokens, *[symbol] * bool(symbol)], []
    for _ in range(merges):
        left = random.choice([token for token in tokens if not (suffix or symbol) or not token.endswith(">")])
        right = random.choice([token for token in tokens if token.startswith(prefix)])
        if len((merged := left + right[len(prefix) :]).strip("#</w>")) <= 4:
            pairs.append((left, right))
            tokens.append(merged)
    return Bpe(numbered([*extra, *tokens]), tuple(dict.fromkeys(pairs)), **options)


def random_word_piece(random, *, letters=LETTERS, prefix="##", complete=True, **options):
    pieces = [random.choice(("", prefix)) + random_word(random, letters, 5) for _ in range(30)]
    units = [start + letter for letter in letters for start in ("", prefix) if complete or random.random() < 0.8]
    return WordPiece(numbered(["[UNK]", *units, *pieces]), continuing_subword_prefix=prefix, **options)


def random_unigram(random, *, letters=LETTERS, complete=True, extra=(), **options):
    """Scores are few, so that paths tie, and no multiples of a power of two, so that rounding decides."""
    units = [letter for letter in letters if complete or random.random() < 0.7]
    pieces = tuple(dict.fromkeys(["<unk>", *extra, *units, *(random_word(random, letters, 4) for _ in range(25))]))
    return Unigram(pieces, tuple(random.choice((-1.1, -2.2, -3.3, -1.7)) for _ in pieces), unk_id=0, **options)


def as_words(words):
    text, offsets = pack(word.encode() for word in words)
    return Words(text, offsets[:-1].astype(np.int32), offsets[1:].astype(np.int32))


def encoded(spec, words):
    """Each word's ids and their ends in bytes, or None if a word cannot be encoded. Scratch space starts dirty."""
    model = word_model(spec if isinstance(spec, TokenizerSpec) else TokenizerSpec(spec))
    ids, ends, work, id_ends = model.arrays(as_words(words))
    ids[:] = ends[:] = work[:] = -7
    if encode_words(model.tables, as_words(words), ids, ends, work, id_ends) >= 0:
        return None
    return [(ids[low:high].tolist(), ends[low:high].tolist()) for low, high in pairwise([0, *id_ends])]


def tokens_of(spec, words):
    spellings = (spec if isinstance(spec, TokenizerSpec) else TokenizerSpec(spec)).spellings
    return [[spellings[token] for token in ids] for ids, _ in encoded(spec, words)]


def assert_drawn_from(samples, chances):
    """A chi-square test, in which the rarest outcomes are pooled until five of them are expected."""
    seen = Counter(samples)
    assert set(seen) <= set(chances)
    assert sum(chances.values()) == pytest.approx(1)
    cells, pooled = [], np.zeros(2)
    for outcome in sorted(chances, key=chances.get):
        pooled = pooled + np.array([seen[outcome], chances[outcome] * len(samples)])
        if pooled[1] >= 5:
            cells, pooled = [*cells, pooled], np.zeros(2)
    assert chisquare(*np.transpose(cells)).pvalue > 1e-4
