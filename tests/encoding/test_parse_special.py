"""`parse_special` is a bool, or the special tokens to parse."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastbpe_nb import TokenizerError, load, tokenize_dataset

TEXT = "a<x>b<y>"


@pytest.fixture(scope="module")
def tokenizer():
    return load(Path(__file__).parents[1] / "fixtures/tokenizers/bytes.json").add_tokens(["<x>", "<y>"], special=True)


def calls(tokenizer, folder):
    def dataset(text, **options):
        tokenize_dataset(pa.table({"text": [text]}), folder, tokenizer, progress=False, **options)
        return pq.read_table(folder)["input_ids"][0].as_py()

    return [
        tokenizer.encode,
        lambda text, **options: tokenizer.encode("", pair=text, **options),
        lambda text, **options: tokenizer.encode_batch([text], **options)[0].as_py(),
        lambda text, **options: tokenizer([text], **options)["input_ids"][0].tolist(),
        lambda text, **options: [tokenizer.vocab[token] for token in tokenizer.tokenize(text, **options)],
        dataset,
    ]


@pytest.mark.parametrize("collection", [set, list, tuple])
def test_a_collection_parses_just_its_tokens(tokenizer, collection, tmp_path):
    expected = [*tokenizer.encode("a<x>b"), tokenizer.vocab["<y>"]]
    for call in calls(tokenizer, tmp_path / "out"):
        assert call(TEXT, parse_special=collection(["<y>"])) == expected
    assert '["<y>"]' in json.dumps(json.loads((tmp_path / "out/_manifest.json").read_text()))
    assert tokenizer.encode(TEXT, parse_special=collection()) == tokenizer.encode(TEXT)


@pytest.mark.parametrize(
    ("value", "message"),
    [("false", "True, False"), ("<x>", "in a list"), ("", "True, False"), ([1], "True, False"), (["<z>"], "'<z>'")],
)
def test_a_string_or_an_unknown_token_is_refused(tokenizer, value, message, tmp_path):
    for call in calls(tokenizer, tmp_path / "out"):
        with pytest.raises(TokenizerError, match=message):
            call(TEXT, parse_special=value)
