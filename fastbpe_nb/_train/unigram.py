"""Trains a Unigram model (Kudo 2018): start from many pieces, then fit by EM and prune, in turns."""

import math
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._arrow.buffers import cut_rows, text_buffers
from .._kernels.jit import Floats, Int32s, Int64s
from .._kernels.models.lattice import fill_lattice
from .._kernels.models.trie import Trie
from .._kernels.training.substrings import MAX_FRAGMENT_BYTES, Fragments
from .._kernels.training.unigram_training import PathScratch, best_splits, expect_counts
from .._models.trie import build_trie
from .._progress import progress_bar
from .._threads import ordered_map
from .unigram_seed import CandidatePieces, frequent_substrings, make_fragments

DEFAULT_PIECE_CHARS = 16
MAX_PIECE_CHARS = 512
SCORE_STEP = 1 / 128
"""Scores are multiples of this. Their sums are then exact in float32 up to 131,072, beyond where sentencepiece
starts a sum anew, and short decimals spell them: every library adds them alike, and so breaks ties alike."""

_SEEDS_A_PIECE, _MIN_SEEDS = 8, 100_000
_KEPT_A_ROUND = 0.75
_TOKEN_COST = 8.0  # In nats: a prior on length, so that of two equally useful pieces the one that saves tokens stays.
# A piece is a candidate because it was seen, so its count overstates its use on new text.
_SCORE_DISCOUNT, _LOSS_DISCOUNT = 0.5, 1.5
_TEXT_BYTES_A_TASK = 1 << 18
_PIECES_A_JOB = 1 << 14


def train_unigram(
    words: pa.LargeStringArray,
    counts: Int64s,
    *,
    pieces: int,
    alphabet: list[str],
    reserved: Collection[str] = (),
    max_token_length: int | None = None,
    threads: int = 1,
    progress: bool | None = False,
) -> tuple[list[str], list[float]]:
    """Return the pieces, likeliest first, and their log-probabilities.

    The alphabet is among them. Other characters are in no piece, and no longer piece equals a `reserved` string.
    There are fewer than `pieces` only if the words have no more substrings.
    """
    if not alphabet:
        return [], []
    fragments = make_fragments(words, counts, alphabet)
    max_chars = min(max_token_length or DEFAULT_PIECE_CHARS, MAX_PIECE_CHARS)
    seeds, scores = _seed(fragments, len(alphabet), pieces, reserved, max_chars, threads)
    model = Candidates(fragments, seeds, scores, len(alphabet), threads)
    sizes = _schedule(len(scores), pieces)
    with progress_bar(progress, "Training", total=len(sizes) + 1, unit=" rounds") as advance:
        model.fit()
        for size in sizes:
            model.fit()
            model.prune(size)
            advance(1)
        model.fit()
        model.fit()
        advance(1)
    rounded = np.minimum(np.round(model.scores / SCORE_STEP), -1) * SCORE_STEP
    table = pa.table({"piece": model.pieces.spell(fragments), "score": rounded})
    table = table.sort_by([("score", "descending"), ("piece", "ascending")])
    return table["piece"].to_pylist(), table["score"].to_pylist()


def _seed(
    fragments: Fragments, letters: int, wanted: int, reserved: Collection[str], max_chars: int, threads: int
) -> tuple[CandidatePieces, Floats]:
    """The alphabet, then the substrings, with first scores."""
    limit = max(_SEEDS_A_PIECE * wanted, _MIN_SEEDS) + len(reserved)
    for every in (False, True):  # Only a text too small for the vocabulary needs every substring.
        found, covered = frequent_substrings(fragments, limit, max_chars=max_chars, every=every, threads=threads)
        allowed = np.flatnonzero(
            pc.invert(pc.is_in(found.spell(fragments), pa.array(list(reserved), pa.large_string())))
        )
        if letters + len(allowed) >= wanted:
            break
    found = found.take(allowed)
    starts = np.concatenate((fragments.offsets[:letters], found.starts))
    sizes = np.concatenate((np.diff(fragments.offsets[: letters + 1]) - 1, found.sizes))
    # A character starts out as likely as the median substring. The first fit finds its real count.
    weights = np.concatenate((np.full(letters, np.median(covered) if len(covered) else 1.0), covered[allowed]))
    return CandidatePieces(starts, sizes), np.log(weights / weights.sum())


def _schedule(size: int, wanted: int) -> list[int]:
    """The number of pieces after each round: equal steps in proportion, down to `wanted`."""
    if size <= wanted:
        return []
    rounds = math.ceil(math.log(wanted / size, _KEPT_A_ROUND))
    return [round(wanted * (size / wanted) ** (left / rounds)) for left in reversed(range(rounds))]


class Candidates:
    """The pieces still in the running, and their lattice over all the text. The first `letters` always stay.

    The trie is walked once. After that a pruning only renames the lattice's entries.
    """

    def __init__(
        self, fragments: Fragments, pieces: CandidatePieces, scores: Floats, letters: int, threads: int
    ) -> None:
        self.pieces, self.scores, self.counts = pieces, scores, np.zeros(len(scores))
        self._fragments, self._letters, self._threads = fragments, letters, threads
        # Chunks do not depend on the threads, and their sums are added in order: nor does any rounding.
        self._chunks = cut_rows(fragments.offsets, max(_TEXT_BYTES_A_TASK, len(scores)))
        self._lattice = np.empty(fragments.offsets[-1], np.int32)
        self._trie = build_trie(*text_buffers(pieces.spell(fragments)))

        def fill(chunk: tuple[int, int]) -> None:
            begin, end = fragments.offsets[list(chunk)].tolist()
            fill_lattice(self._trie, fragments.text, begin, end, self._lattice, begin)

        list(ordered_map(fill, self._chunks, threads))

    def expected_counts(self) -> Floats:
        most_edges = MAX_FRAGMENT_BYTES * min(int(self.pieces.sizes.max()), MAX_PIECE_CHARS)

        def expect(chunk: tuple[int, int]) -> Floats:
            size, expected = MAX_FRAGMENT_BYTES + 1, np.zeros(len(self.scores))
            paths = PathScratch(
                np.empty(size), np.zeros(size), np.empty(size), np.empty(size, np.int64), np.empty(most_edges)
            )
            expect_counts(self._fragments, *chunk, self._trie, self._lattice, self.scores, paths, expected)
            return expected

        counts = np.zeros(len(self.scores))
        for expected in ordered_map(expect, self._chunks, self._threads):
            counts += expected
        return counts

    def fit(self) -> None:
        """One step of expectation maximization."""
        self.counts = self.expected_counts()
        weights = _discounted(self.counts, _SCORE_DISCOUNT)
        self.scores = np.log(weights / weights.sum())

    def split_scores(self, scores: Floats) -> Floats:
        """For each piece but the letters, the score of the best way to spell it with other pieces."""
        longest = int(self.pieces.sizes.max())

        def split(first: int) -> Floats:
            splits = np.empty(min(_PIECES_A_JOB, len(scores) - first))
            best_splits(self._trie, self._lattice, self.pieces.starts, first, scores, np.empty(longest + 1), splits)
            return splits

        jobs = range(self._letters, len(scores), _PIECES_A_JOB)
        return np.concatenate(list(ordered_map(split, jobs, self._threads)))

    def losses(self) -> Floats:
        """For each piece but the letters, the log-likelihood lost if all its uses went to its best split."""
        scores = self.scores - _TOKEN_COST
        loss_a_use = scores[self._letters :] - self.split_scores(scores)
        return _discounted(self.counts[self._letters :], _LOSS_DISCOUNT) * loss_a_use

    def prune(self, size: int) -> None:
        dearest = np.argsort(-self.losses(), kind="stable")[: size - self._letters]
        kept = np.concatenate((np.arange(self._letters), self._letters + np.sort(dearest)))
        shorter = (self._trie.links & 0xFFFFFFFF) - 1
        heirs = _heirs(kept, shorter)
        self.pieces, self.scores, self.counts = self.pieces.take(kept), self.scores[kept], self.counts[kept]
        links = self.pieces.sizes << 32 | (heirs[shorter[kept]] + 1)
        self._trie = Trie(np.empty(0, np.int64), links)  # Only the links are needed from here on.

        def rename(begin: int) -> None:
            part = self._lattice[begin : begin + _TEXT_BYTES_A_TASK]
            part[:] = heirs.take(part)

        list(ordered_map(rename, range(0, len(self._lattice), _TEXT_BYTES_A_TASK), self._threads))


def _discounted(counts: Floats, discount: float) -> Floats:
    """Counts below the discount keep their order, and stay above 0."""
    return np.maximum(counts - discount, 0.05 * counts + 0.001)


def _heirs(kept: Int64s, shorter: Int64s) -> Int32s:
    """For each piece, the new number of its longest prefix that is kept, itself included. -1 maps to -1."""
    heirs = np.full(len(shorter) + 1, -1, np.int32)
    heirs[kept] = np.arange(len(kept))
    while len(orphans := np.flatnonzero(heirs[:-1] < 0)):
        heirs[orphans] = heirs[shorter[orphans]]
    return heirs
