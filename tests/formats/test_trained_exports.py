"""What we train, in each format that holds it and in that format's own library."""

import unicodedata
from functools import cache
from itertools import pairwise

import pytest
from formats.format_helpers import ROWS, ids_of, oracle_at, oracle_ids, training_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import texts
from sentencepiece import SentencePieceProcessor

from fastbpe_nb import Preset, TokenizerError, load, train
from fastbpe_nb._presets import BASES

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary is short")

PLAIN = Preset("sentencepiece", normalize=False)
DIGITS = Preset("sentencepiece", normalize=False, lowercase=True, single_digits=True)
SUFFIXES = {"json": "a.json", "merges": "merges.txt", "tiktoken": "a.tiktoken", "bert": "vocab.txt"}
SUFFIXES |= {"sentencepiece": "a.model", "subword-nmt": "a.codes"}


@cache
def trained(model, preset, **options):
    return train(texts=training_lines(), vocab_size=900, model=model, preset=preset, threads=1, **options)


def exported(folder, tokenizer):
    tokenizer.save(folder / "a.model")
    return SentencePieceProcessor(str(folder / "a.model"))


@pytest.mark.parametrize(
    ("model", "preset", "formats"),
    [
        *(("bpe", preset, "merges tiktoken") for preset in BASES[:5]),
        ("bpe", Preset("qwen", lowercase=True, pattern=r"\S+|\s"), "merges"),
        ("bpe", "words", "merges"),
        ("bpe", "end-of-word", "merges subword-nmt"),
        ("bpe", "whole", ""),
        ("bpe", "bert", "merges"),
        ("bpe", "sentencepiece", "merges sentencepiece"),
        ("unigram", "sentencepiece", "sentencepiece"),
        ("unigram", "bytes", ""),
        ("wordpiece", "bert", "bert"),
        ("wordpiece", "words", ""),
        ("wordpiece", "bytes", ""),
    ],
)
@pytest.mark.filterwarnings("ignore:The format does not mark")
def test_each_format_keeps_the_ids_or_refuses(tmp_path, model, preset, formats):
    ours = trained(model, preset)
    for format, name in SUFFIXES.items():
        if format in ("json", *formats.split()):
            ours.save(tmp_path / name)
            back = load(tmp_path / name, preset=None if format in ("json", "sentencepiece") else preset)
            assert ids_of(back) == ids_of(ours), format
        else:
            with pytest.raises(TokenizerError, match=f"is not written as {format}"):
                ours.save(tmp_path / name)
    if preset == "end-of-word":
        with pytest.raises(Exception, match="version"):
            oracle_at(tmp_path / "a.json")
    else:
        rows = [row for row in ROWS if "<0x41>" not in row]
        assert oracle_ids(oracle_at(tmp_path / "a.json"), rows) == ids_of(ours, rows, parse_special=True)


@pytest.mark.parametrize("model", ["bpe", "unigram"])
@pytest.mark.parametrize(("preset", "fallback"), [("sentencepiece", True), (PLAIN, False), (DIGITS, True)])
def test_sentencepiece_gives_our_ids(tmp_path, model, preset, fallback):
    ours = trained(model, preset, byte_fallback=fallback)
    peer, rows = exported(tmp_path, ours), [*ROWS, "<s> <unk></s>", "lowest 1000 0000 ..... " * 3000]
    assert peer.encode(rows) == ids_of(ours, rows)
    assert (peer.bos_id(), peer.eos_id()) == (ours.vocab["<s>"], ours.vocab["</s>"])


@pytest.fixture(scope="module")
def nfkc(tmp_path_factory):
    ours = trained("unigram", "sentencepiece", byte_fallback=True)
    return ours, exported(tmp_path_factory.mktemp("nfkc"), ours)


@pytest.mark.parametrize("preset", ["sentencepiece", Preset("sentencepiece", normalize="NFD", lowercase=True)])
def test_the_character_map_holds_each_character_and_its_decompositions(tmp_path, preset):
    ours = trained("unigram", preset, byte_fallback=True)
    peer = exported(tmp_path, ours)
    changed = [c for c in map(chr, range(0x30000)) if not unicodedata.is_normalized("NFKD", c)]
    rows = [" ".join(unicodedata.normalize(form, c) for c in changed) for form in ("NFD", "NFKD")]
    rows += [" ".join(changed), "ｶﾞ ㄱㅏ é\u0323 e\u0302\u0323 ê\u0323 \u0628\u0651\u064e \u05d1\u05bc\u05b8 가\u11a8"]
    assert peer.encode(rows) == ids_of(ours, rows)


def stacks_marks(text):
    classes = map(unicodedata.combining, unicodedata.normalize("NFKD", text))
    return any(map(all, pairwise(classes)))


@given(rows=st.lists(texts, min_size=8, max_size=8))
@settings(max_examples=20)
def test_text_without_stacked_marks_gives_our_ids_in_sentencepiece(nfkc, rows):
    ours, peer = nfkc
    rows = [row for row in rows if not stacks_marks(row)]
    assert peer.encode(rows) == ids_of(ours, rows)


@pytest.mark.parametrize("model", ["bpe", "unigram"])
@pytest.mark.parametrize("name", ["a.json", "folder", "a.model"])
def test_byte_pieces_stay_plain_tokens_on_reload(tmp_path, model, name):
    train(texts=["red fox"], vocab_size=270, model=model, preset="sentencepiece").save(tmp_path / name)
    back = load(tmp_path / name)
    assert sum(token.startswith("<0x") for token in back.vocab) == 256
    assert back.tokenize("ж") == ["▁", "<0xD0>", "<0xB6>"]
    assert back.decode(back.encode("ж <0x41>"), skip_special_tokens=True) == "ж <0x41>"


def test_a_piece_with_a_zero_byte_is_refused(tmp_path):
    with pytest.raises(TokenizerError, match="without a zero byte"):
        train(texts=["a\0a"], merges=1, preset=PLAIN, byte_fallback=False).save(tmp_path / "a.model")


def test_an_added_token_is_no_user_defined_piece(tmp_path):
    ours = trained("bpe", PLAIN, byte_fallback=False)
    with pytest.raises(TokenizerError, match=r"added tokens \['zib'\]"):
        ours.add_tokens("zib").save(tmp_path / "a.model")
    assert exported(tmp_path, ours.add_tokens("<sep>", special=True)).is_control(ours.vocab_size)
