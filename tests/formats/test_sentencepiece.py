import pytest
import tokenizers
from formats.format_helpers import ROWS, ids_of, oracle_at, oracle_ids, sentencepiece_file
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import texts
from sentencepiece import SentencePieceProcessor

from fastbpe_nb import TokenizerError, load
from fastbpe_nb._formats.sentencepiece.schema import Algorithm, Kind, model_class, parse

LLAMA = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
MARKS = {"user_defined_symbols": ("<x>", "▁▁", "ﬁ", "the", "\n"), "control_symbols": ("<c>", "x"), "pad_id": 3}
KINDS = {
    "unigram": {},
    "unigram with bytes and marks": {"byte_fallback": True, **MARKS},
    "unigram with a suffix": {"treat_whitespace_as_suffix": True, "normalization_rule_name": "nmt_nfkc_cf"},
    "bpe": {"model_type": "bpe", "split_by_whitespace": False},
    "bpe as llama": {"model_type": "bpe", "allow_whitespace_only_pieces": True, "split_digits": True, **LLAMA},
    "bpe as gemma": {"model_type": "bpe", "add_dummy_prefix": False, **LLAMA, **MARKS, "control_symbols": ("<c>",)},
    "bpe with marks": {"model_type": "bpe", **MARKS, "control_symbols": ("<c>", "☃")},
    "char": {"model_type": "char", "vocab_size": 90},
}
MARKED_ROWS = [*ROWS, "<x>a <x> <c><s></s><unk> ☃☃<x>☃ x ﬁthe  the\n<0x41>"]


def both(folder, data):
    (folder / "a.model").write_bytes(data)
    return load(folder / "a.model"), SentencePieceProcessor(model_proto=data)


@pytest.fixture(scope="module", params=KINDS)
def trained(request, tmp_path_factory):
    return both(tmp_path_factory.mktemp("model"), sentencepiece_file(**KINDS[request.param]))


def test_ids_text_and_roles_equal_sentencepieces(trained):
    ours, peer = trained
    expected = peer.encode(MARKED_ROWS)
    assert ids_of(ours, MARKED_ROWS) == expected
    assert ours.decode_batch(expected).to_pylist() == peer.decode(expected)
    roles = [ours.vocab.get(token, -1) for token in (ours.bos_token, ours.eos_token, ours.pad_token)]
    assert (ours.vocab_size, roles) == (peer.vocab_size(), [peer.bos_id(), peer.eos_id(), peer.pad_id()])


@given(rows=st.lists(texts, min_size=8, max_size=8))
@settings(max_examples=10)
def test_any_text_gives_sentencepieces_ids(trained, rows):
    ours, peer = trained
    assert ids_of(ours, rows) == peer.encode(rows)


def test_a_model_is_written_back(trained, tmp_path):
    ours, peer = trained
    ours.save(tmp_path / "b.model")
    again = SentencePieceProcessor(str(tmp_path / "b.model"))
    assert again.encode(MARKED_ROWS) == peer.encode(MARKED_ROWS)
    assert (again.bos_id(), again.eos_id(), again.pad_id()) == (peer.bos_id(), peer.eos_id(), peer.pad_id())


def test_tokenizers_gives_the_same_ids_or_refuses(trained, tmp_path, request):
    ours, peer = trained
    ours.save(tmp_path / "a.json")
    assert ids_of(load(tmp_path / "a.json"), MARKED_ROWS) == peer.encode(MARKED_ROWS)
    if "llama" in request.node.name:
        assert oracle_ids(oracle_at(tmp_path / "a.json")) == peer.encode(ROWS)
    else:
        with pytest.raises(Exception, match="version"):
            tokenizers.Tokenizer.from_file(str(tmp_path / "a.json"))


def test_t5s_model_gives_sentencepieces_ids(pretrained):
    path = pretrained("t5-small") / "spiece.model"
    assert ids_of(load(path)) == SentencePieceProcessor(str(path)).encode(ROWS)


def handmade(algorithm, pieces):
    stored = model_class()()
    stored.trainer.algorithm, stored.normalizer.add_dummy_prefix = algorithm, False
    for text, score, kind in [("<unk>", 0, Kind.UNKNOWN), *pieces]:
        stored.pieces.add(text=text.encode(), score=score, kind=kind)
    return stored


KIND_MIX = st.sampled_from([Kind.NORMAL] * 6 + [Kind.USER_DEFINED, Kind.CONTROL, Kind.UNUSED])
SCORES = st.sampled_from([0.0, -0.0, -1.0, -2.0, -2.1, -3.0, -30.0])


@pytest.mark.parametrize("algorithm", [Algorithm.BPE, Algorithm.UNIGRAM])
@given(
    pieces=st.dictionaries(st.text("abc", min_size=1, max_size=4), st.tuples(SCORES, KIND_MIX), max_size=14),
    rows=st.lists(st.text("aabbcd", max_size=16), min_size=12, max_size=12),
)
@settings(max_examples=50)
def test_pieces_of_any_kind_and_score_give_sentencepieces_ids(tmp_path, algorithm, pieces, rows):
    pieces = dict.fromkeys("abc", (-5.0, Kind.NORMAL)) | pieces | {"e": (-1.0, Kind.NORMAL)}
    data = handmade(algorithm, [(text, *rest) for text, rest in pieces.items()]).SerializeToString()
    try:
        ours, peer = both(tmp_path, data)
    except TokenizerError as error:
        assert algorithm == Algorithm.BPE and "not supported" in str(error)
        return
    assert ids_of(ours, [*rows, *pieces]) == peer.encode([*rows, *pieces])


def test_a_model_that_is_cut_off_anywhere_is_refused(tmp_path):
    data = handmade(Algorithm.BPE, [("a", 0, Kind.NORMAL), ("aa", -1, Kind.NORMAL)]).SerializeToString()
    for size in range(len(data)):
        (tmp_path / "a.model").write_bytes(data[:size])
        with pytest.raises(TokenizerError, match=r"a\.model: .*[Dd]ownload"):
            load(tmp_path / "a.model")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: model.pieces.add(text=b"<s>"), "listed twice"),
        (lambda model: model.pieces.add(text=b"\xff"), "not UTF-8"),
        (lambda model: model.pieces.add(text=b"<0x00>", kind=Kind.BYTE), "256 byte pieces"),
        (lambda model: model.pieces.add(text=b"<u>", kind=Kind.UNKNOWN), "one unknown piece"),
        (lambda model: model.pieces.add(text=b"zzz", score=float("inf")), "out of range"),
        (lambda model: setattr(model.trainer, "algorithm", Algorithm.WORD), "unigram, bpe and char"),
        (lambda model: setattr(model.denormalizer, "charsmap", b"x"), "denormalizer"),
        (lambda model: setattr(model.normalizer, "charsmap", model.normalizer.charsmap[:5000]), "map is broken"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage, message):
    stored = parse(sentencepiece_file())
    damage(stored)
    (tmp_path / "a.model").write_bytes(stored.SerializeToString())
    with pytest.raises(TokenizerError, match=message):
        load(tmp_path / "a.model")


def test_t5s_tokenizer_json_is_no_sentencepiece_model(pretrained, tmp_path):
    with pytest.raises(TokenizerError, match="does not normalize as"):
        load(pretrained("t5-small")).save(tmp_path / "a.model")
