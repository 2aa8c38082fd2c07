import json
import math

import pytest
import tokenizers
from formats.format_helpers import ROWS, bpe_document, ids_of, load_document, oracle_at, oracle_ids
from hypothesis import given
from hypothesis import strategies as st

from fastbpe_nb import TokenizerError, load
from fastbpe_nb._formats.tokenizer_json.scores import format_score, parse_score

FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}


@pytest.mark.parametrize("name", ["roberta-base", "bert-base-uncased", "t5-small"])
def test_a_saved_file_is_the_same_in_tokenizers(pretrained, tmp_path, name):
    load(pretrained(name)).save(tmp_path / "a.json")
    original, again = oracle_at(pretrained(name) / "tokenizer.json"), oracle_at(tmp_path / "a.json")
    for row in [*ROWS[20:], "a <mask> [MASK] </s>"]:
        old, new = original.encode(row, " b"), again.encode(row, " b")
        assert (new.ids, new.type_ids, new.offsets) == (old.ids, old.type_ids, old.offsets)
        assert again.decode(new.ids) == original.decode(old.ids)
    load(tmp_path / "a.json").save(tmp_path / "b.json")
    assert (tmp_path / "b.json").read_bytes() == (tmp_path / "a.json").read_bytes()


def score_in_tokenizers(text):
    model = '{"model": {"type": "Unigram", "unk_id": 0, "vocab": [["a", SCORE]]}}'.replace("SCORE", text)
    return json.loads(tokenizers.Tokenizer.from_str(model).to_str())["model"]["vocab"][0][1]


@given(score=st.floats(-1e6, 1e6) | st.floats(-30, -1), digits=st.integers(1, 25))
def test_scores_are_rounded_as_tokenizers_rounds_them(score, digits):
    for text in (repr(score), f"{score:.{digits}f}", f"{score:.{digits}e}"):
        if abs(score) > 1e-200:
            assert parse_score(text) == score_in_tokenizers(text)
            assert math.isclose(parse_score(format_score(score)), score, rel_tol=1e-15)


def test_tokens_of_any_spelling_are_written(tmp_path):
    alphabet = ['"', "\\", "\n", "\0", "\u2028", ", ", '", "', "], [", "🦊", ""]
    merges = [('"', "\\"), ("], [", '", "')]
    ours = load_document(tmp_path, bpe_document(merges, alphabet))
    ours.save(tmp_path / "a.json")
    model = json.loads((tmp_path / "a.json").read_bytes())["model"]
    assert (model["vocab"], model["merges"]) == (dict(ours.vocab), [list(merge) for merge in merges])


def test_a_repeated_merge_ranks_by_its_last_place(tmp_path):
    document = bpe_document([("a", "b"), ("b", "c")])
    document["model"]["merges"] = ["#version: 0.2", "a b", "b c", "a b"]
    assert load_document(tmp_path, document).tokenize("abc") == ["a", "bc"]
    assert oracle_at(tmp_path / "document.json").encode("abc").tokens == ["a", "bc"]


def test_added_tokens_get_the_ids_that_tokenizers_gives_them(tmp_path):
    with pytest.warns(UserWarning, match="gets 256"):
        ours = load_document(tmp_path, bpe_document([]) | {"added_tokens": [{"id": 300, "content": "<e>", **FLAGS}]})
    assert ids_of(ours, ["<e>"], parse_special=True) == oracle_ids(oracle_at(tmp_path / "document.json"), ["<e>"])


def test_stored_dropout_padding_and_truncation_are_not_applied(tmp_path):
    oracle = tokenizers.Tokenizer.from_str(json.dumps(bpe_document([("a", "b")], dropout=1.0)))
    oracle.enable_padding(length=9)
    oracle.enable_truncation(1)
    with pytest.warns(UserWarning, match=r"Dropout\(1.0\)"):
        assert load_document(tmp_path, json.loads(oracle.to_str())).tokenize("abab") == ["ab", "ab"]


def test_what_tokenizers_cannot_run_it_refuses(tmp_path):
    ours = load_document(tmp_path, bpe_document([("b", "c"), ("a", "b")])).max_match()
    ours.save(tmp_path / "a.json")
    assert load(tmp_path / "a.json").tokenize("abc") == ["ab", "c"]
    with pytest.raises(Exception, match="version"):
        oracle_at(tmp_path / "a.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(tmp_path, encoding):
    text = json.dumps(bpe_document([("a", "b")]), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "A.JSON").write_bytes(text.encode(encoding))
    assert load(tmp_path / "A.JSON").tokenize("ab é") == ["ab", "Ġ", "Ã", "©"]


def test_byte_fallback_under_byte_level_warns_that_ids_differ(tmp_path):
    document = bpe_document([], alphabet=["a", "<0x0A>"], byte_fallback=True)
    with pytest.warns(UserWarning, match="ids can differ"):
        assert load_document(tmp_path, document).tokenize("a\n") == ["a", "<0x0A>"]


def template(parts, ids):
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    single = [first, *[{"SpecialToken": {"id": "x", "type_id": 0}}] * parts]
    return {"single": single, "pair": [first, second], "special_tokens": {"x": {"ids": [1] * ids}}}


BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}


def nested(depth):
    return {"type": "Sequence", "normalizers": [nested(depth - 1)] if depth else []}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": "3.0"}, "newer fastbpe-nb"),
        ({"model": 19849, "version": 9641}, "call it vocab.json"),
        ({"normalizer": {"type": "Replace", "pattern": {"String": "a" * 100_001}, "content": ""}}, "limit of"),
        ({"post_processor": template(parts=2049, ids=1)}, "limit is 2,048"),
        ({"post_processor": template(parts=10_000, ids=10_000)}, "limit is 2,048"),
        ({"normalizer": {"type": "Rot13"}}, "normalizer 'Rot13' is not supported"),
        ({"pre_tokenizer": {"pretokenizers": [BYTE_LEVEL, {"type": "Whitespace"}]}}, "Whitespace after ByteLevel"),
        ({"decoder": {"type": "Rot13"}}, "decoder 'Rot13' is not supported"),
        ({"normalizer": nested(40)}, "more than 32 deep"),
        ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 300}}, "limit is 256"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAA"}}, "map is broken"),
        ({"normalizer": {"type": "Prepend", "prepend": "\ud800"}}, "lone surrogate"),
        ({"pre_tokenizer": {"type": "Metaspace", "replacement": "ab"}}, "one character"),
        (
            {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}, "behavior": "Isolated", "invert": False}},
            "pattern",
        ),
        ({"post_processor": {"type": "BertProcessing", "sep": ["a", 999], "cls": ["b", 1]}}, "id 999"),
    ],
)
def test_a_bad_pipeline_is_refused_at_load(tmp_path, change, message):
    with pytest.raises(TokenizerError, match=rf"document\.json: .*{message}"):
        load_document(tmp_path, bpe_document([]) | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vocab": {}}, "has 0 tokens"),
        ({"vocab": {"a": 0, "b": 0}}, "'a' and 'b' share the id 0"),
        ({"vocab": {"a": 2**31}}, "has the id 2147483648"),
        ({"vocab": {"a": -1}}, "has the id -1"),
        ({"vocab": {"a": 1.0}}, "has the id 1.0"),
        ({"merges": [["a", "b"]]}, "needs the token 'ab'"),
        ({"merges": ["a b c"]}, "merge 0 .* must be"),
        ({"merges": ["a", "b c d"]}, "merge 0 .* must be"),
        ({"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}, "unk_id is 1"),
        ({"type": "Unigram", "vocab": [["a", math.nan]]}, "out of range"),
    ],
)
def test_a_bad_model_is_refused_at_load(tmp_path, change, message):
    document = bpe_document([])
    with pytest.raises(TokenizerError, match=rf"document\.json: .*{message}"):
        load_document(tmp_path, document | {"model": document["model"] | change})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b'{"version": "1.0", "model": {"vocab": {"a', "not valid JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[" + b"[]," * 9_000_000, "more than 8,388,608 entries"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=["empty", "cut", "deep", "long", "pointer"],
)
def test_a_file_that_is_no_tokenizer_is_refused(tmp_path, data, message):
    (tmp_path / "a.json").write_bytes(data)
    with pytest.raises(TokenizerError, match=message):
        load(tmp_path / "a.json")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(1 << 29)
    with pytest.raises(TokenizerError, match="larger than 256 MiB"):
        load(tmp_path / "a.json")
