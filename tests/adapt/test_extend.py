"""`train(base=...)` for WordPiece and Unigram, and `scripts=`."""

import pytest
import regex
import sentencepiece
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from samples import SENTENCES, documents

from fastbpe_nb import TokenizerError, load, train
from fastbpe_nb._train.scripts import in_scripts

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary is short")

RUSSIAN = SENTENCES[2]


@pytest.mark.parametrize("name", ["bert-base-uncased", "t5-small"])
def test_old_ids_stay_and_the_new_text_gets_shorter(pretrained, name, tmp_path):
    base = load(pretrained(name)).add_tokens(["<x>"], special=True)
    longer = train(texts=[RUSSIAN, "zorblat"], base=base, vocab_size=base.vocab_size + 200, special_tokens=["<y>"])
    assert longer.vocab.items() >= base.vocab.items()
    assert (longer.merges, longer.vocab["<y>"]) == ([], base.vocab_size)
    assert [len(longer.tokenize(word)) for word in ("zorblat", "вернулись", "Вечером")] == [1, 1, 1]
    longer.save(tmp_path / "t.json")
    peer = tokenizers.Tokenizer.from_file(str(tmp_path / "t.json"))
    assert peer.get_vocab() == longer.vocab
    for text in [*SENTENCES, "a <x> zorblats<y>"]:
        assert longer.encode(text, parse_special=True) == peer.encode(text).ids


def test_an_extended_unigram_file_gives_sentencepiece_our_ids(pretrained, tmp_path):
    base = load(pretrained("t5-small") / "spiece.model")
    longer = train(texts=[RUSSIAN, *documents()[:20]], base=base, merges=300)
    longer.save(tmp_path / "t.model")
    peer = sentencepiece.SentencePieceProcessor(str(tmp_path / "t.model"))
    texts = [*SENTENCES, *documents()[:40]]
    assert [longer.encode(text) for text in texts] == peer.encode(texts)
    known = [word for word in set(" ".join(documents()[:40]).split()) if "<unk>" not in base.tokenize(word)]
    saved = [len(base.encode(word)) - len(longer.encode(word)) for word in known]
    assert min(saved) == 0 < max(saved)
    assert not any("▁" in piece[1:] for piece in longer.vocab.keys() - base.vocab.keys())


def test_a_role_brings_its_token_along():
    longer = train(texts=["blue"], base=train(texts=["red"], merges=2), merges=1, pad_token="<pad>")
    assert (longer.pad_token_id, longer.vocab_size) == (259, 261)


@pytest.mark.parametrize(
    "options",
    [{}, {"preset": "sentencepiece"}, {"model": "wordpiece"}, {"model": "unigram"}],
    ids=str,
)
@pytest.mark.parametrize(("script", "word"), [("Cyrillic", "вернулись"), ("Devanagari", "रखी")])
def test_text_in_other_scripts_keeps_its_ids(options, script, word):
    base = train(texts=documents()[:10], vocab_size=500, **options)
    longer = train(texts=documents()[-40:], base=base, merges=400, scripts=[script])
    assert len(longer.tokenize(f" {word}")) <= 2 < len(word)
    # Bengali ends its sentences with a mark from Devanagari's block.
    others = [regex.sub(rf"\p{{Script={script}}}", "", text) for text in (*documents()[-40:], "বই। ԱԲ")]
    assert longer.encode_batch(others) == base.encode_batch(others)


@given(st.text("aд я1,▁\u0301क।中🦊𐌰\u0378", max_size=4))
def test_a_token_belongs_if_it_has_a_letter_of_the_scripts_and_none_of_others(token):
    scripts = [regex.match(r"(?P<own>\p{Cyrillic}|\p{Gothic})|(?P<none>\p{Common}|\p{Inherited})|", c) for c in token]
    kinds = {found.lastgroup for found in scripts}
    assert in_scripts(("Cyrillic", "Gothic"), token.encode()) == (kinds - {"none"} == {"own"})


@pytest.mark.parametrize(
    ("token", "belongs"),
    [(b" \xe0\xa4", True), (b" \xe0", False), (b"\xe0\xa5", False), (b"\xa4\x95", False), (b"\xbe\xe0\xa4", True)],
)
def test_the_start_of_a_character_counts_only_if_it_settles_the_script(token, belongs):
    assert in_scripts(("Devanagari",), token) == belongs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scripts": ["Russian"]}, "not a Unicode script"),
        ({"scripts": ["Latin}|."]}, "not a Unicode script"),
        ({"scripts": []}, "empty"),
        ({"scripts": "Latin", "base": None}, "only goes with base"),
        ({"model": "unigram", "merges": None, "vocab_size": 500}, "extends WordPiece"),
        ({"search": "beam"}, "keeps no merges"),
        ({"superwords": 0.2}, "no merges to go on from"),
    ],
)
def test_wrong_options_are_refused_before_the_corpus_is_read(options, message):
    base = train(texts=["red fox"], model="wordpiece", merges=1)
    with pytest.raises(TokenizerError, match=message):
        train("missing.parquet", **{"base": base, "merges": 1, **options})
