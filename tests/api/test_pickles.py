"""Pickles that the first release wrote must open for ever. Never write this fixture again."""

import pickle
from pathlib import Path

import pytest

from fastbpe_nb import load

FIXTURES = Path(__file__).parents[1] / "fixtures"
# It maps the name of a stored tokenizer to what `load` made of it.
PICKLED = FIXTURES / "pickles" / "tokenizers-v1.pickle"


@pytest.mark.parametrize(
    "name", ["bytes.json", "bert.json", "unigram.json", "end-of-word.json", "max-match.json", "folder", "bpe.model"]
)
def test_a_released_pickle_works_as_its_file_does(name, tmp_path):
    unpickled, loaded = pickle.loads(PICKLED.read_bytes())[name], load(FIXTURES / "tokenizers" / name)
    text = "The lowest ﬁr<x> ж"
    ids = loaded.encode(text)
    assert unpickled.encode(text) == unpickled(text)["input_ids"][0].tolist() == ids
    assert unpickled.decode(ids) == loaded.decode(ids)
    unpickled.save(tmp_path / "again")
    assert load(tmp_path / "again").encode(text) == ids
