from functools import cache

import pytest
from transformers import AutoTokenizer

import fastbpe_nb


@pytest.fixture(scope="session")
def both(pretrained):
    """Map a model's short name to our stand-in and the stock tokenizer. They are shared: change only copies."""

    @cache
    def of(name):
        folder = pretrained(name)
        pair = fastbpe_nb.load(folder).to_transformers(), AutoTokenizer.from_pretrained(folder)
        for each in pair:
            each.pad_token = each.pad_token or each.eos_token
        return pair

    return of
