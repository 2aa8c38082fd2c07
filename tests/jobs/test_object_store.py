"""S3, served by moto on loopback. Every address names its endpoint, region and keys, so no client looks further."""

import json
import time
import uuid

import pyarrow.parquet as pq
import pytest
from jobs.job_helpers import as_dict, lines_of_text, naive_counts, write_rows
from pyarrow import fs

from fastbpe_nb import TokenizerError, count_words, tokenize_dataset
from fastbpe_nb._jobs.counting.count import count_to_file

ROWS = lines_of_text(200)
SECRET = "not-a-real-secret"


@pytest.fixture(scope="module")
def endpoint():
    from moto.server import ThreadedMotoServer

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        yield "{}:{}".format(*server.get_host_and_port())
        server.stop()


class Bucket:
    def __init__(self, endpoint):
        self.name = uuid.uuid4().hex
        self._query = f"endpoint_override={endpoint}&scheme=http&region=us-east-1&allow_bucket_creation=true"
        self.filesystem = fs.FileSystem.from_uri(self.uri(""))[0]
        self.filesystem.create_dir(self.name)

    def uri(self, path):
        return f"s3://key:{SECRET}@{self.name}/{path}?{self._query}"

    def write(self, path, data):
        with self.filesystem.open_output_stream(f"{self.name}/{path}", compression=None) as stream:
            stream.write(data)

    def contents(self, folder):
        found = self.filesystem.get_file_info(fs.FileSelector(f"{self.name}/{folder}", recursive=True))
        return {info.base_name: self.filesystem.open_input_file(info.path).read() for info in found if info.is_file}


@pytest.fixture
def bucket(endpoint, tmp_path):
    bucket = Bucket(endpoint)
    for name, rows in (("a.parquet", ROWS[:100]), ("deep/b.jsonl.gz", ROWS[100:])):
        bucket.write(f"in/{name}", write_rows(tmp_path / name, rows).read_bytes())
    return bucket


def test_counting_from_and_to_a_bucket(bucket):
    for source, rows in (("in", ROWS), ("in/**", ROWS), ("in/*.parquet", ROWS[:100]), ("in/*/b*", ROWS[100:])):
        assert as_dict(count_words(bucket.uri(source), preset="words")) == naive_counts(rows)
    count_to_file(bucket.uri("in"), bucket.uri("counts.parquet"), preset="words", work_dir=bucket.uri("work"))
    assert as_dict(count_words(bucket.uri("counts.parquet"))) == naive_counts(ROWS)
    with pytest.raises(FileNotFoundError) as missing:
        count_words(bucket.uri("nothing"))
    assert SECRET not in str(missing.value)


def test_tokenizing_from_and_to_a_bucket_resumes(bucket, gpt2):
    def job():
        return tokenize_dataset(bucket.uri("in"), bucket.uri("out"), gpt2, shard_size="8kB")

    files = job().files
    whole = bucket.contents("out")
    assert set(whole) == {"_manifest.json", *(name.rpartition("/")[2] for name in files)}
    assert SECRET.encode() not in whole["_manifest.json"]
    table = pq.read_table([name.removeprefix("s3://") for name in files], filesystem=bucket.filesystem)
    assert table["input_ids"].to_pylist() == gpt2.encode_batch(ROWS).to_pylist()

    bucket.filesystem.delete_file(files[0].removeprefix("s3://"))
    bucket.write("out/.lease", json.dumps({"holder": "another host", "until": time.time() + 60}).encode())
    with pytest.raises(TokenizerError, match=r"Another job is writing.*another host"):
        job()
    bucket.write("out/.lease", json.dumps({"holder": "another host", "until": time.time() - 1}).encode())
    assert job().resumed == len(files) - 1 > 0
    assert bucket.contents("out") == whole
