"""Files that a released version wrote must open for ever. Never write these fixtures again: add new ones."""

import shutil
from pathlib import Path

from jobs.job_helpers import as_dict, ids_in

from fastbpe_nb import count_words, load, tokenize_dataset, train

STORED = Path(__file__).parents[1] / "fixtures" / "jobs-v1"


def test_a_count_table_of_version_1_keeps_its_words_and_its_preset():
    assert as_dict(count_words(STORED / "counts.parquet")) == {"fox": 2, "red": 3, "über": 1}
    assert train(STORED / "counts.parquet", merges=2).tokenize("RED") == ["red"]


def test_a_dataset_of_version_1_opens_and_resumes(tmp_path):
    tokenizer = load(STORED / "tokenizer.json")
    expected = tokenizer.encode_batch(["Red fox", None, "red über fox red"]).to_pylist()
    assert ids_in(STORED / "tokens") == expected

    shutil.copytree(STORED / "tokens", tmp_path / "tokens")
    result = tokenize_dataset(STORED / "corpus.jsonl", tmp_path / "tokens", tokenizer)
    assert (result.resumed, result.rows, result.tokens) == (1, 3, 13)
