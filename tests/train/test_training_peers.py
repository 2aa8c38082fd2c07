"""What we train equals what tokenizers trains, and means the same to tokenizers and sentencepiece."""

import io
import json
import random

import pytest
import sentencepiece
import tokenizers
from samples import SENTENCES, documents
from tokenizers import models, pre_tokenizers, trainers

from fastbpe_nb import Preset, train

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary is short")


def peer_model(texts, splitter, **options):
    peer = tokenizers.Tokenizer(models.BPE())
    peer.pre_tokenizer = splitter
    peer.train_from_iterator(texts, trainers.BpeTrainer(show_progress=False, **options))
    model = json.loads(peer.to_str())["model"]
    return model["vocab"], list(map(tuple, model["merges"]))


@pytest.mark.parametrize(("min_frequency", "longest"), [(1, None), (3, None), (1, 4)])
def test_with_overlaps_byte_level_bpe_equals_tokenizers(min_frequency, longest):
    options = {"vocab_size": 3000, "min_frequency": min_frequency, "special_tokens": ["<|endoftext|>"]}
    ours = train(texts=documents(), preset="gpt2", overlap=True, max_token_length=longest, **options)
    assert (ours.vocab, ours.merges) == peer_model(
        documents(),
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=longest and longest + 1,  # Its limit is exclusive.
        **options,
    )


def test_with_overlaps_bpe_equals_tokenizers_on_runs_and_ties():
    rng = random.Random(0)
    for _ in range(40):
        texts = ["".join(rng.choices("aaabж ", k=60)) + "a" for _ in range(3)]
        ours = train(texts=texts, preset="words", vocab_size=30, overlap=True)
        expected = peer_model(texts, pre_tokenizers.WhitespaceSplit(), vocab_size=30, special_tokens=["<unk>"])
        assert (ours.vocab, ours.merges) == expected


def test_wordpiece_learns_the_tokens_of_tokenizers():
    """Its ids for ## characters follow a hash table's order and decide its ties, so the counts here have none."""
    rng = random.Random(0)
    counts = {"".join(rng.choices("abcd", k=rng.randint(2, 9))): rng.randint(1, 400) for _ in range(150)}
    peer = tokenizers.Tokenizer(models.WordPiece())
    trainer = trainers.WordPieceTrainer(vocab_size=30, special_tokens=["<unk>"], show_progress=False)
    peer.train_from_iterator((word for word, count in counts.items() for _ in range(count)), trainer)
    assert (
        train(counts, model="wordpiece", preset="words", vocab_size=30, overlap=True).vocab.keys()
        == peer.get_vocab().keys()
    )


MODELS = [
    *({"preset": preset} for preset in ("bytes", "gpt2", "cl100k", "o200k", "qwen", "words", "whole", "bert")),
    {"preset": "sentencepiece"},
    {"preset": "sentencepiece", "byte_fallback": False, "character_coverage": 0.999},
    {"preset": "words", "byte_fallback": True, "character_coverage": 0.999},
    {"preset": Preset("sentencepiece", single_digits=True, lowercase=True)},
    {"preset": "bytes", "search": "beam", "beam_width": 2},
    *({"model": "wordpiece", "preset": preset} for preset in ("bert", "bert-cased", "bytes", "words", "sentencepiece")),
    *({"model": "wordpiece", "criterion": criterion} for criterion in ("likelihood", "pmi")),
    *({"model": "unigram", "preset": preset} for preset in ("sentencepiece", "bytes", "words", "whole")),
    {"model": "unigram", "byte_fallback": False, "character_coverage": 0.999},
]


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_tokenizers_gives_the_same_ids_and_text(options, tmp_path):
    ours = train(texts=[*documents()[:15], *SENTENCES[:5]], vocab_size=900, **options)
    assert ours.vocab_size == len(ours.vocab) == 900
    ours.save(tmp_path / "t.json")
    peer = tokenizers.Tokenizer.from_file(str(tmp_path / "t.json"))
    for text in (*documents()[14:18], *SENTENCES):
        ids = ours.encode(text, parse_special=True)
        assert ids == peer.encode(text).ids
        assert ours.decode(ids) == peer.decode(ids, skip_special_tokens=False)


def test_tokenizers_refuses_an_end_of_word_model(tmp_path):
    train({"low": 1}, preset="end-of-word", merges=2).save(tmp_path / "t.json")
    with pytest.raises(Exception, match="line"):
        tokenizers.Tokenizer.from_file(str(tmp_path / "t.json"))


@pytest.mark.parametrize("byte_fallback", [True, False])
@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_sentencepiece_gives_the_same_ids(model, byte_fallback, tmp_path):
    texts = [*documents()[:15], *SENTENCES[:5], "a\0" * byte_fallback]
    ours = train(texts=texts, model=model, preset="sentencepiece", vocab_size=900, byte_fallback=byte_fallback)
    ours.save(tmp_path / "t.model")
    peer = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "t.model"))
    for text in (*documents()[10:30], *SENTENCES[:7], *SENTENCES[8:]):
        assert ours.encode(text) == peer.encode(text)


def test_sentencepiece_style_bpe_is_as_short_as_sentencepiece_on_held_out_text():
    lines = [" ".join(line.split()) for document in documents() for line in document.splitlines() if line.strip()]
    seen, held_out, file = lines[::2], lines[1::2], io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(seen),
        model_writer=file,
        model_type="bpe",
        vocab_size=1500,
        byte_fallback=True,
        character_coverage=1.0,
        minloglevel=2,
    )
    theirs = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue()).encode(held_out)
    ours = train(texts=seen, preset="sentencepiece", vocab_size=1500).encode_batch(held_out)
    assert len(ours.flatten()) <= 1.01 * sum(map(len, theirs))
