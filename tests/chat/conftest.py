from functools import cache

import pytest
from chat.chat_samples import MARKERS, SPECIAL, TEMPLATES
from samples import documents

import fastbpe_nb


@pytest.fixture(scope="session")
def smol(pretrained):
    return fastbpe_nb.load(pretrained("SmolLM2-135M-Instruct"))


@pytest.fixture(scope="session")
def tokenizers(smol, tmp_path_factory):
    """Two kinds of tokenizer that know the tokens of every sample template, with their folders."""

    pieces = fastbpe_nb.train(texts=documents(), vocab_size=800, preset="sentencepiece")
    made = {}
    for kind, base in {"bytes": smol, "pieces": pieces}.items():
        folder = tmp_path_factory.mktemp(kind)
        base.add_tokens(SPECIAL, special=True).add_tokens(MARKERS, normalized=False).save(folder)
        loaded = fastbpe_nb.load(folder, bos_token="<s>", eos_token="</s>", chat_template=smol.chat_template)
        made[kind] = loaded, folder
    return made


@pytest.fixture(scope="session")
def chat_for(tokenizers):
    """Map a template's name to a tokenizer, the template's source or name, and their Chat."""

    @cache
    def make(name, kind="bytes"):
        tokenizer, template = tokenizers[kind][0], None if name == "own" else TEMPLATES.get(name, name)
        return tokenizer, template, fastbpe_nb.Chat(tokenizer, template)

    return make
