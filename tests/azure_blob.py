"""Jobs on Azure Blob Storage without a hierarchical namespace, served by Azurite on loopback: `make test-azure`.

It needs Node.js, so CI leaves it out. Each address holds a signature, so that no client looks for other credentials.
"""

import base64
import hmac
import os
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pyarrow.parquet as pq
import pytest
from jobs.job_helpers import as_dict, lines_of_text, naive_counts, write_rows
from pyarrow import fs

from fastbpe_nb import Batches, count_words, mix_dataset, tokenize_dataset, train

AZURITE = Path(__file__).parents[1] / ".venv/azurite/node_modules/.bin/azurite-blob"
ACCOUNT, KEY = "tests", b"not-a-real-key"
ROWS = lines_of_text(200)


def signed_query():
    """An account's shared access signature."""
    fields = {"sp": "rwdlac", "ss": "b", "srt": "sco", "st": "", "se": "2099-01-01T00:00:00Z", "sip": ""}
    fields |= {"spr": "https,http", "sv": "2019-12-12"}
    signature = hmac.digest(KEY, "\n".join([ACCOUNT, *fields.values(), ""]).encode(), "sha256")
    return urlencode({name: value for name, value in fields.items() if value} | {"sig": base64.b64encode(signature)})


@pytest.fixture(scope="module")
def uri():
    """Map a key to its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [AZURITE, "--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence", "--silent"]
    command += ["--disableTelemetry", "--skipApiVersionCheck"]
    accounts = {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{base64.b64encode(KEY).decode()}"}

    def address(key):
        return f"abfs://{ACCOUNT}@127.0.0.1:{port}/data/{key}?enable_tls=false&{signed_query()}"

    with subprocess.Popen(command, env=os.environ | accounts, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("successfully listens" in line for line in server.stdout)
            fs.FileSystem.from_uri(address(""))[0].create_dir("data")
            yield address
        finally:
            server.kill()


def test_counting_tokenizing_resuming_and_mixing(uri, tmp_path):
    store, tokenizer = fs.FileSystem.from_uri(uri(""))[0], train(texts=ROWS, merges=30)
    with store.open_output_stream("data/my texts/é.parquet") as stream:
        stream.write(write_rows(tmp_path / "a.parquet", ROWS, row_group_size=50).read_bytes())
    assert as_dict(count_words(uri("my texts"), preset="words", work_dir=uri("work"))) == naive_counts(ROWS)

    def job():
        return tokenize_dataset(uri("my texts"), uri("tokens"), tokenizer, shard_size="4kB")

    shards = [name.removeprefix("abfs://") for name in job().files]
    store.delete_file(shards[0])
    assert job().resumed == len(shards) - 1 > 0
    expected = tokenizer.encode_batch(ROWS).to_pylist()
    assert pq.read_table(shards, filesystem=store)["input_ids"].to_pylist() == expected

    mix = mix_dataset({"texts": uri("tokens")}, uri("mix"), pack=64)
    assert mix.tokens == sum(map(len, expected)) + len(ROWS)
    assert len(Batches(uri("mix/train"), batch_size=1)) == mix.rows
