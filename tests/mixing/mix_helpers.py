"""Sources for mixes, and naive twins that share no code with the library."""

import random
from collections import Counter
from itertools import accumulate, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset

from fastbpe_nb import tokenize_dataset

WORDS = ["red", "fox", "über", "狐", "a", "seven", "and"]


def texts_of(name, count, longest=20):
    """No two are equal, and each begins with its source's name."""
    draw = random.Random(name)
    return [f"{name} {number} " + " ".join(draw.choices(WORDS, k=draw.randrange(longest))) for number in range(count)]


def conversations(count):
    return [
        [{"role": "user", "content": text}, {"role": "assistant", "content": text[::-1]}]
        for text in texts_of("chat", count, longest=6)
    ]


def tokenized(folder, tokenizer, texts, **options):
    tokenize_dataset(pa.table({"text": texts}), folder, tokenizer, **{"shard_size": 20_000} | options)
    return folder


def rows_in(folder):
    files = sorted(Path(folder).glob("part-*"))
    return pa.dataset.dataset(files, format=files[0].suffix[1:]).to_table().to_pylist()


def documents_in(folder, column="input_ids"):
    """Each document, or piece of one, as a tuple."""
    found = []
    for row in rows_in(folder):
        bounds = list(accumulate(row.get("seq_lengths", [len(row[column])]), initial=0))
        assert bounds[-1] == len(row[column])
        found += [tuple(row[column][begin:end]) for begin, end in pairwise(bounds)]
    return found


def encoded(tokenizer, texts, end=()):
    return [(*ids, *end) for ids in tokenizer.encode_batch(texts).to_pylist()]


def pieces_of(documents, size):
    return Counter(document[at : at + size] for document in documents for at in range(0, len(document), size))


def naive_best_fit(lengths, size):
    """Return the room that is left in each row."""
    rooms = []
    for length in sorted(lengths, reverse=True):
        fitting = [room for room in rooms if room >= length]
        if fitting:
            rooms[rooms.index(min(fitting))] -= length
        else:
            rooms.append(size - length)
    return rooms


def naive_batch_row(row, size, pad):
    ids, labels, positions = list(row["input_ids"]), list(row.get("labels", row["input_ids"])), []
    for length in row["seq_lengths"]:
        labels[len(positions)] = -100
        positions += range(length)
    missing = size - len(ids)
    return (*ids, *[pad] * missing), (*labels, *[-100] * missing), (*positions, *range(missing))


def batch_rows(batch):
    columns = (map(tuple, batch[name].tolist()) for name in ("input_ids", "labels", "position_ids"))
    return list(zip(*columns, strict=True))
