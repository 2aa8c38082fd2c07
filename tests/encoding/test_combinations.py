"""Every method agrees with the others, for every kind of tokenizer and after every change to one."""

import pickle
from pathlib import Path

import pytest

from fastbpe_nb import Dropout, TokenizerError, Uniform, UnigramSampling, load
from fastbpe_nb._spec import Unigram

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore:.*cannot spell")]

FIXTURES = Path(__file__).parents[1] / "fixtures" / "tokenizers"
FILES = ["bytes.json", "bert.json", "unigram.json", "end-of-word.json", "words.codes", "bpe.model", "unigram.model"]
CHANGES = {
    "none": lambda tokenizer: tokenizer,
    "added": lambda tokenizer: tokenizer.add_tokens(["zz", "west"]).add_tokens("<q>", special=True),
    "shrunk": lambda tokenizer: tokenizer.add_tokens("zz").shrink(tokenizer.vocab_size - 3),
    "max_match": lambda tokenizer: tokenizer.max_match().add_tokens("zz"),
    "pickled": lambda tokenizer: pickle.loads(pickle.dumps(tokenizer.add_tokens("zz"))),
}
TEXTS = ["the lowest", "zz", "lowzzest <q> ж", " ", ""]


@pytest.fixture(params=[(file, change) for file in FILES for change in CHANGES], ids="-".join)
def tokenizer(request):
    file, change = request.param
    return CHANGES[change](load(FIXTURES / file))


def test_one_by_one_is_as_in_a_batch(tokenizer):
    rows = tokenizer.encode_batch(TEXTS).to_pylist()
    assert list(map(tokenizer.encode, TEXTS)) == rows == [row.tolist() for row in tokenizer(TEXTS)["input_ids"]]
    for text, ids, decoded in zip(TEXTS, rows, tokenizer.decode_batch(rows).to_pylist(), strict=True):
        stream = tokenizer.decode_stream()
        assert tokenizer.decode(ids) == decoded == "".join(map(stream.step, ids)) + stream.flush()
        assert len(tokenizer.offsets(text)) == len(tokenizer.tokenize(text))


def test_every_sample_is_in_the_table_of_segmentations(tokenizer):
    fitting = UnigramSampling(0.3) if isinstance(tokenizer._spec.model, Unigram) else Dropout(0.3)
    for sampling in (fitting, Uniform()):
        for text in TEXTS:
            table = tokenizer.segmentations(text, sampling=sampling, limit=10_000).to_pydict()
            assert sum(table["probability"]) == pytest.approx(1)
            assert tokenizer.tokenize(text) in table["tokens"]
            assert all(tokenizer.tokenize(text, sampling=sampling, seed=seed) in table["tokens"] for seed in range(5))
            if sampling == Uniform():
                assert len(table["tokens"]) == tokenizer.count_segmentations(text)


def test_added_tokens_count_towards_the_limit_of_a_table():
    tokenizer = load(FIXTURES / "bytes.json").add_tokens("zz")
    with pytest.raises(TokenizerError, match="too long"):
        tokenizer.segmentations("zz" * 100_001)
