"""BPE and WordPiece training as the definition reads: count all pairs again before every merge."""

import math
from collections import Counter
from fractions import Fraction
from itertools import pairwise


def spell(counts, *, prefix="", end=""):
    """Return [(tokens, count)], sorted by the words' bytes."""
    return [
        ([(prefix if i else "") + char for i, char in enumerate(word)] + [end] * bool(end), count)
        for word, count in sorted(counts.items())
    ]


def merge(word, pair, token):
    out, free = [], 0
    for item in word:
        out.append(item)
        if len(out) - 2 >= free and tuple(out[-2:]) == pair:
            out[-2:] = [token]
            free = len(out)
    return out


def pair_counts(words, overlap=False):
    """In order of first occurrence."""
    counts = Counter()
    for word, count in words:
        for pair, times in Counter(pairwise(word)).items():
            counts[pair] += count * (times if overlap else len(word) - len(merge(word, pair, None)))
    return counts


def log_likelihood(words):
    uses = token_counts(words)
    return sum(count * math.log(count / uses.total()) for count in uses.values())


def token_counts(words):
    uses = Counter()
    for word, count in words:
        for token in word:
            uses[token] += count
    return uses


def size(words):
    return sum(len(word) * count for word, count in words)


class Trainer:
    def __init__(
        self, counts, vocab, *, reserved=(), prefix="", end="", overlap=False, min_frequency=1, longest=None, checks=()
    ):
        self.checks = checks  # Each must allow a pair.
        self.lengths = dict.fromkeys(vocab, 1)  # in order of id
        self.words = spell(counts, prefix=prefix, end=end)
        self.reserved, self.prefix, self.overlap = set(reserved), prefix, overlap
        self.min_frequency, self.longest = min_frequency, longest or math.inf

    def joined(self, pair):
        return pair[0] + pair[1][len(self.prefix) :]

    def after(self, pair):
        return [(merge(word, pair, self.joined(pair)), count) for word, count in self.words]

    def candidates(self):
        return {
            pair: count
            for pair, count in pair_counts(self.words, self.overlap).items()
            if count >= self.min_frequency
            and not self.reserved & {*pair, self.joined(pair)}
            and self.lengths[pair[0]] + self.lengths[pair[1]] <= self.longest
            and all(check(*pair) for check in self.checks)
        }

    def scores(self, criterion):
        counts, uses = self.candidates(), token_counts(self.words)
        if criterion == "pmi":
            return {pair: Fraction(count, uses[pair[0]] * uses[pair[1]]) for pair, count in counts.items()}
        if criterion == "likelihood":
            return {pair: log_likelihood([(merge(w, pair, pair), n) for w, n in self.words]) for pair in counts}
        return counts

    def best(self, criterion, ties):
        scores, ids = self.scores(criterion), {token: n for n, token in enumerate(self.lengths)}
        top = max(scores.values(), default=None)
        tied = [pair for pair, score in scores.items() if score == top]
        if ties == "greatest":
            return max(tied, default=None)
        key = {"ids": lambda pair: (ids[pair[0]], ids[pair[1]]), "lexical": None, "first": tied.index}[ties]
        return min(tied, key=key, default=None)

    def take(self, pair):
        self.words = self.after(pair)
        self.lengths.setdefault(self.joined(pair), self.lengths[pair[0]] + self.lengths[pair[1]])

    def run(self, merges, *, criterion="frequency", ties="ids"):
        """Return (left, right, count, tokens left) for each merge."""
        history = []
        while len(history) < merges and (pair := self.best(criterion, ties)):
            count = self.candidates()[pair]
            self.take(pair)
            history.append((*pair, count, size(self.words)))
        return history


def fewest_tokens(words, merges, *, min_frequency=1, longest=math.inf):
    """Try every sequence of at most so many merges."""
    options = [
        fewest_tokens(
            [(merge(word, pair, "".join(pair)), n) for word, n in words],
            merges - 1,
            min_frequency=min_frequency,
            longest=longest,
        )
        for pair, count in (pair_counts(words).items() if merges else ())
        if count >= min_frequency and len("".join(pair)) <= longest
    ]
    return min(options, default=size(words))
