"""Repeat the figures on parity and whole characters in docs/guides/better-vocabularies.md.

    python scripts/measure_merges.py characters corpus.parquet
    python scripts/measure_merges.py parity corpus.parquet parallel.parquet COLUMN
    python scripts/measure_merges.py peer corpus.parquet parallel.parquet COLUMN

Every tenth row of the corpus is held out, and every second document of the parallel text.
"""

import json
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers
from measure_training import split, tokens

from fastbpe_nb import train
from fastbpe_nb._spec import BYTE_SPELLINGS

VOCAB_SIZE = 32_000


def characters(path: str) -> None:
    seen, held_out = split(path)
    for whole in (False, True):
        tokenizer = train(seen, vocab_size=VOCAB_SIZE, whole_characters=whole)
        learned = [bytes(map(BYTE_SPELLINGS.index, left + right)) for left, right in tokenizer.merges]
        broken = sum(token.decode(errors="ignore").encode() != token for token in learned)
        print(f"whole_characters={whole}: {tokens(tokenizer, held_out):,} held-out tokens, {broken:,} not valid UTF-8")


def by_group(table: pa.Table, column: str) -> dict[str, pa.Table]:
    values = np.array(table[column])
    return {name: table.filter(values == name) for name in sorted(set(values))}


def parity(path: str, parallel_path: str, column: str) -> None:
    """The parallel text has the same documents, in the same order, for each value of the column."""
    seen, held_out = split(path)
    groups = by_group(pq.read_table(parallel_path), column)
    steering = pa.concat_tables([table[::2] for table in groups.values()])
    fair = {"by": column, "parity": steering}
    for label, options in {
        "plain": {},
        "temperature=3": {"by": column, "temperature": 3},
        "parity": fair,
        "parity, global_merges=4000": fair | {"global_merges": 4000},
        "parity, superwords=0.2": fair | {"superwords": 0.2},
    }.items():
        tokenizer = train(seen, vocab_size=VOCAB_SIZE, **options)
        costs = np.array([tokens(tokenizer, table[1::2]) for table in groups.values()])
        gini = np.abs(costs[:, None] - costs).sum() / (2 * len(costs) * costs.sum())
        print(f"{label}: Gini {gini:.3f}, dearest/cheapest {costs.max() / costs.min():.2f}", end=", ")
        print(f"{tokens(tokenizer, held_out):,} held-out tokens", dict(zip(groups, costs.tolist(), strict=True)))


def peer(path: str, parallel_path: str, column: str) -> None:
    """Race tokenizers' ParityBpeTrainer on every fourth row, under its rules, and compare the merges."""
    corpus, parallel = pq.read_table(path)[::4], pq.read_table(parallel_path)
    rules = {"preset": "gpt2", "overlap": True, "ties": "greatest", "by": column, "parity": parallel}
    train(parallel, merges=1000, **rules)  # Load the kernels.
    started = time.perf_counter()
    ours = train(corpus, merges=16_000, global_merges=8000, **rules)
    print(f"ours: {time.perf_counter() - started:.2f} s", flush=True)

    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.ParityBpeTrainer(
        num_merges=16_000, global_merges=8000, variant="window", show_progress=False
    )
    texts, steering = ([iter(g["text"].to_pylist()) for g in by_group(t, column).values()] for t in (corpus, parallel))
    started = time.perf_counter()
    trainer.train_from_iterator(theirs, train_iterators=texts, dev_iterators=steering)
    print(f"tokenizers: {time.perf_counter() - started:.2f} s")
    print("The merges are equal:", ours.merges == list(map(tuple, json.loads(theirs.to_str())["model"]["merges"])))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (characters, parity, peer)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
