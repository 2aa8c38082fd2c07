"""Repeat the picture of docs/guides/better-vocabularies.md, and print its figures.

python scripts/compare_vocabularies.py docs/images/vocabularies.png prose.parquet multi.parquet code.parquet
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from fastbpe_nb import evaluate, train
from fastbpe_nb._report import canvas

VOCAB_SIZE = 32_000
CHOICES: dict[str, dict[str, Any]] = {
    "BPE": {},
    "Whole characters": {"whole_characters": True},
    "Shortest": {"model": "shortest"},
    "Superwords": {"superwords": 0.2},
    "Superwords, loose": {"superwords": 0.2, "superword_pattern": "loose"},
}
MEASURES = {"tokens": "Held-out tokens", "bigram_bits_per_byte": "Bigram bits per byte"}

Changes = dict[str, list[float]]
"""For each measure, the change from BPE of each other choice, in percent."""


def compare(path: str) -> Changes:
    corpus = pq.read_table(path, columns=["text"])
    tenth = np.arange(len(corpus)) % 10 == 9
    training, held_out = corpus.filter(~tenth), corpus.filter(tenth)
    tokenizers = {}
    for name, options in CHOICES.items():
        started = time.perf_counter()
        tokenizers[name] = train(training, vocab_size=VOCAB_SIZE, **options)
        print(f"{Path(path).stem}, {name}: trained in {time.perf_counter() - started:.1f} s", flush=True)
    table = evaluate(tokenizers, held_out, bigram=True)
    values = {measure: table[measure].to_numpy() for measure in MEASURES}
    return {measure: (100 * (each[1:] / each[0] - 1)).round(2).tolist() for measure, each in values.items()}


def draw(by_corpus: dict[str, Changes], path: str) -> None:
    choices, height = list(CHOICES)[1:], 0.8 / len(by_corpus)
    with canvas.drawing(8, 3.4) as figure:
        panels = figure.subplots(1, len(MEASURES), sharey=True)
        for panel, (measure, title) in zip(panels, MEASURES.items(), strict=True):
            handles = []
            for number, changes in enumerate(by_corpus.values()):
                places = np.arange(len(choices)) + (number + 0.5) * height - 0.4
                handles.append(panel.barh(places, changes[measure], height * 0.9, color=canvas.COLORS[number]))
                panel.bar_label(handles[-1], fmt="{:+.1f}%", padding=3, fontsize=7.5)
            panel.use_sticky_edges = False
            panel.set(title=f"{title}, against BPE", xlabel="% (lower is better)", xmargin=0.2)
            panel.set_yticks(range(len(choices)), choices)
            panel.set_ylim(len(choices) - 0.5, -0.5)
            panel.axvline(0, color=canvas.INK, linewidth=0.7)
            panel.grid(False, axis="y")
        canvas.add_legend(figure, handles, list(by_corpus))
        canvas.save(figure, path)


if __name__ == "__main__":
    picture, *corpora = sys.argv[1:]
    results = {Path(corpus).stem: compare(corpus) for corpus in corpora}
    print(results)
    draw(results, picture)
