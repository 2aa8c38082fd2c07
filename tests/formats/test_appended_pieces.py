"""People extend Llama for Chinese by appending pieces to its .model, whose characters are often no pieces."""

import random

import pytest
import sentencepiece
from formats.format_helpers import ids_of, sentencepiece_file

from fastbpe_nb import Dropout, TokenizerError, Uniform, load
from fastbpe_nb._formats.sentencepiece.schema import Kind, parse

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore:Only fastbpe_nb")]


def extended(path, pieces, byte_fallback=True):
    """Return our tokenizer and sentencepiece's for a model with more pieces, which are given with their scores."""
    stored = parse(sentencepiece_file(model_type="bpe", byte_fallback=byte_fallback))
    known = {piece.text.decode() for piece in stored.pieces}
    for piece in sorted(pieces.keys() - known):
        stored.pieces.add(text=piece.encode(), score=pieces[piece], kind=Kind.NORMAL)
    path.write_bytes(stored.SerializeToString())
    return load(path), sentencepiece.SentencePieceProcessor(str(path))


def test_a_piece_forms_from_characters_that_are_no_pieces(tmp_path):
    ours, theirs = extended(tmp_path / "a.model", {"猞猁": 0.0})
    assert ours.encode("red猞猁") == theirs.encode("red猞猁")
    assert ours.tokenize("猁猞猁")[-4:] == ["<0xE7>", "<0x8C>", "<0x81>", "猞猁"]
    assert ours.offsets("猁猞猁")[-4:] == [(0, 1), (0, 1), (0, 1), (1, 3)]
    for sampling in (Dropout(0.5), Dropout(1.0), Uniform()):
        assert ours.decode(ours.encode("red猞猁猞猁", sampling=sampling, seed=1)) == "red猞猁猞猁"
    with pytest.raises(TokenizerError, match="a character that is no token"):
        ours.segmentations("猞猁", sampling=Dropout(0.5))


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_pieces_give_the_ids_of_sentencepiece_and_keep_them(tmp_path, seed):
    rng, letters = random.Random(seed), "猞猁貂𠀀ŋe"

    def text(least, most, alphabet=letters):
        return "".join(rng.choices(alphabet, k=rng.randint(least, most)))

    pieces = {text(2, 3, letters + "▁"): -float(rng.randrange(400)) for _ in range(30)} | {"貂": 0.0}
    ours, theirs = extended(tmp_path / "a.model", pieces)
    rows = [text(0, most, letters + " r") for most in (5, 20, 400) for _ in range(20)]
    expected = theirs.encode(rows, num_threads=1)
    assert ids_of(ours, rows) == list(map(ours.encode, rows)) == expected
    for name in ("b.json", "b.model"):
        ours.save(tmp_path / name)
        assert ids_of(load(tmp_path / name), rows) == expected
    smaller = ours.shrink(ours.vocab_size - 100)
    smaller.save(tmp_path / "smaller.json")
    assert smaller.decode_batch(ids_of(load(tmp_path / "smaller.json"), rows)) == ours.decode_batch(expected)


def test_without_byte_fallback_such_a_piece_is_refused(tmp_path):
    with pytest.raises(TokenizerError, match="'猞猁' is merged from"):
        extended(tmp_path / "a.model", {"猞猁": 0.0}, byte_fallback=False)
