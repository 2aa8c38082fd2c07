"""Repeat the figures of docs/guides/choosing-a-size.md: python scripts/choose_size.py multi.parquet docs/images

The corpus needs the columns `text` and `source`.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastbpe_nb import Tokenizer, evaluate, load, train
from fastbpe_nb._jobs.evaluating.evaluate import measure
from fastbpe_nb._report import canvas, charts
from fastbpe_nb._report.size_curve import size_curve

SIZES = [1 << power for power in range(12, 18)]
CHOSEN = 16_384
BODY_WEIGHTS, WIDTH = 85_000_000, 768  # of a transformer with 12 layers
RARE = 100
ONE_TEXT = {  # model-written
    "English": "My grandmother kept bees behind the old school. "
    "She said that they knew the weather before the radio did.",
    "Cyrillic": "Моя бабушка держала пчёл за старой школой. Она говорила, что они узнают погоду раньше, чем радио.",
    "romanized": "Moya babushka derzhala pchyol za staroy shkoloy. "
    "Ona govorila, chto oni uznayut pogodu ranshe, chem radio.",
}


def print_sizes(by_size: dict[int, Tokenizer], training: pa.Table, held_out: pa.Table) -> None:
    print("size | tokens | bytes a token | Rényi efficiency | rare tokens | work a byte")
    for (size, tokenizer), row in zip(by_size.items(), evaluate(by_size, held_out).to_pylist(), strict=True):
        counts = measure(tokenizer, training).histograms["tokenizer"][0].counts
        rare, work = 1 - np.count_nonzero(counts >= RARE) / size, (BODY_WEIGHTS + WIDTH * size) / row["bytes_per_token"]
        print(f"{size:,} | {row['tokens']:,} | {row['bytes_per_token']:.2f} | {row['renyi_efficiency']:.3f}", end=" | ")
        print(f"{rare:.0%} | {work / 1e6:.1f}")


def draw_sizes(largest: Tokenizer, held_out: pa.Table, path: Path) -> None:
    measured = measure(largest, held_out)
    points = size_curve(largest, measured.histograms["tokenizer"][0], 3.0)
    with canvas.drawing(8, 2.8) as figure:
        charts.draw_sizes(figure, {"BPE trained on multi": points}, measured.sizes[0].bytes)
        canvas.save(figure, path)


def draw_costs(tokenizers: dict[str, Tokenizer], corpus: pa.Table, unit: str, reference: str, path: Path) -> None:
    rows = evaluate(tokenizers, corpus, by="source", reference=reference, parity_per=unit).to_pylist()
    own = {name: [row for row in rows if row["tokenizer"] == name] for name in tokenizers}
    costs = {name: [row["tokens"] / row[f"{unit}s"] for row in own[name]] for name in own}
    parity, unknown = ({name: [row[key] for row in own[name]] for name in own} for key in ("parity", "unknown_rate"))
    groups = list(dict.fromkeys(row["source"] for row in rows))
    print(groups, costs, parity, sep="\n")
    with canvas.drawing(8, 1 + 0.48 * len(groups)) as figure:
        charts.draw_costs(figure, groups, {f"Tokens a {unit}": costs, "Parity": parity}, unknown)
        canvas.save(figure, path)


def main(corpus_path: str, folder: str) -> None:
    corpus, images = pq.read_table(corpus_path), Path(folder)
    tenth = np.arange(len(corpus)) % 10 == 0
    training, held_out = corpus.filter(~tenth), corpus.filter(tenth)
    largest = train(training, vocab_size=SIZES[-1])
    by_size = {size: largest.shrink(size) for size in SIZES}
    print_sizes(by_size, training, held_out)
    draw_sizes(largest, held_out, images / "size-curves.png")

    ours, gpt2 = {f"ours, {CHOSEN:,}": by_size[CHOSEN]}, {"GPT-2, 50,257": load("openai-community/gpt2")}
    doubled = {f"ours, {2 * CHOSEN:,}": by_size[2 * CHOSEN]}
    draw_costs(ours | gpt2 | doubled, held_out, "character", "debian-handbook", images / "cost-by-source.png")
    xlm = {"XLM-R, 250,002": load("FacebookAI/xlm-roberta-base")}
    texts = pa.table({"source": list(ONE_TEXT), "text": list(ONE_TEXT.values())})
    draw_costs(ours | gpt2 | xlm, texts, "document", "English", images / "cost-by-script.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
