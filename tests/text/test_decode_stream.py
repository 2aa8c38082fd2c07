import pytest
from hypothesis import given, settings
from text.decoding import LAYOUTS, decoder, ids_of, make_spec, rows

import fastbpe_nb
from fastbpe_nb import TokenizerError
from fastbpe_nb import _spec as spec
from fastbpe_nb._decoding.decoder import Decoder


def test_a_character_is_held_back_until_it_is_whole(pretrained):
    stream = fastbpe_nb.load(pretrained("gpt2")).decode_stream()
    assert [*map(stream.step, [64, 8582, 99, 232, 65]), stream.flush()] == ["a", "", "", "🦊", "b", ""]
    assert [*map(stream.step, [64, 8582, 99]), stream.flush()] == ["a", "", "", "\ufffd"]


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=20)
@given(ids=rows)
def test_the_steps_add_up_to_the_decoded_text(layout, ids):
    for options in ({}, {"skip_special_tokens": True}, {"errors": "backslashreplace"}):
        text = decoder(layout).decode(ids, **options)
        if "\ufffd" in text and spec.ByteFallback() in (LAYOUTS[layout] or ()):
            continue  # A bad byte token spoils the characters before it, which a stream has already given out.
        stream = decoder(layout).stream(**options)
        assert "".join(map(stream.step, ids)) + stream.flush() == text


def test_a_cut_off_run_of_byte_tokens_flushes_as_it_decodes():
    llama = Decoder(make_spec(LAYOUTS["llama2"], ["<s>", "</s>", "<0xF0>", "<0x9F>"]))
    stream = llama.stream()
    assert [stream.step(2), stream.step(3), stream.flush()] == ["", "", llama.decode([2, 3])]


def test_the_space_after_a_word_waits_for_the_next():
    stream = decoder("end-of-word").stream()
    assert [*map(stream.step, ids_of("a</w>", "b", "a</w>")), stream.flush()] == ["a", " b", "a", ""]


def test_flush_starts_a_new_text():
    stream = decoder("t5").stream()
    [cat] = ids_of("▁cat")
    assert [stream.step(cat), stream.step(cat), stream.flush(), stream.step(cat)] == ["cat", " cat", "", "cat"]


def test_strict_streams_refuse_invalid_bytes():
    stream = decoder("gpt2").stream(errors="strict")
    assert stream.step(*ids_of("Ã")) == ""
    with pytest.raises(TokenizerError, match="not valid UTF-8"):
        stream.flush()


def test_a_decoder_that_rewrites_streamed_text_says_so():
    stream = Decoder(make_spec((spec.Fuse(), spec.Replace("ab", "c")))).stream()
    assert stream.step(*ids_of("a")) == "a"
    with pytest.raises(TokenizerError, match="already streamed"):
        stream.step(*ids_of("b"))
