"""`prune`, against a twin that follows the method a step at a time."""

import json
from collections import Counter
from itertools import pairwise, product

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import SENTENCES, documents

from fastbpe_nb import Tokenizer, TokenizerError, count_words, load, prune, train
from fastbpe_nb._spec import AddedToken, Bpe, TokenizerSpec, Unigram, WhitespaceSplit

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary is short")


def naive_merges(units, merges):
    """Return the last two parts that a word's units are merged from, and what they end as."""
    parts, before = list(units), None
    while found := [(merges.index(pair), at) for at, pair in enumerate(pairwise(parts)) if pair in merges]:
        at, before = min(found)[1], tuple(parts)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return before, parts


def naive_prune(vocab, merges, uses, vocab_size):
    halves = {}
    for left, right in reversed(merges):
        before, after = naive_merges(left + right, merges)
        halves[left + right] = before if len(after) == 1 else (left, right)
    kept, uses = set(vocab), Counter(uses)
    while len(kept) > vocab_size:
        built_on = {half for token in kept for half in halves.get(token, ())}
        leaves = [token for token in kept - built_on if len(token) > 1 and token != "<|endoftext|>"]
        leaf = min(leaves, key=lambda token: (uses[token], -vocab[token]))
        kept.remove(leaf)
        for half in halves[leaf]:
            uses[half] += uses[leaf]
    return sorted(kept, key=vocab.get)


def uses_in(tokenizer, texts):
    return Counter(token for text in texts for token in tokenizer.tokenize(text))


@st.composite
def tangled_bpe(draw):
    """Ids in any order, and several merges for one token, as in a converted rank file."""
    tokens = ["a", "b"]
    for _ in range(draw(st.integers(1, 10))):
        tokens.append(draw(st.sampled_from(tokens)) + draw(st.sampled_from(tokens[:6])))
    tokens = list(dict.fromkeys(tokens))
    merges = draw(st.permutations([pair for pair in product(tokens, tokens) if "".join(pair) in tokens]))
    vocab = {token: number for number, token in enumerate(draw(st.permutations(tokens)))}
    return Tokenizer(TokenizerSpec(Bpe(vocab, tuple(merges)), pre_tokenizers=(WhitespaceSplit(),)))


@pytest.mark.kernel
@settings(max_examples=150)
@given(whole=tangled_bpe(), words=st.lists(st.text("ab", min_size=1, max_size=9), min_size=1), data=st.data())
def test_pruning_equals_its_twin_and_leaves_no_token_unreachable(whole, words, data):
    vocab_size = data.draw(st.integers(2, whole.vocab_size))
    pruned = prune(whole, texts=words, vocab_size=vocab_size, threads=1)
    assert list(pruned.vocab) == naive_prune(whole.vocab, whole.merges, uses_in(whole, words), vocab_size)
    for token in pruned.vocab:
        if naive_merges(token, whole.merges)[1] == [token]:
            assert naive_merges(token, pruned.merges)[1] == [token]


def test_pruning_a_trained_bpe_equals_the_twin():
    whole = train(texts=documents(), vocab_size=600)
    texts = documents()[-15:]
    expected = naive_prune(whole.vocab, whole.merges, uses_in(whole, texts), 400)
    assert list(prune(whole, texts=texts, vocab_size=400).vocab) == expected


@pytest.mark.parametrize("model", ["wordpiece", "unigram"])
def test_without_merges_the_most_used_tokens_stay(model):
    whole = train(texts=documents(), model=model, vocab_size=1200)
    texts = documents()[-15:]
    uses, kept = uses_in(whole, texts), prune(whole, texts=texts, vocab_size=900).vocab
    optional = [token for token in whole.vocab if len(token.removeprefix("##")) > 1 and not token.startswith("<0x")]
    optional = [token for token in optional if token not in whole.special_tokens]
    assert whole.vocab.keys() - optional <= kept.keys()
    ranked = sorted(optional, key=lambda token: (token in kept, uses[token]))
    assert [uses[token] for token in ranked] == sorted(uses[token] for token in optional)
    assert len(kept) == 900


def test_among_unused_pieces_those_in_the_corpus_s_letters_stay():
    pieces, scores = ("a", "b", "ж", "у", "ab", "ba", "жу", "уж"), (-3, -3, -3, -3, -2, -2, -5, -4)
    whole = Tokenizer(TokenizerSpec(Unigram(pieces, tuple(map(float, scores))), pre_tokenizers=(WhitespaceSplit(),)))
    assert list(prune(whole, texts=["ж у " * 50], vocab_size=5).vocab)[4:] == ["уж"]
    assert list(prune(whole, texts=["a b " * 50], vocab_size=5).vocab)[4:] == ["ab"]


@pytest.mark.parametrize("name", ["roberta-base", "SmolLM2-135M-Instruct", "bert-base-uncased", "t5-small"])
@pytest.mark.filterwarnings("ignore:The vocabulary cannot spell")
def test_a_pruned_model_splits_its_corpus_as_before_and_spells_what_it_could(pretrained, name, tmp_path):
    whole, texts = load(pretrained(name)), documents()[:20]
    pruned = prune(whole, texts=texts, vocab_size=4000)
    assert pruned.vocab_size == len(pruned.vocab) == 4000
    assert sorted(pruned.vocab, key=pruned.vocab.get) == sorted(pruned.vocab, key=whole.vocab.get)
    assert [pruned.tokenize(text) for text in texts] == [whole.tokenize(text) for text in texts]
    pruned.save(tmp_path / "t.json")
    peer = tokenizers.Tokenizer.from_file(str(tmp_path / "t.json"))
    for text in SENTENCES:
        assert pruned.encode(text, parse_special=True) == peer.encode(text).ids
        assert pruned.decode(pruned.encode(text)) == whole.decode(whole.encode(text))


def test_every_kind_of_source_gives_the_same_tokens(tmp_path):
    whole, texts = train(texts=documents(), vocab_size=600), list(documents()[:10])
    pq.write_table(pa.table({"body": texts}), tmp_path / "corpus.parquet")
    expected = prune(whole, texts=texts, vocab_size=400).vocab
    assert prune(whole, tmp_path / "corpus.parquet", column="body", vocab_size=400, threads=1).vocab == expected
    assert prune(whole, count_words(texts=texts), vocab_size=400).vocab == expected
    with pytest.raises(TokenizerError, match="counted with the preset 'words'"):
        prune(whole, count_words(texts=texts, preset="words"), vocab_size=400)


def test_weights_decide_whose_tokens_stay():
    whole = train(texts=["red", "fox"], merges=4)
    corpus = pa.table({"text": ["red", "red", "fox"], "kind": ["colour", "colour", "animal"]})
    assert "red" in prune(whole, corpus, vocab_size=259).vocab
    assert "fox" in prune(whole, corpus, vocab_size=259, by="kind", weights={"animal": 3}).vocab


def test_a_model_that_encodes_whole_lines_keeps_the_indentation_that_it_uses(tmp_path):
    vocab = {token: number for number, token in enumerate(["▁", "a", "b", "▁▁", "▁▁▁▁", "ab", "ba"])}
    peer = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [("▁", "▁"), ("▁▁", "▁▁"), ("a", "b"), ("b", "a")]))
    peer.normalizer = tokenizers.normalizers.Replace(" ", "▁")
    peer.save(str(tmp_path / "t.json"))
    pruned = prune(load(tmp_path / "t.json"), texts=["a    b    ba"], vocab_size=5)
    assert list(pruned.vocab) == ["▁", "a", "b", "▁▁", "▁▁▁▁"]


def test_an_added_token_keeps_what_it_is_built_from_and_gaps_close(tmp_path):
    train(texts=["red", "fox"], merges=4).add_tokens("red").save(tmp_path / "t.json")
    document = json.loads((tmp_path / "t.json").read_text(encoding="utf-8"))
    document["model"]["vocab"]["fox"] = 300
    (tmp_path / "t.json").write_text(json.dumps(document), encoding="utf-8")
    whole = load(tmp_path / "t.json")
    with pytest.raises(TokenizerError, match="259 or more"):
        prune(whole, texts=["fox"], vocab_size=258)
    assert prune(whole, texts=["fox"], vocab_size=259).tokenize("red fox") == ["red", "Ġ", "f", "o", "x"]
    assert prune(whole, texts=["fox"], vocab_size=261).encode("fox") == [260]


def test_special_tokens_that_share_an_id_count_once():
    added = (AddedToken(3, "<a>"), AddedToken(3, "<b>"))
    whole = Tokenizer(TokenizerSpec(Bpe({"a": 0, "aa": 1, "aaaa": 2}, (("a", "a"), ("aa", "aa"))), added_tokens=added))
    for smaller in (prune(whole, texts=["aa"], vocab_size=3), whole.shrink(3)):
        assert smaller.vocab == {"a": 0, "aa": 1, "<a>": 2, "<b>": 2}


def test_a_wrong_call_is_refused_before_the_corpus_is_read():
    whole = train(texts=["red fox"], merges=3)
    with pytest.raises(TokenizerError, match="257 or more"):
        prune(whole, "missing.parquet", vocab_size=100)
    with pytest.raises(TokenizerError, match="260 or fewer"):
        prune(whole, "missing.parquet", vocab_size=1000)
    with pytest.raises(TokenizerError, match="takes a Tokenizer first"):
        prune("missing.parquet", vocab_size=258)
    with pytest.raises(TokenizerError, match="empty"):
        prune(whole, texts=[""], vocab_size=258)
