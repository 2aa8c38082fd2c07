"""Count the tokens that our Unigram and sentencepiece's need for held-out text, at the same size and settings.

    python scripts/compare_unigram.py corpus.parquet 16000

Both train on the lines of every 8th document, and are measured on those of every 32nd, starting from the second.
"""

import io
import sys

import pyarrow.parquet as pq
import sentencepiece

import fastbpe_nb

COVERAGE = 0.9995


def split(path: str) -> list[list[str]]:
    documents = pq.read_table(path, columns=["text"])["text"]
    return [
        [line for text in part.to_pylist() for line in text.splitlines() if line.strip() and "\0" not in line]
        for part in (documents[::8], documents[1::32])
    ]


def ours(train: list[str], test: list[str], size: int) -> int:
    tokenizer = fastbpe_nb.train(texts=train, model="unigram", vocab_size=size, character_coverage=COVERAGE)
    return len(tokenizer.encode_batch(test).values)


def theirs(train: list[str], test: list[str], size: int) -> int:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(train),
        model_writer=model,
        vocab_size=size,
        character_coverage=COVERAGE,
        byte_fallback=True,
        normalization_rule_name="nfkc",
        remove_extra_whitespaces=False,
        split_by_unicode_script=False,
        split_by_number=False,
        max_sentence_length=1 << 24,
        num_threads=1,
        minloglevel=2,
    )
    return sum(map(len, sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(test)))


if __name__ == "__main__":
    for count in (ours, theirs):
        print(f"{count.__name__}: {count(*split(sys.argv[1]), int(sys.argv[2])):,} tokens", flush=True)
