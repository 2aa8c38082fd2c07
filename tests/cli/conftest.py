import json
import sys
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import documents

import fastbpe_nb
from fastbpe_nb._cli.main import main


class Outcome(NamedTuple):
    status: int
    out: bytes
    err: str

    @property
    def records(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def error(self):
        """The one line with which the command failed."""
        assert self.status in (1, 2)
        (line,) = self.err.splitlines()
        assert line.startswith("fastbpe-nb") and ": error: " in line
        return line


@pytest.fixture
def run(tmp_path_factory, tmp_path, monkeypatch, capsysbinary):
    """Run a command in this process and in an empty folder."""
    given = tmp_path_factory.mktemp("stdin") / "stdin"
    monkeypatch.chdir(tmp_path)

    def run(*words, stdin=b""):
        capsysbinary.readouterr()
        given.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        with given.open() as file, monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", file)
            try:
                status = main(list(map(str, words)))
            except SystemExit as stop:
                status = stop.code
        out, err = capsysbinary.readouterr()
        notices = [line for line in err.decode().splitlines(True) if not line.startswith("Compiling kernels")]
        return Outcome(status, out, "".join(notices))

    return run


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.parquet"
    texts = documents()
    pq.write_table(pa.table({"text": texts, "kind": ["code" if "def " in text else "prose" for text in texts]}), path)
    return path


@pytest.fixture(scope="session")
def tokenizer(corpus):
    return fastbpe_nb.train(corpus, vocab_size=1200, chat_template="chatml")


@pytest.fixture(scope="session")
def saved(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "tokenizer"
    tokenizer.save(folder)
    return folder
