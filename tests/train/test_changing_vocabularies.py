"""`train(base=...)` and `shrink`."""

import pytest
import tokenizers
from samples import SENTENCES, documents

from fastbpe_nb import TokenizerError, load, train

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary is short")


@pytest.fixture(scope="module")
def gpt2(pretrained):
    return load(pretrained("gpt2"))


def assert_tokenizers_agrees(tokenizer, folder, texts=SENTENCES):
    tokenizer.save(folder / "t.json")
    peer, reloaded = tokenizers.Tokenizer.from_file(str(folder / "t.json")), load(folder / "t.json")
    assert peer.get_vocab() == tokenizer.vocab == reloaded.vocab
    for text in texts:
        assert tokenizer.encode(text, parse_special=True) == peer.encode(text).ids


def test_extending_keeps_old_ids_and_the_order_of_merges(gpt2, tmp_path):
    longer = train(texts=[" zorblat" * 100], base=gpt2, vocab_size=50257 + 5)
    assert longer.vocab.items() >= gpt2.vocab.items()
    assert longer.merges[:50000] == gpt2.merges
    assert min(n for token, n in longer.vocab.items() if token not in gpt2.vocab) == 50257
    assert len(longer.encode(" zorblat")) == 1 < len(gpt2.encode(" zorblat"))
    assert longer.history["tokens"][-1].as_py() == 100
    assert longer.eos_token == "<|endoftext|>"
    assert_tokenizers_agrees(longer, tmp_path, [*SENTENCES, "a zorblat<|endoftext|>"])


def test_extending_keeps_added_tokens_and_takes_new_special_ones(tmp_path):
    base = train(texts=["red fox"], merges=3).add_tokens(["zib"]).add_tokens(["<e>"], special=True)
    longer = train(texts=["blue box"], base=base, merges=3, special_tokens=["<pad>"], pad_token="<pad>")
    assert longer.vocab.items() >= base.vocab.items()
    assert (longer.vocab["<pad>"], longer.vocab_size) == (base.vocab_size, base.vocab_size + 4)
    assert (longer.pad_token, longer.eos_token) == ("<pad>", "<|endoftext|>")
    assert_tokenizers_agrees(longer, tmp_path, ["blue zib<e><pad> box"])


@pytest.mark.parametrize("preset", ["sentencepiece", "words", "bert-cased"])
def test_extending_adds_the_characters_of_a_new_script(preset, tmp_path):
    base = train(texts=["red fox"], preset=preset, merges=3)
    longer = train(texts=["жук жук red"], base=base, merges=10)
    assert len(longer.tokenize("жук")) == 1
    assert longer.vocab.items() >= base.vocab.items()
    assert_tokenizers_agrees(longer, tmp_path, ["жук red fox"])


def test_extending_a_sentencepiece_file(tmp_path):
    train(texts=documents()[:5], preset="sentencepiece", merges=100).save(tmp_path / "t.model")
    base = load(tmp_path / "t.model")
    longer = train(texts=[SENTENCES[2]] * 2, base=base, merges=30)
    assert longer.vocab.items() >= base.vocab.items()
    assert longer.history["tokens"][-1].as_py() == 2 * len(longer.encode(SENTENCES[2]))
    assert not any("▁" in token.lstrip("▁") for token in longer.vocab.keys() - base.vocab.keys())


def test_shrinking_keeps_bytes_specials_and_whole_merges(gpt2, tmp_path):
    small = gpt2.shrink(1000)
    assert small.vocab_size == len(small.vocab) == 1000
    assert small.merges == gpt2.merges[: 1000 - 257]
    assert (small.vocab["<|endoftext|>"], small.eos_token) == (999, "<|endoftext|>")
    assert all(small.decode(small.encode(text)) == text for text in SENTENCES)
    assert_tokenizers_agrees(small, tmp_path)


@pytest.mark.parametrize("name", ["roberta-base", "bert-base-uncased", "t5-small"])
def test_shrinking_renumbers_templates_and_added_tokens(pretrained, name, tmp_path):
    whole = load(pretrained(name))
    small = whole.shrink(3000)
    assert small.vocab_size == 3000
    assert len(small.tokenize(" people")) == 1
    assert sorted(small.vocab, key=small.vocab.get) == sorted(small.vocab, key=whole.vocab.get)
    assert small.decode(small.encode("Zorblat is here")) == whole.decode(whole.encode("Zorblat is here"))
    assert_tokenizers_agrees(small, tmp_path)


@pytest.mark.parametrize(
    "options", [{}, {"preset": "end-of-word"}, {"preset": "sentencepiece"}, {"model": "wordpiece"}], ids=str
)
def test_shrinking_equals_training_less(options):
    large, small = (train(texts=documents()[:10], vocab_size=size, **options) for size in (700, 500))
    assert (large.shrink(500).vocab, large.shrink(500).merges) == (small.vocab, small.merges)


def test_shrinking_unigram_keeps_the_likeliest_pieces():
    large = train(texts=documents()[:10], model="unigram", vocab_size=700)
    pieces = [piece for piece in large.vocab if len(piece) > 1]  # Training lists them likeliest first.
    kept = [piece for piece in large.shrink(500).vocab if len(piece) > 1]
    assert kept == pieces[:-200]
    assert large.max_match().shrink(500).vocab == large.shrink(500).vocab


def test_a_token_stays_only_with_a_merge_that_makes_it(tmp_path):
    model = tokenizers.models.BPE(
        {"a": 0, "b": 1, "c": 2, "abc": 3, "ab": 4, "bc": 5}, [("ab", "c"), ("a", "b"), ("b", "c")]
    )
    tokenizers.Tokenizer(model).save(str(tmp_path / "t.json"))
    tokenizer = load(tmp_path / "t.json")
    assert tokenizer.shrink(4).merges == [("a", "b")]
    assert tokenizer.shrink(5).tokenize("abc") == ["abc"]


def test_sizes_that_cannot_be_reached_name_one_that_can(gpt2):
    with pytest.raises(TokenizerError, match="257 or more"):
        gpt2.shrink(256)
    with pytest.raises(TokenizerError, match="50257 or fewer"):
        gpt2.shrink(60000)
    with pytest.raises(TokenizerError, match="50257 or more, or give a number of merges"):
        train(texts=["red fox"], base=gpt2, vocab_size=1000)
