"""Any file gives a result or a TokenizerError. FUZZ_ROUNDS=700 makes this a long run.

Each test starts with a round that damages nothing, in which no error is allowed.

A still longer one meets a Parquet footer on which pyarrow's `RowGroupMetaData.column` aborts the process.
"""

import json
import os
import random
import shutil
from contextlib import nullcontext, suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jobs.job_helpers import contents, lines_of_text, write_rows

from fastbpe_nb import TokenizerError, count_words, evaluate, tokenize_dataset, train
from fastbpe_nb._cli.rows import id_rows

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("small_chunks")]

ROUNDS = range(1 + int(os.environ.get("FUZZ_ROUNDS", 12)))
ROWS = lines_of_text(60)
PIECES = [
    *(bytes([byte]) for byte in b'",;\t\r\n{}[]:\\ 0-.\0\x7f\x80\xff'),
    b"\xef\xbb\xbf",
    b"null",
    b"9" * 19,
    b"\\ud800",
]
VALUES = [None, True, -1, 0, 1, 2, 2**70, 1.5, "", "x", "../x", "\0", "\ud800", [], [1], [{}], {}, {"name": 1}]


@pytest.fixture(scope="module")
def tokenizer():
    return train(texts=ROWS, merges=20)


def with_changed_bytes(data, draw):
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 2, 8])):
        # Headers and footers hold most of the structure.
        at = draw.choice([draw.randrange(len(data) + 1), draw.randrange(60), max(len(data) - draw.randrange(600), 0)])
        piece = draw.choice([draw.choice(PIECES), draw.randbytes(1)])
        data[at : at + draw.choice([0, len(piece), len(piece), len(piece), 5])] = piece
    return bytes(data)


def with_changed_value(value, draw):
    """Replace or remove one value, at any depth."""
    if not (isinstance(value, dict | list) and value) or draw.random() < 0.1:
        return draw.choice(VALUES)
    key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[key] = with_changed_value(value[key], draw)
    if draw.random() < 0.1:
        del changed[key]
    return changed


class Round:
    """Round 0 is the control: it changes nothing, and lets errors through."""

    def __init__(self, number, folder):
        self.control, self.draw, self.out = number == 0, random.Random(number), folder / "out"
        self.may_be_refused = nullcontext() if self.control else suppress(TokenizerError)

    def bytes(self, data):
        return data if self.control else with_changed_bytes(data, self.draw)

    def json(self, data):
        return data if self.control else json.dumps(with_changed_value(json.loads(data), self.draw)).encode()


def rounds(folder):
    """Each round has its own random numbers, and an output folder that is not there yet."""
    for number in ROUNDS:
        print("round", number)
        yield Round(number, folder)
        shutil.rmtree(folder / "out", ignore_errors=True)


@pytest.mark.parametrize("name", ["c.parquet", "c.arrow", "c.arrows", "c.csv", "c.jsonl", "c.jsonl.gz", "c.txt"])
def test_damaged_corpora(name, tmp_path, tokenizer):
    columns = {"n": list(range(len(ROWS))), "text": ROWS, "kind": ["a", "b"] * 30, "tags": [[{"x": "y"}], None] * 30}
    data = write_rows(tmp_path / name, columns, row_group_size=25).read_bytes()
    for damage in rounds(tmp_path):
        (tmp_path / name).write_bytes(damage.bytes(data))
        options = {"lines": True, "on_error": damage.draw.choice(["stop", "skip"]), "threads": 1}
        by = None if name == "c.txt" else damage.draw.choice([None, "kind"])
        with damage.may_be_refused:
            count_words(tmp_path / name, **options, **({"by": by, "temperature": 2} if by else {}))
        with damage.may_be_refused:
            evaluate(tokenizer, tmp_path / name, by=by, **options)
        with damage.may_be_refused:
            result = tokenize_dataset(tmp_path / name, damage.out, tokenizer, **options)
            written = pa.concat_tables(pq.ParquetFile(path).read() for path in result.files)
            written.validate(full=True)
            assert len(written) == result.rows
            assert result.rows == len(ROWS) or not damage.control


@pytest.mark.parametrize("name", ["c.parquet", "c.arrow", "c.csv", "c.jsonl"])
def test_damaged_count_tables(name, tmp_path):
    data = write_rows(tmp_path / name, count_words(texts=ROWS).to_pydict()).read_bytes()
    for damage in rounds(tmp_path):
        (tmp_path / name).write_bytes(damage.bytes(data))
        with damage.may_be_refused:
            train(tmp_path / name, merges=3, on_error=damage.draw.choice(["stop", "skip"]))


def test_damaged_records_of_a_preset(tmp_path):
    table = count_words(texts=ROWS[:3])
    ((key, mark),) = table.schema.metadata.items()
    for damage in rounds(tmp_path):
        with damage.may_be_refused:
            train(table.replace_schema_metadata({key: damage.json(mark)}), merges=3)


@pytest.mark.parametrize("job", ["tokenize", "count"])
def test_a_job_with_damaged_records_is_refused_or_ends_as_it_would_have(job, tmp_path, tokenizer):
    corpus = write_rows(tmp_path / "c.parquet", ROWS, row_group_size=20)

    def run(out):
        if job == "count":
            return count_words(corpus, work_dir=out)
        result = tokenize_dataset(corpus, out, tokenizer, shard_size=1500)
        return result.rows, result.tokens, result.bad_rows, [path.read_bytes() for path in sorted(out.glob("part*"))]

    expected = run(tmp_path / "whole")
    records = [(name, data) for name, data in contents(tmp_path / "whole").items() if data.startswith(b"{")]
    for damage in rounds(tmp_path):
        shutil.copytree(tmp_path / "whole", damage.out)
        name, data = damage.draw.choice(sorted(records))
        changed = damage.json(data)
        (damage.out / name).write_bytes(changed if damage.draw.random() < 0.8 else damage.bytes(data))
        with damage.may_be_refused:
            assert run(damage.out) == expected


@pytest.mark.parametrize("lines", [b"1 2 3\n\n[4, 50]\n", b'{"ids": [1, 2]}\n{"ids": []}\n'])
def test_damaged_lines_of_ids(lines, tmp_path, tokenizer):
    for damage in rounds(tmp_path):
        with damage.may_be_refused:
            tokenizer.decode_batch(id_rows(damage.bytes(lines) + b"\n"))
