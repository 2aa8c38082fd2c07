import csv
import io
import json
import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from samples import SENTENCES

WORDS = " ".join(SENTENCES[:6]).split()


def lines_of_text(count, seed=0, longest=12):
    """Rows with no line end in them, and a long tail of rare words."""
    draw = random.Random(seed)
    return [
        " ".join([*draw.choices(WORDS, k=draw.randrange(longest)), f"w{draw.randrange(count)}"]) for _ in range(count)
    ]


def naive_counts(rows):
    """The `words` preset."""
    return dict(Counter(word for row in rows if row for word in row.split()))


def as_dict(table):
    words = table["word"].to_pylist()
    assert words == sorted(set(words), key=str.encode)
    return dict(zip(words, table["count"].to_pylist(), strict=True))


def write_rows(path, columns, **options):
    """Write a dict of columns, or a list of texts, in the format that the name says."""
    columns = columns if isinstance(columns, dict) else {"text": columns}
    path, table = Path(path), pa.table(columns)
    path.parent.mkdir(parents=True, exist_ok=True)
    suffix = path.suffixes[0]
    if suffix == ".parquet":
        pq.write_table(table, path, **options)
        return path
    with pa.output_stream(path) as file:
        if suffix in (".arrow", ".arrows"):
            with (pa.ipc.new_file if suffix == ".arrow" else pa.ipc.new_stream)(file, table.schema) as writer:
                writer.write_table(table, max_chunksize=37)
        elif suffix == ".jsonl":
            file.write("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist()).encode())
        elif suffix == ".txt":
            file.write("".join(f"{row}\n" for row in columns["text"]).encode())
        else:
            text = io.StringIO(newline="")
            writer = csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",")
            writer.writerows([list(columns), *zip(*columns.values(), strict=True)])
            file.write(text.getvalue().encode())
    return path


def with_bad_utf8(rows, at):
    raw = [row.encode() + (b"\xff" if number in at else b"") for number, row in enumerate(rows)]
    return pa.array(raw, pa.binary()).view(pa.string())


def ids_in(folder):
    return pq.read_table(folder)["input_ids"].to_pylist()


def contents(folder):
    """Every file under a folder, hidden ones too."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
