import pytest
from mixing.mix_helpers import conversations, texts_of, tokenized

import fastbpe_nb


@pytest.fixture(scope="session")
def tokenizer():
    specials = ["<pad>", "<eos>", "<|im_start|>", "<|im_end|>"]
    trained = fastbpe_nb.train(texts=texts_of("web", 300), merges=20, special_tokens=specials)
    return trained.with_roles(eos_token="<eos>", pad_token="<pad>")


@pytest.fixture(scope="session")
def texts():
    return {"web": texts_of("web", 3000), "code": texts_of("code", 800, longest=40), "books": texts_of("books", 150)}


@pytest.fixture(scope="session")
def sources(tmp_path_factory, tokenizer, texts):
    folder = tmp_path_factory.mktemp("sources")
    return {name: tokenized(folder / name, tokenizer, some) for name, some in texts.items()}


@pytest.fixture(scope="session")
def chats(tmp_path_factory, tokenizer):
    chatty = tokenizer.with_roles(chat_template="chatml", eos_token="<|im_end|>")
    return tokenized(tmp_path_factory.mktemp("chats"), chatty, conversations(200))
