import json

import pytest

from fastbpe_nb import load
from fastbpe_nb._cli.main import main


@pytest.fixture(scope="package")
def gpt2(pretrained):
    return load(pretrained("gpt2"))


@pytest.fixture(scope="package")
def bert(pretrained):
    return load(pretrained("bert-base-uncased"))


@pytest.fixture
def command(capsys):
    """Run the command line, and return its output: parsed with --json, and the message if it `fails`."""

    def run(*words, fails=False):
        status = main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert status == int(fails), err
        return err if fails else json.loads(out) if "--json" in words else out

    return run
