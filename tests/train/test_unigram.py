"""Unigram training as users call it, and against sentencepiece."""

import io
import math
import os
import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import sentencepiece
import tokenizers
from samples import documents

import fastbpe_nb
from fastbpe_nb._train import unigram, unigram_seed
from fastbpe_nb._train.unigram import train_unigram

LINES = [line.strip() for document in documents()[:-12] for line in document.splitlines() if line.strip()]


def train(texts, vocab_size, **options):
    return fastbpe_nb.train(texts=texts, model="unigram", vocab_size=vocab_size, **options)


def pieces_of(words, pieces, alphabet=None, **options):
    alphabet = sorted(set("".join(words))) if alphabet is None else alphabet
    array, counts = pa.array(list(words), pa.large_string()), np.array(list(words.values()), np.int64)
    return train_unigram(array, counts, pieces=pieces, alphabet=alphabet, **options)


@pytest.fixture(scope="module")
def trained():
    return train(LINES[::2], 1000)


def test_the_size_is_exact_and_the_scores_are_a_sorted_distribution(trained):
    scores = trained._spec.model.scores[259:]
    assert trained.vocab_size == len(trained.vocab) == 1000
    assert list(scores) == sorted(scores, reverse=True)
    assert sum(map(math.exp, scores)) == pytest.approx(1, abs=0.005)
    assert all((score * 128).is_integer() for score in scores)


def test_held_out_text_takes_no_more_tokens_than_with_sentencepiece(trained):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES[::2]), model_writer=model, vocab_size=1000, byte_fallback=True,
        character_coverage=1.0, split_by_unicode_script=False, split_by_number=False,
        remove_extra_whitespaces=False, num_threads=1, minloglevel=2,
    )  # fmt: skip
    theirs = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(LINES[1::2])
    assert len(trained.encode_batch(LINES[1::2]).values) <= 1.01 * sum(map(len, theirs))


def test_both_peers_give_the_same_ids_ties_included(trained, tmp_path):
    texts = [*LINES[1::2], " ".join(LINES), *("-" * size + " " + "=" * size for size in range(40))]
    trained.save(tmp_path / "t.json")
    trained.save(tmp_path / "t.model")
    ours, peer = trained.encode_batch(texts).to_pylist(), tokenizers.Tokenizer.from_file(str(tmp_path / "t.json"))
    assert [each.ids for each in peer.encode_batch(texts)] == ours
    assert sentencepiece.SentencePieceProcessor(str(tmp_path / "t.model")).encode(texts) == ours


def test_planted_morphemes_are_found():
    stems, endings = ["walk", "jump", "climb", "drift", "burn"], ["ing", "ers", "ous", "ly"]
    words = {stem + ending: 1 for stem in stems for ending in endings}
    pieces, _ = pieces_of(words, len(set("".join(words))) + 9)
    assert {piece for piece in pieces if len(piece) > 1} == {*stems, *endings}


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(unigram, "_TEXT_BYTES_A_TASK", 1000)
    monkeypatch.setattr(unigram, "_PIECES_A_JOB", 100)
    monkeypatch.setattr(unigram, "_MIN_SEEDS", 100)
    monkeypatch.setattr(unigram, "SCORE_STEP", 2.0**-60)
    monkeypatch.setattr(unigram_seed, "_SUFFIXES_A_JOB", 1000)
    words = dict.fromkeys(LINES, 1)
    assert pieces_of(words, 400, threads=1) == pieces_of(words, 400, threads=3)


def test_ties_fall_alike_in_any_order_and_any_process(tmp_path):
    code = "import fastbpe_nb as f, sys; f.train(texts=sys.argv[2:], model='unigram', vocab_size=271).save(sys.argv[1])"
    command = [sys.executable, "-c", code, tmp_path / "a.json", "gh", "ef", "cd", "ab"]
    subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True)
    train(["ab cd ef gh"], 271, threads=1).save(tmp_path / "b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


def test_one_very_long_line_trains_to_finite_scores_and_round_trips():
    line = "".join(random.Random(0).choices("ACGT", k=200_000))
    tokenizer = train([line], 500)
    assert tokenizer.vocab_size == 500
    assert all(map(math.isfinite, tokenizer._spec.model.scores))
    assert tokenizer.decode(tokenizer.encode(line)) == line


def test_no_line_is_skipped_for_its_length():
    tokenizer = train([*LINES[:200], "ω" * 5000], 400)
    assert {"ω", "ω" * 16} <= tokenizer.vocab.keys()


def test_counts_beyond_32_bits_keep_their_order():
    assert "ab" in pieces_of({"ab": 5 * 10**9, "cd": 2**32 - 1, "ef": 5}, 7)[0]


def test_a_small_text_gives_every_substring_but_the_reserved_and_the_unknown():
    pieces, scores = pieces_of({"<s>?ab": 1, "xy": 0}, 99, list("<s>abxyz"), reserved=["<s>"])
    assert sorted(pieces) == sorted([*"<s>abxyz", "<s", "s>", "ab"])
    assert all(map(math.isfinite, scores))


@pytest.mark.parametrize("longest", [1, 3, 40])
def test_pieces_respect_the_length_limit_in_characters(longest):
    assert max(map(len, pieces_of({"é中" * 20: 9}, 30, max_token_length=longest)[0])) == longest


def test_the_alphabet_alone_and_no_words_at_all():
    assert pieces_of({"abb": 3}, 2)[0] == ["b", "a"]
    assert pieces_of({}, 5, ["a"])[0] == ["a"]
