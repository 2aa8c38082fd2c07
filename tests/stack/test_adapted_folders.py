"""What transformers makes of the folder of each adapted or new tokenizer."""

import pytest
from samples import SENTENCES, documents
from transformers import AutoTokenizer

from fastbpe_nb import load, prune, train

ROLES = ("bos_token", "eos_token", "pad_token")
TEXTS = [*SENTENCES[:7], *documents()[:3], "  in  1945 "]


def assert_transformers_agrees(ours, folder):
    ours.save(folder)
    theirs = AutoTokenizer.from_pretrained(folder)
    assert theirs.get_vocab() == ours.vocab
    texts = [*TEXTS, "a".join(ours.special_tokens)]
    assert theirs(texts)["input_ids"] == ours.encode_batch(texts, parse_special=True).to_pylist()
    assert theirs("one", "two")["input_ids"] == ours.encode("one", pair="two")
    for role in ROLES:
        assert getattr(theirs, f"{role}_id") == getattr(ours, f"{role}_id")
    return theirs


@pytest.mark.parametrize("name", ["SmolLM2-135M-Instruct", "bert-base-multilingual-cased", "xlm-roberta-base"])
def test_extended_and_pruned(pretrained, name, tmp_path):
    original = AutoTokenizer.from_pretrained(pretrained(name))
    longer = train(texts=SENTENCES[2:4], base=load(pretrained(name)), merges=12, reserved_tokens=2)
    pruned = prune(longer, texts=TEXTS, vocab_size=25_000).rename_tokens({"<|reserved_1|>": "<|tool|>"})
    for number, ours in enumerate([pruned] if name == "xlm-roberta-base" else [longer, pruned]):
        theirs = assert_transformers_agrees(ours, tmp_path / str(number))
        assert theirs.special_tokens_map == original.special_tokens_map
        assert (theirs.model_max_length, theirs.chat_template) == (original.model_max_length, original.chat_template)
        assert theirs("one", "two").keys() == original("one", "two").keys()


@pytest.mark.parametrize("model", ["bpe", "wordpiece", "unigram"])
def test_a_new_vocabulary(model, tmp_path):
    roles = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    recipe = {"reserved_tokens": 8, "special_tokens_at": "end", "fill_in_the_middle": True, "model_max_length": 4096}
    ours = train(
        texts=documents(), model=model, vocab_size=800, add_bos_token=True, add_eos_token=True, **roles, **recipe
    )
    theirs = assert_transformers_agrees(ours, tmp_path / "new")
    assert theirs.model_max_length == 4096
    template = ["[CLS]", "<s>", "</s>", "[SEP]"] if model == "wordpiece" else ["<s>", "</s>"]
    assert theirs.convert_ids_to_tokens(theirs.encode("")) == template
    assert ("token_type_ids" in theirs("one")) == (model == "wordpiece")
    assert theirs.decode([799, ours.vocab["<|fim_middle|>"]], skip_special_tokens=True) == ""


def test_bos_added_to_a_model_that_had_none(pretrained, tmp_path):
    ours = train(texts=["zorblat"], base=load(pretrained("gpt2")), merges=1, add_bos_token=True, model_max_length=64)
    theirs = assert_transformers_agrees(ours, tmp_path / "new")
    assert (theirs.encode("Hello"), theirs.model_max_length) == ([50256, 15496], 64)
