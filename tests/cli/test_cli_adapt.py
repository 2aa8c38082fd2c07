"""`prune` and `embedding-map`."""

import pyarrow.parquet as pq
from samples import documents

import fastbpe_nb


def test_prune_and_map_give_what_the_library_does(run, tmp_path):
    whole = fastbpe_nb.train(texts=documents(), vocab_size=600, chat_template="chatml")
    whole.save("whole")
    (tmp_path / "corpus.txt").write_bytes(documents()[3].encode())
    (summary,) = run("prune", "corpus.txt", "-t", "whole", "--vocab-size", "400", "-o", "pruned", "--json").records
    assert summary == {"output": "pruned", "vocab_size": 400, "removed": 200}
    pruned = fastbpe_nb.load("pruned")
    assert pruned.vocab == fastbpe_nb.prune(whole, texts=[documents()[3]], vocab_size=400).vocab
    assert pruned.chat_template == whole.chat_template

    assert run("embedding-map", "-t", "pruned", "--old", "whole", "-o", "map.parquet").status == 0
    tokens = map(pruned.id_to_token, range(400))
    expected = [{"id": number, "token": token, "old_ids": [whole.vocab[token]]} for number, token in enumerate(tokens)]
    assert pq.read_table("map.parquet").to_pylist() == expected
    assert "ends in .parquet" in run("embedding-map", "-t", "pruned", "--old", "whole", "-o", "map.csv").error
