"""Repeat the figures of docs/guides/training.md and docs/reference/training.md.

    python scripts/measure_training.py criteria corpus.parquet
    python scripts/measure_training.py bpe corpus.parquet
    python scripts/measure_training.py unigram corpus.parquet
    python scripts/measure_training.py beam corpus.parquet
    python scripts/measure_training.py mixing corpus.parquet COLUMN SMALL_GROUP
    python scripts/measure_training.py ratio

Every tenth row is held out, except by `unigram`.
"""

import io
import random
import sys
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import sentencepiece

from fastbpe_nb import Tokenizer, count_words, train


def split(path: str) -> tuple[pa.Table, pa.Table]:
    table = pq.read_table(path)
    held_out = np.arange(len(table)) % 10 == 0
    return table.filter(~held_out), table.filter(held_out)


def tokens(tokenizer: Tokenizer, table: pa.Table) -> int:
    return len(tokenizer.encode_batch(table["text"], add_special_tokens=False).values)


def criteria(path: str) -> None:
    seen, held_out = split(path)
    counts = count_words(seen, preset="bert-cased")
    for criterion in ("frequency", "likelihood", "pmi"):
        tokenizer = train(counts, model="wordpiece", vocab_size=32000, criterion=criterion)
        print(f"{criterion}: {tokens(tokenizer, held_out):,} held-out tokens", flush=True)


def bpe(path: str) -> None:
    """Train on every 32nd training row, and measure on every 4th held-out row."""
    seen, held_out = split(path)
    against_sentencepiece("bpe", seen["text"][::32], held_out["text"][::4])


def unigram(path: str) -> None:
    """Train on every 8th row, and measure on every 32nd, starting from the second."""
    texts = pq.read_table(path, columns=["text"])["text"]
    against_sentencepiece("unigram", texts[::8], texts[1::32])


def against_sentencepiece(kind: str, training_rows: pa.ChunkedArray, held_out_rows: pa.ChunkedArray) -> None:
    """Both work on lines, at the same size and settings."""
    seen, held_out = (
        [line for text in rows.to_pylist() for line in text.splitlines() if line.strip() and "\0" not in line]
        for rows in (training_rows, held_out_rows)
    )
    shared, model = {"vocab_size": 16000, "character_coverage": 0.9995, "byte_fallback": True}, io.BytesIO()
    ours = train(texts=seen, model=kind, preset="sentencepiece", max_token_length=16, **shared)
    print(f"ours: {len(ours.encode_batch(held_out).values):,} held-out tokens", flush=True)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(seen),
        model_writer=model,
        model_type=kind,
        normalization_rule_name="nfkc",
        remove_extra_whitespaces=False,
        split_by_unicode_script=False,
        split_by_number=False,
        max_sentence_length=1 << 24,
        num_threads=1,
        minloglevel=2,
        **shared,
    )
    theirs = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(held_out)
    print(f"sentencepiece: {sum(map(len, theirs)):,} held-out tokens")


def beam(path: str) -> None:
    seen, held_out = split(path)
    counts = count_words(seen)
    for merges in (20, 100, 1000):
        for options in ({}, {"search": "beam", "beam_width": 4}):
            tokenizer = train(counts, merges=merges, **options)
            left = tokenizer.history["tokens"][-1].as_py()
            print(f"{merges} merges {options}: {left:,} tokens, {tokens(tokenizer, held_out):,} held out", flush=True)


def mixing(path: str, column: str, small: str) -> None:
    seen, held_out = split(path)
    is_small = np.array(held_out[column]) == small
    parts = {small: held_out.filter(is_small), "the rest": held_out.filter(~is_small)}
    words = {name: count_words(part, preset="words")["count"].to_numpy().sum() for name, part in parts.items()}
    for options in ({}, {"by": column, "temperature": 3}, {"by": column, "weights": {small: 20}}):
        tokenizer = train(seen, vocab_size=32000, **options)
        print(
            options, {name: f"{tokens(tokenizer, part) / words[name]:.3f}" for name, part in parts.items()}, flush=True
        )


def ratio() -> None:
    """The smallest share of the best saving that greedy training reaches on seeded random strings."""
    warnings.simplefilter("ignore")  # Short strings run out of pairs.
    rng, found = random.Random(0), []
    for _ in range(1000):
        text, merges = "".join(rng.choices(rng.choice(["ab", "abc"]), k=rng.randint(6, 30))), rng.randint(2, 5)
        greedy, best = (
            len(text) - train({text: 1}, merges=merges, search=search, threads=1).history["tokens"][-1].as_py()
            for search in ("greedy", "exact")
        )
        found.append((greedy / best, text, merges, greedy, best))
    print(f"Greedy is optimal for {sum(row[0] == 1 for row in found):,} of {len(found):,} strings.")
    print("Smallest ratio: {:.3f}, for {} with {} merges, saving {} of {}".format(*min(found)))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (criteria, bpe, unigram, beam, mixing, ratio)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
