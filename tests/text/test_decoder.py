import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import samples
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from text.decoding import LAYOUTS, PLANNED, SPECIAL, TOKENS, decoder, ids_of, make_spec, peer, peer_of, rows

import fastbpe_nb
from fastbpe_nb import TokenizerError, _presets, train
from fastbpe_nb import _spec as spec
from fastbpe_nb._decoding import decoder as decoder_module
from fastbpe_nb._decoding.decoder import Decoder, decode_batch

pytestmark = pytest.mark.kernel

BYTES = Decoder(make_spec((spec.ByteLevel(),), spec.BYTE_SPELLINGS, added_tokens=()))


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=25)
@given(batch=st.lists(rows, max_size=4), skip=st.booleans())
def test_rows_decode_as_in_tokenizers(layout, batch, skip):
    expected = peer(layout).decode_batch(batch, skip_special_tokens=skip)
    assert [decoder(layout).decode(row, skip_special_tokens=skip) for row in batch] == expected
    assert decode_batch(decoder(layout), batch, skip_special_tokens=skip).to_pylist() == expected


@given(batch=st.lists(rows, max_size=4))
def test_kernels_match_joining_the_tokens(batch):
    expected = [" ".join(TOKENS[id] for id in row if id > 1) for row in batch]
    assert decode_batch(decoder("none"), batch, skip_special_tokens=True).to_pylist() == expected


def test_the_decoders_of_real_models_and_presets_run_in_kernels():
    models = [spec.Bpe({}, ()), spec.Bpe({}, (), byte_fallback=True), spec.WordPiece({})]
    presets = [_presets.decoders(_presets.Preset(base), model) for base in _presets.BASES for model in models]
    assert all(Decoder(make_spec(steps))._table_plan for steps in [*PLANNED.values(), *presets])


@pytest.mark.parametrize("name", ["gpt2", "SmolLM2-135M-Instruct", "bert-base-uncased", "t5-small"])
def test_pretrained_tokenizers_decode_as_in_tokenizers(pretrained, name):
    path = str(pretrained(name) / "tokenizer.json")
    ours, theirs = fastbpe_nb.load(path), tokenizers.Tokenizer.from_file(path)
    everything = random.Random(1).sample(range(ours.vocab_size), ours.vocab_size)
    batch = [each.ids for each in theirs.encode_batch(samples.SENTENCES)] + [everything]
    for skip in (False, True):
        assert ours.decode_batch(batch, skip_special_tokens=skip).to_pylist() == theirs.decode_batch(batch, skip)


EDGE_BYTES = st.sampled_from(b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff")
NEARLY_TEXT = st.builds(
    lambda before, middle, after: b"a" * before + bytes(middle) + after.encode(),
    st.sampled_from([0, 60, 61, 62, 63, 64]),
    st.lists(EDGE_BYTES, max_size=4),
    st.text(max_size=3),
)


@settings(max_examples=150)
@given(batch=st.lists(NEARLY_TEXT, max_size=4), errors=st.sampled_from(["replace", "ignore", "backslashreplace"]))
def test_invalid_bytes_follow_the_handler(batch, errors):
    expected = [data.decode(errors=errors) for data in batch]
    assert decode_batch(BYTES, map(list, batch), errors=errors).to_pylist() == expected
    assert [BYTES.decode(list(data), errors=errors) for data in batch] == expected
    assert [BYTES.decode_bytes(list(data)) for data in batch] == batch


def test_a_character_that_spans_two_rows_is_invalid_in_both():
    assert decode_batch(BYTES, [[0x41], [0xD0], [], [0xB6], [0x42]]).to_pylist() == ["A", "\ufffd", "", "\ufffd", "B"]


def test_strict_names_the_row():
    with pytest.raises(TokenizerError, match=r"Row 1 .*not valid UTF-8.*decode_bytes"):
        decode_batch(BYTES, [[0x41], [0xD0], [0xB6]], errors="strict")
    with pytest.raises(TokenizerError, match="not valid UTF-8"):
        decoder("llama2").decode(ids_of("<0xD0>"), errors="strict")


def test_surrogates_fit_a_string_but_not_arrow():
    assert BYTES.decode([0xD0], errors="surrogateescape") == "\udcd0"
    with pytest.raises(TokenizerError, match=r"Row 0 .*Arrow cannot hold"):
        decode_batch(BYTES, [[0xD0]], errors="surrogateescape")


@pytest.mark.parametrize("errors", ["replce", None, 3, "xmlcharrefreplace"])
def test_an_unknown_handler_is_refused_even_on_valid_text(errors):
    with pytest.raises(TokenizerError, match="errors must name"):
        BYTES.decode([0x41], errors=errors)


def test_threads_and_chunks_change_nothing(monkeypatch):
    rng = random.Random(1)
    batch = pa.array([rng.choices(range(len(TOKENS)), k=rng.randrange(60)) for _ in range(300)])
    monkeypatch.setattr(decoder_module, "_CHUNK_IDS", 50)
    expected = peer("gpt2").decode_batch(batch.to_pylist(), skip_special_tokens=False)
    assert decode_batch(decoder("gpt2"), batch, threads=3).to_pylist() == expected
    with pytest.raises(TokenizerError, match=r"Row 300 .*id 99"):
        decode_batch(decoder("gpt2"), [*batch.to_pylist(), [99]], threads=3)


@pytest.mark.parametrize("first", [(), (spec.Fuse(),)], ids=["planned", "unplanned"])
def test_runaway_replacements_are_refused(first):
    with pytest.raises(TokenizerError, match="64 times as long"):
        Decoder(make_spec((*first, *[spec.Replace("a", "aaaa")] * 60))).decode(ids_of("a"))


def test_only_the_dummy_prefix_is_dropped():
    metaspace = Decoder(make_spec((spec.Metaspace(),), ["<s>", "</s>", "▁of▁a", "▁cat", "▁▁"]))
    assert metaspace.decode([2, 3]) == "of a cat"
    assert metaspace.decode([4, 3]) == "  cat"


def test_spaces_before_the_first_word_survive():
    assert [decoder("llama2").decode(ids_of(*["▁"] * n, "▁cat")) for n in range(3)] == ["cat", " cat", "  cat"]


@pytest.mark.parametrize(
    ("scheme", "tokens", "text"),
    [
        ("first", ("▁a", "<s>", "b"), "a<s>b"),
        ("always", ("▁a", "<s>", "▁a"), "a<s> a"),
        ("never", ("a", "<s>", "b"), "a<s>b"),
    ],
)
def test_metaspace_around_a_special_token(scheme, tokens, text):
    assert Decoder(make_spec((spec.Metaspace(prepend_scheme=scheme),))).decode(ids_of(*tokens)) == text


def test_only_a_whole_token_is_a_byte():
    llama = Decoder(make_spec(LAYOUTS["llama2"], ["<s>", "</s>", "▁", "<0x", "41>", "<0x41>", "<0xD0>", "<0xB6>"]))
    assert [llama.decode(ids) for ids in ([2, 3, 4], [2, 5], [2, 6, 7])] == ["<0x41>", "A", "ж"]


def test_broken_byte_tokens_follow_the_library_of_the_file():
    ids = ids_of("<0xD0>", "<0xB6>", "<0xf0>", "a")
    model_file = Decoder(make_spec(LAYOUTS["gemma"], normalizers=(spec.SentencePieceNormalizer(),)))
    assert decoder("gemma").decode(ids) == "\ufffd\ufffd\ufffda"
    assert model_file.decode(ids) == "ж\ufffda"
    for layout in ("gemma", "fallback-first"):
        assert decoder(layout).decode(ids, errors="ignore") == "жa"
        assert decoder(layout).decode_bytes(ids) == b"\xd0\xb6\xf0a"


@pytest.mark.parametrize("content", ["café", "ĉapo", "Ġa b", "Ã©"])
def test_an_added_token_is_its_own_text_in_a_byte_level_vocabulary(content):
    """Each letter of these also spells a byte: ĉ is a tab."""
    added = (*SPECIAL, spec.AddedToken(len(TOKENS), content, special=False))
    ours, ids = Decoder(make_spec(LAYOUTS["gpt2"], added_tokens=added)), [2, len(TOKENS), 2]
    assert ours.decode(ids) == decode_batch(ours, [ids])[0].as_py() == f"a{content}a"
    assert list(map(ours.stream().step, ids)) == ["a", content, "a"]


@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_a_special_token_within_the_models_vocabulary_is_its_own_text_too(model):
    trained = train(texts=["a cab"] * 2, vocab_size=258, model=model, preset="bytes", special_tokens=["ĉapo"])
    assert trained.decode(trained.encode("ĉapo cab", parse_special=True)) == "ĉapo cab"


def test_an_added_token_that_text_encodes_to_anyway_keeps_its_bytes():
    tokenizer = train(texts=["a b"], merges=1).add_tokens(["Ġb"], special=True)
    assert tokenizer.decode(tokenizer.encode("a b")) == "a b"


@pytest.mark.parametrize("layout", PLANNED)
def test_a_sentence_takes_one_call_of_one_kernel(layout, monkeypatch):
    monkeypatch.setattr(decoder_module, "kernels", None)
    monkeypatch.setattr(decoder_module, "run_steps", None)
    ids = [0, *ids_of("▁cat", "a</w>", "##b"), 1]
    for skip in (False, True):
        expected = peer(layout).decode(ids, skip)
        for row in (ids, np.array(ids), list(np.array(ids))):
            assert decoder(layout).decode(row, skip_special_tokens=skip) == expected


@pytest.mark.parametrize("count", [26, 27, 28, 512, 513])
def test_rows_on_both_sides_of_a_sentences_limits(count):
    """27 of the longest token just fit into a sentence's bytes, and 512 ids into its length."""
    for token in ("▁" + "z" * 300, "x" * 15, "y" * 16):
        ids = ids_of(token) * count
        assert decoder("llama2").decode(ids) == peer("llama2").decode(ids)


@pytest.mark.parametrize(
    "ids", [[True], [2, False, 3], [1, 2, True], [0, 1.0], [2, -1], [2, 1 << 32], [2, 99], [2, None]]
)
def test_a_sentence_and_a_stream_refuse_what_is_no_id(ids):
    with pytest.raises(TokenizerError, match=r"whole number|no token"):
        decoder("gpt2").decode(ids)
    stream = decoder("gpt2").stream()
    assert "".join(map(stream.step, [0, 0, 1])) == "<s><s></s>"
    with pytest.raises(TokenizerError, match=r"whole number|no token"):
        list(map(stream.step, ids))


def test_threads_decode_sentences_side_by_side():
    sentences = [[id] * 40 for id in range(2, 17)] * 200
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decoder("t5").decode, sentences)) == peer("t5").decode_batch(sentences)


def test_a_normalized_added_token_decodes_normalized():
    added = (*SPECIAL, spec.AddedToken(len(TOKENS), "Zib", special=False, normalized=True))
    tokenizer = make_spec(LAYOUTS["bert"], added_tokens=added, normalizers=(spec.BertNormalizer(),))
    assert Decoder(tokenizer).decode([2, len(TOKENS)]) == peer_of(tokenizer).decode([2, len(TOKENS)]) == "a zib"


@pytest.mark.parametrize("later", [spec.ByteLevel(), spec.Replace(spec.Regex("a+"), "a")])
def test_invalid_bytes_pass_through_later_steps(later):
    steps = (spec.ByteFallback(), spec.Fuse(), later)
    assert Decoder(make_spec(steps)).decode_bytes(ids_of("a", "<0xf0>", "a")) == b"a\xf0a"
