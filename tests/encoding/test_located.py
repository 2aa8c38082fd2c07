"""Spans and word numbers, against tokenizers."""

from itertools import pairwise

import pytest
import tokenizers
from conftest import MODELS
from samples import SENTENCES, documents

import fastbpe_nb
from fastbpe_nb._encoding.batch import TextInput, locate_rows
from fastbpe_nb._tokenizer import encoder_of


def by_row(located):
    spans = list(zip(located.starts.tolist(), located.ends.tolist(), strict=True))
    ids, words = located.ids.tolist(), located.words.tolist()
    return [(ids[low:high], spans[low:high], words[low:high]) for low, high in pairwise(located.offsets)]


@pytest.mark.parametrize("name", MODELS)
def test_spans_and_words_equal_tokenizers(pretrained, name):
    oracle = tokenizers.Tokenizer.from_file(str(pretrained(name) / "tokenizer.json"))
    oracle.no_padding()
    oracle.no_truncation()
    encoder = encoder_of(fastbpe_nb.load(pretrained(name)))
    rows = [*SENTENCES[:7], *SENTENCES[8:], "é  <mask> [SEP]b </s> <|endoftext|>", *documents()[:20]] * 2
    located, valid = locate_rows(encoder, TextInput([*rows, None]), encoder.options(True), 1)
    expected = [(each.ids, each.offsets, each.word_ids) for each in oracle.encode_batch(rows, add_special_tokens=False)]
    assert by_row(located) == [*expected, ([], [], [])]
    assert valid.tolist() == [True] * len(rows) + [False]
