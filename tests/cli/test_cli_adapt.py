"""`prune`, `embedding-map`, and the changes that `convert` makes."""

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


def test_convert_adds_or_renames_a_token_and_gives_it_a_role(run):
    fastbpe_nb.train(texts=["ab"], merges=1, reserved_tokens=1).save("old")
    changes = ["--add-special", "<pad>", "--pad-token", "<pad>", "--rename", "<|reserved_0|>=<s>", "--bos-token", "<s>"]
    assert run("convert", "old", "new", *changes).status == 0
    new = fastbpe_nb.load("new")
    assert (new.eos_token_id, new.bos_token_id, new.pad_token_id) == (0, 1, 259)
