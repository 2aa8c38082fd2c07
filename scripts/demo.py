"""Train a tokenizer, tokenize a dataset and decode it again, on text that every machine has.

Everything is written under build/demo, or under the folder given as the only argument.
"""

import json
import logging
import shutil
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import fastbpe_nb

ROOT = Path(__file__).resolve().parents[1]
VOCAB_SIZE = 16_000
SENTENCE = "def ferry(bread): return 'Die Fähre, паром, नाव, 渡轮 ⛴'"


@contextmanager
def step(title: str) -> Iterator[None]:
    print(f"\n{title}", flush=True)
    started = time.perf_counter()
    yield
    print(f"   ({time.perf_counter() - started:.2f} s)", flush=True)


def write_corpus(path: Path) -> pa.Table:
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted([*library.glob("*.py"), *library.glob("asyncio/*.py"), *library.glob("pydoc_data/*.py")])
    rows = [{"language": "python", "text": file.read_text(encoding="utf-8")} for file in files]
    rows += map(json.loads, (ROOT / "data/multilingual.jsonl").read_text(encoding="utf-8").splitlines())
    corpus = pa.Table.from_pylist(rows)
    pq.write_table(corpus, path)
    return corpus


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    source, saved, tokens = folder / "corpus.parquet", folder / "tokenizer.json", folder / "tokens"
    shutil.rmtree(tokens, ignore_errors=True)

    with step("1. Write a corpus: Python's standard library and a few sentences in other languages"):
        corpus = write_corpus(source)
        print(f"   {source}: {len(corpus):,} documents, {corpus['text'].nbytes / 1e6:.1f} MB")

    with step("2. Train byte-level BPE, with a temperature that gives the small languages a voice"):
        fastbpe_nb.train(source, vocab_size=VOCAB_SIZE, by="language", temperature=2).save(saved)
        tokenizer = fastbpe_nb.load(saved)
        print(f"   {saved}: {tokenizer.vocab_size:,} tokens")

    with step("3. Tokenize the corpus to Parquet"):
        result = fastbpe_nb.tokenize_dataset(source, tokens, tokenizer)
        print(f"   {tokens}: {result.rows:,} rows, {result.tokens:,} tokens")

    with step("4. Read the ids back and decode them"):
        decoded = tokenizer.decode_batch(pq.read_table(tokens)["input_ids"])
        if decoded.to_pylist() != corpus["text"].to_pylist():
            sys.exit("The decoded text differs from the corpus.")
        print(f"   All {len(decoded):,} documents equal the originals.")

    with step("5. One sentence, there and back"):
        ids = tokenizer.encode_batch([SENTENCE])[0].as_py()
        stream = tokenizer.decode_stream()
        print(f"   text    {SENTENCE}\n   ids     {' '.join(map(str, ids))}")
        print(f"   pieces  {'|'.join(map(stream.step, ids))}\n   decoded {tokenizer.decode(ids)}")

    print(f"\nTry your own text:\n  echo 'Hello world' | {sys.executable} -m fastbpe_nb encode -t {saved}")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="   %(message)s")
    sys.stdout.reconfigure(errors="backslashreplace")
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo"))
