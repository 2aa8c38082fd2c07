"""Naive twins of the models and samplers. They work on token spellings, and share no code with the library."""

import math
from collections import Counter
from itertools import pairwise

from fastbpe_nb._spec import Bpe, Unigram, WordLevel, WordPiece


def marks(model):
    return [getattr(model, name, "") for name in ("continuing_subword_prefix", "end_of_word_suffix")]


def units_of(model, word):
    symbol = getattr(model, "end_of_word_symbol", "")
    return [*word, symbol] if symbol else list(word)


def spelling(model, units, begin, end):
    prefix, suffix = marks(model)
    return prefix * (begin > 0) + "".join(units[begin:end]) + suffix * (end == len(units))


def byte_tokens(model, text):
    tokens = [f"<0x{byte:02X}>" for byte in text.encode()]
    return tokens if model.byte_fallback and all(token in model.vocab for token in tokens) else None


def merges_of(model, tokens):
    """The results of every possible merge, the best first."""
    ranks = dict(zip(model.merges, model.ranks or range(len(model.merges)), strict=True))
    places = sorted((ranks[pair], at) for at, pair in enumerate(pairwise(tokens)) if pair in ranks)
    cut = len(model.continuing_subword_prefix)
    return [(*tokens[:at], tokens[at] + tokens[at + 1][cut:], *tokens[at + 2 :]) for _, at in places]


def unmerged(model, word):
    """For a word whose units are all tokens."""
    units = units_of(model, word)
    return tuple(spelling(model, units, at, at + 1) for at in range(len(units)))


def bpe(model, word):
    tokens = unmerged(model, word)
    while results := merges_of(model, tokens):
        tokens = results[0]
    return list(tokens)


def max_match(model, word):
    units, tokens, at = units_of(model, word), [], 0
    while at < len(units):
        end = next((end for end in range(len(units), at, -1) if spelling(model, units, at, end) in model.vocab), None)
        if end:
            tokens.append(spelling(model, units, at, end))
        elif isinstance(model, WordPiece | WordLevel):
            return [model.unk_token]
        elif stand_ins := byte_tokens(model, units[at]):
            tokens += stand_ins
        elif model.unk_token and not (tokens[-1:] == [model.unk_token] and getattr(model, "fuse_unk", True)):
            tokens.append(model.unk_token)
        at = end or at + 1
    return tokens


def splits(model, word):
    """Every segmentation of a word."""
    units = units_of(model, word)

    def starting(at):
        if at == len(units):
            return [()]
        heads = [(spelling(model, units, at, end), end) for end in range(at + 1, len(units) + 1)]
        return [(head, *rest) for head, end in heads if head in model.vocab for rest in starting(end)]

    return starting(0)


def score(model: Unigram, tokens):
    return sum(model.scores[model.vocab[token]] for token in tokens)


def uniform(model, word, p, plain):
    every = splits(model, word)
    return {tokens: p / len(every) + (1 - p) * (tokens == tuple(plain)) for tokens in every}


def unigram_sampling(model, word, alpha):
    weights = {tokens: math.exp(alpha * score(model, tokens)) for tokens in splits(model, word)}
    return {tokens: weight / sum(weights.values()) for tokens, weight in weights.items()}


def bpe_dropout(model: Bpe, word, p):
    """Try every set of dropped merges at every step."""
    chances = Counter()

    def step(tokens, chance):
        results = merges_of(model, tokens)
        following = Counter()
        for kept in range(1 << len(results)):
            best = results[(kept & -kept).bit_length() - 1] if kept else None
            following[best] += (1 - p) ** kept.bit_count() * p ** (len(results) - kept.bit_count())
        chances[tokens] += chance * following.pop(None)
        for result, more in following.items():
            step(result, chance * more)

    step(unmerged(model, word), 1.0)
    return chances


def match_dropout(model, word, p):
    every, chances = splits(model, word), {}
    for tokens in every:
        chances[tokens] = 1.0
        for k, token in enumerate(tokens):
            rivals = sorted({other[k] for other in every if other[:k] == tokens[:k]}, key=len, reverse=True)
            chances[tokens] *= p ** rivals.index(token) * (1 if token == rivals[-1] else 1 - p)
    return chances
