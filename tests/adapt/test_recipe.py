"""Reserved slots, where special tokens go, the template, and renaming."""

import pytest
import sentencepiece
from samples import SENTENCES, documents

from fastbpe_nb import TokenizerError, TokenizerWarning, load, train

MODELS = ["bpe", "wordpiece", "unigram"]
FIM = ["<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"]


@pytest.mark.parametrize("model", MODELS)
def test_special_tokens_at_the_end_change_nothing_but_ids(model):
    options = {
        "texts": documents()[:10],
        "model": model,
        "vocab_size": 700,
        "reserved_tokens": 20,
        "fill_in_the_middle": True,
    }
    first, last = train(**options), train(**options, special_tokens_at="end")
    special = sorted(first.special_tokens, key=first.vocab.get)
    assert special[-23:] == [*FIM, *(f"<|reserved_{number}|>" for number in range(20))]
    assert first.vocab_size == last.vocab_size == 700
    assert [last.vocab[token] for token in special] == list(range(700 - len(special), 700))
    for text in SENTENCES:
        assert last.encode(text) == [(number - len(special)) % 700 for number in first.encode(text)]
        assert last.decode(last.encode(text)) == first.decode(first.encode(text))


def test_sentencepiece_reads_special_tokens_at_the_end(tmp_path):
    ours = train(texts=documents()[:10], model="unigram", vocab_size=500, special_tokens_at="end", reserved_tokens=2)
    ours.save(tmp_path / "t.model")
    peer = sentencepiece.SentencePieceProcessor(str(tmp_path / "t.model"))
    assert (peer.unk_id(), peer.eos_id(), peer.encode(SENTENCES[0])) == (495, 497, ours.encode(SENTENCES[0]))


def test_reserved_slots_count_towards_the_size():
    with pytest.raises(TokenizerError, match="513 or more"):
        train("missing.parquet", preset="bytes", vocab_size=300, reserved_tokens=256)


def test_a_base_keeps_its_ids_and_gets_new_slots():
    base = train(texts=["red fox"], merges=2, reserved_tokens=2)
    longer = train(texts=["blue"], base=base, merges=3, reserved_tokens=2, special_tokens_at="end")
    assert longer.vocab.items() >= base.vocab.items()
    assert sorted(longer.vocab, key=longer.vocab.get)[-3:] == ["blue", "<|reserved_2|>", "<|reserved_3|>"]


def test_the_template_adds_bos_and_eos_once_to_each_text():
    options = {"add_bos_token": True, "add_eos_token": True}
    ours = train(texts=["ab"], merges=1, bos_token="<s>", special_tokens_at="end", **options)
    again = train(texts=["ab"], base=ours, merges=0, **options)
    bos, eos, ab = ours.bos_token_id, ours.eos_token_id, ours.vocab["ab"]
    assert ours.encode("ab") == again.encode("ab") == [bos, ab, eos]
    assert ours.encode("ab", pair="ab") == again.encode("ab", pair="ab") == [bos, ab, eos] * 2
    assert ours.encode("ab", add_special_tokens=False) == [ab]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"add_bos_token": True}, "needs a token with that role"),
        ({"add_eos_token": "false"}, "add_eos_token"),
        ({"reserved_tokens": -1}, "reserved_tokens must be a whole number"),
        ({"reserved_tokens": 10**9}, "reserved_tokens must be under"),
        ({"special_tokens_at": "last"}, "start, end"),
        ({"model_max_length": 0}, "model_max_length"),
    ],
)
def test_a_wrong_recipe_is_refused_before_the_corpus_is_read(options, message):
    with pytest.raises(TokenizerError, match=message):
        train("missing.parquet", preset="bytes", merges=1, **options)


@pytest.mark.parametrize("model", MODELS)
def test_renaming_moves_no_id_and_keeps_roles(model, tmp_path):
    options = {"special_tokens": ["<unk>", "<e>"], "eos_token": "<e>", "add_eos_token": True, "reserved_tokens": 2}
    old = train(texts=documents()[:10], model=model, vocab_size=600, **options)
    names = {"<|reserved_1|>": "<|tool|>", "<e>": "<|end|>", "<unk>": "<?>"}
    old.rename_tokens(names).save(tmp_path / "renamed")
    new = load(tmp_path / "renamed")
    assert new.vocab == {names.get(token, token): number for token, number in old.vocab.items()}
    assert new.eos_token == "<|end|>"
    assert [new.encode(text) for text in SENTENCES] == [old.encode(text) for text in SENTENCES]
    assert new.encode("<|tool|>", parse_special=True) == old.encode("<|reserved_1|>", parse_special=True)
    assert old.vocab["<|reserved_1|>"] not in new.encode("<|reserved_1|><|tool|>")


def test_an_unused_slot_of_bert_becomes_a_special_token(pretrained):
    bert = load(pretrained("bert-base-uncased")).rename_tokens({"[unused0]": "[E1]"})
    assert (bert.vocab_size, bert.encode("[E1]", parse_special=True)) == (30522, [101, 1, 102])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"<|reserved_9|>": "<x>"}, "no token"),
        ({"ab": "<x>"}, "a token of the model itself"),
        ({"<|reserved_0|>": "ab"}, "already has"),
        ({"<|reserved_0|>": "<x>", "<|reserved_1|>": "<x>"}, "already has"),
        ({"<|reserved_0|>": ""}, "at least one"),
        (["<|reserved_0|>"], "old names with new ones"),
    ],
)
def test_a_renaming_that_would_harm_is_refused(names, message):
    with pytest.raises(TokenizerError, match=message):
        train(texts=["ab"], merges=1, reserved_tokens=2).rename_tokens(names)


def test_renaming_a_token_of_the_chat_template_warns():
    with pytest.warns(TokenizerWarning, match="chat template still spells"):
        train(texts=["ab"], merges=1, chat_template="chatml").rename_tokens({"<|im_end|>": "<|end|>"})
