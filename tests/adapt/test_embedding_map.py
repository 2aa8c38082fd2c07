"""`Tokenizer.embedding_map`."""

import pyarrow as pa
import pytest
from samples import SENTENCES, documents

from fastbpe_nb import TokenizerError, load, prune, train

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary is short")


def spelled(new, old):
    """Each new token with the old tokens that it maps to."""
    rows = new.embedding_map(old).to_pylist()
    return {token: list(map(old.id_to_token, rows[number])) for token, number in new.vocab.items()}


@pytest.fixture(scope="module")
def gpt2(pretrained):
    return load(pretrained("gpt2"))


def test_survivors_map_to_themselves_and_new_tokens_to_their_old_split(gpt2):
    longer = train(texts=SENTENCES[2:6], base=gpt2, merges=200, special_tokens=["<pad>"])
    new = prune(longer, texts=SENTENCES, vocab_size=2000)
    mapping = new.embedding_map(gpt2)
    assert (mapping.type, len(mapping)) == (pa.list_(pa.int32()), 2000)
    rows, partial = mapping.to_pylist(), 0
    for token, number in new.vocab.items():
        text = new.decode_bytes([number])
        assert gpt2.decode_bytes(rows[number]) == text
        if token in gpt2.vocab:
            assert rows[number] == [gpt2.vocab[token]]
        elif "\ufffd" in text.decode(errors="replace"):
            partial += 1
        else:
            assert rows[number] == gpt2.encode(text.decode())
    assert partial > 10


@pytest.mark.parametrize(
    "options",
    [{"model": "wordpiece"}, {"model": "unigram"}, {"preset": "end-of-word"}, {"preset": "sentencepiece"}],
    ids=str,
)
def test_within_a_family_the_old_tokens_join_up_to_the_new(options):
    large = train(texts=documents()[:10], vocab_size=700, **options)
    small = large.shrink(450)
    for token, parts in spelled(large, small).items():
        assert parts[0] + "".join(part.removeprefix("##") for part in parts[1:]) == token
        assert all(part.startswith("##") == (options.get("model") == "wordpiece") for part in parts[1:])
        assert len(parts) == 1 or token not in small.vocab


def test_across_families_tokens_match_by_their_text(gpt2, pretrained):
    bert = load(pretrained("bert-base-uncased"))
    own = train(texts=["the zorblatting The"], merges=30)
    own_in_bert = spelled(own, bert)
    assert own_in_bert["Ġzorblatting"] == bert.tokenize("zorblatting")
    assert own_in_bert["the"] == ["##the"]
    assert own_in_bert["ĠThe"] == ["the"]  # by way of BERT's normalizer
    assert own_in_bert["ÿ"] == ["[UNK]"]

    pieces = train(texts=["the zorblatting"], preset="sentencepiece", merges=30)
    pieces_in_gpt2 = spelled(pieces, gpt2)
    assert pieces_in_gpt2["▁zorblatting"] == gpt2.tokenize(" zorblatting")
    assert (pieces_in_gpt2["▁the"], pieces_in_gpt2["<0xD0>"]) == (["Ġthe"], ["Ð"])
    own_in_pieces = spelled(own, pieces)
    assert [own_in_pieces[token] for token in ("Ġzorblatting", "t", "Ð")] == [["▁zorblatting"], ["t"], ["<0xD0>"]]


def test_one_spelling_with_two_meanings_is_no_survivor():
    """`é` is a letter in one tokenizer, and the byte 0xE9 in the other."""
    letters, old = train(texts=["é"], preset="words", merges=0), train(texts=["a"], merges=0)
    assert spelled(letters, old)["é"] == ["Ã", "©"]


def test_a_gap_has_no_old_ids(tmp_path):
    small = train(texts=["a"], merges=0, special_tokens=[])
    small.save(tmp_path / "t.tiktoken")
    gapped = load(tmp_path / "t.tiktoken", preset="bytes", special_tokens={"<e>": 257})
    assert gapped.embedding_map(gapped).to_pylist()[255:] == [[255], [], [257]]


def test_the_old_tokenizer_must_be_one(gpt2):
    with pytest.raises(TokenizerError, match="must be a Tokenizer"):
        gpt2.embedding_map("gpt2")
