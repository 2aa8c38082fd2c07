import runpy
from pathlib import Path

import pyarrow.parquet as pq

import fastbpe_nb


def test_the_demo_writes_ids_that_decode_to_its_corpus(tmp_path, capsys):
    demo = runpy.run_path(str(Path(__file__).parents[1] / "scripts/demo.py"))
    demo["main"](tmp_path)
    assert f"decoded {demo['SENTENCE']}\n" in capsys.readouterr().out
    decoded = fastbpe_nb.load(tmp_path / "tokenizer.json").decode_batch(pq.read_table(tmp_path / "tokens")["input_ids"])
    assert decoded.to_pylist() == pq.read_table(tmp_path / "corpus.parquet")["text"].to_pylist()
