from dataclasses import replace
from random import Random

import pytest
import tokenizers
from models import word_twins as twins
from models.word_cases import (
    BYTE_TOKENS,
    LETTERS,
    STRANGERS,
    encoded,
    numbered,
    random_bpe,
    random_unigram,
    random_word,
    random_word_piece,
    tokens_of,
)

from fastbpe_nb._spec import (
    BYTE_SPELLINGS,
    AddedToken,
    Bpe,
    ByteLevel,
    MaxMatch,
    TokenizerSpec,
    Unigram,
    WordLevel,
    WordPiece,
)

pytestmark = pytest.mark.kernel

PREFIX, SUFFIX = {"continuing_subword_prefix": "##"}, {"end_of_word_suffix": "</w>"}
MARKS = [{}, PREFIX, SUFFIX, PREFIX | SUFFIX, {"end_of_word_symbol": "</w>"}]
UNKNOWN = [
    {},
    {"unk_token": "<unk>"},
    {"unk_token": "<unk>", "fuse_unk": True},
    {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True},
]
SOME_BYTES = BYTE_TOKENS[:0xF0]  # The fox stays unknown.


def rounds(count=30):
    return map(Random, range(count))


def words_from(random, letters=LETTERS):
    """Short words, and some on both sides of the sizes at which kernels change their method."""
    return [random_word(random, letters, longest) for longest in [12] * 30 + [40, 90, 90, 200]]


def from_peer(peer, words):
    return [([token.id for token in tokens], [token.offsets[1] for token in tokens]) for tokens in map(peer, words)]


@pytest.mark.parametrize("marks", MARKS)
@pytest.mark.parametrize("tied", [False, True])
def test_bpe_merges_the_leftmost_of_the_lowest_rank(marks, tied):
    for random in rounds(12):
        model, words = random_bpe(random, **marks), words_from(random)
        if tied:
            model = replace(model, ranks=tuple(10 * random.randrange(4) for _ in model.merges))
        assert tokens_of(model, words) == [twins.bpe(model, word) for word in words]


@pytest.mark.parametrize("marks", MARKS[:4])
@pytest.mark.parametrize("options", [*UNKNOWN, {"ignore_merges": True, "unk_token": "<unk>"}])
def test_bpe_gives_the_ids_and_offsets_of_tokenizers(marks, options):
    for random in rounds(8):
        model = random_bpe(random, extra=["<unk>", *SOME_BYTES, "ba", "xa"], **marks, **options)
        peer = tokenizers.models.BPE(model.vocab, list(model.merges), **marks, **options)
        words = [*words_from(random, LETTERS + STRANGERS), "ba", "xa"]
        assert encoded(model, words) == from_peer(peer.tokenize, words)


@pytest.mark.parametrize("prefix", ["##", "", "é"])
def test_word_piece_gives_the_ids_and_offsets_of_tokenizers(prefix):
    for random in rounds(60):
        letters, most = random.choice(["ab", "a#中", LETTERS]), random.choice([7, 100])
        model = random_word_piece(random, letters=letters, prefix=prefix, complete=False, max_input_chars_per_word=most)
        peer = tokenizers.models.WordPiece(model.vocab, continuing_subword_prefix=prefix, max_input_chars_per_word=most)
        words = words_from(random, letters)
        assert encoded(model, words) == from_peer(peer.tokenize, words)


@pytest.mark.parametrize("extra", [[], BYTE_TOKENS, SOME_BYTES])
def test_unigram_gives_the_ids_and_offsets_of_tokenizers(extra):
    for random in rounds(60):
        model = random_unigram(random, complete=False, extra=extra, byte_fallback=bool(extra))
        peer = tokenizers.models.Unigram(list(zip(model.pieces, model.scores, strict=True)), 0, bool(extra))
        words = [*words_from(random), *words_from(random, LETTERS + STRANGERS), "a<unk>", "x<unk>"]
        assert encoded(model, words) == from_peer(peer.tokenize, words)


def test_no_segmentation_scores_higher_than_the_one_of_unigram():
    for random in rounds():
        model, words = random_unigram(random), [random_word(random) for _ in range(10)]
        for word, tokens in zip(words, tokens_of(model, words), strict=True):
            assert "".join(tokens) == word
            best = max(twins.score(model, split) for split in twins.splits(model, word))
            assert twins.score(model, tokens) == pytest.approx(best)


def test_unigram_rounds_as_sentencepiece_on_a_line_long_enough_to_rescale(pretrained):
    import sentencepiece

    peer = sentencepiece.SentencePieceProcessor(model_file=str(pretrained("t5-small") / "spiece.model"))
    ids = range(peer.get_piece_size())
    control = tuple(AddedToken(n, peer.id_to_piece(n)) for n in ids if peer.is_control(n))
    model = Unigram(tuple(map(peer.id_to_piece, ids)), tuple(map(peer.get_score, ids)), peer.unk_id(), False, True)
    random = Random(0)
    line = " ".join(random_word(random, "0.-1ж", 14) for _ in range(9000))
    words = [peer.normalize(line)]
    assert encoded(TokenizerSpec(model, added_tokens=control), words)[0][0] == peer.encode(line)
    assert encoded(replace(model, sentencepiece_arithmetic=False), words)[0][0] != peer.encode(line)


def test_word_level_knows_whole_words_only():
    model = WordLevel(numbered(["?", "fox", "foxes"]), "?")
    assert encoded(model, ["fox", "foxe", "foxes", "é"]) == [([1], [3]), ([0], [4]), ([2], [5]), ([0], [2])]


@pytest.mark.parametrize("marks", MARKS)
@pytest.mark.parametrize("options", UNKNOWN)
def test_max_match_over_bpe_takes_the_longest_token(marks, options):
    for random in rounds(6):
        model = random_bpe(random, merges=60, extra=["<unk>", *SOME_BYTES], **marks, **options)
        words = words_from(random) + words_from(random, LETTERS + STRANGERS)
        assert tokens_of(MaxMatch(model), words) == [twins.max_match(model, word) for word in words]


def test_max_match_over_the_other_models_takes_the_longest_token():
    for random in rounds():
        unigram = random_unigram(random, complete=False, extra=SOME_BYTES, byte_fallback=random.random() < 0.5)
        word_piece = random_word_piece(random, complete=False, max_input_chars_per_word=1000)
        words = words_from(random) + words_from(random, LETTERS + STRANGERS)
        for model in (unigram, word_piece, WordLevel(unigram.vocab, "<unk>")):
            assert tokens_of(MaxMatch(model), words) == [twins.max_match(model, word) for word in words]


def test_on_the_byte_level_every_model_may_cut_a_character():
    def spelled(word):
        return "".join(BYTE_SPELLINGS[byte] for byte in word.encode())

    letters = spelled("aé中")
    for random in rounds(10):
        words = words_from(random, "aé中x")
        bpe = random_bpe(random, letters=letters, **random.choice(MARKS))
        word_piece = random_word_piece(random, letters=letters, max_input_chars_per_word=20)
        for model in (bpe, MaxMatch(bpe), word_piece, random_unigram(random, letters=letters)):
            on_bytes = TokenizerSpec(model, pre_tokenizers=(ByteLevel(),))
            assert tokens_of(on_bytes, words) == tokens_of(model, list(map(spelled, words)))


VOCAB = numbered(["?", "<", "s", ">", "<s", "<s>"])
UNIGRAM = Unigram(tuple(VOCAB), (0.0, -1.0, -1.0, -1.0, -1.0, 0.0), 0)
BPE = Bpe(VOCAB, (("<", "s"), ("<s", ">")), "?")


@pytest.mark.parametrize(
    "model", [BPE, replace(BPE, ignore_merges=True), WordPiece(VOCAB, "?", ""), UNIGRAM, MaxMatch(UNIGRAM)]
)
def test_text_does_not_reach_a_special_id(model):
    assert tokens_of(model, ["<s>"]) == [["<s>"]]
    assert tokens_of(TokenizerSpec(model, added_tokens=(AddedToken(5, "<s>"),)), ["<s>"]) == [["<s", ">"]]


def test_text_that_spells_a_byte_piece_stays_text():
    model = Unigram(("<unk>", *BYTE_TOKENS), (0.0,) * 257, 0, byte_fallback=True)
    for each in (model, MaxMatch(model)):
        assert tokens_of(each, ["<0x41>"]) == [[BYTE_TOKENS[byte] for byte in b"<0x41>"]]


@pytest.mark.parametrize(
    "model",
    [WordPiece(VOCAB, None), WordLevel(VOCAB), replace(UNIGRAM, unk_id=None), MaxMatch(replace(UNIGRAM, unk_id=None))],
)
def test_unknown_text_fails_without_an_unknown_token(model):
    assert tokens_of(model, ["<s"]) == [["<s"]]
    assert encoded(model, ["<s", "<x"]) is None


def test_max_match_does_not_read_again_what_a_long_token_almost_matched():
    """Greedy matching that starts over after each token would take 10 ** 11 steps here."""
    model = WordPiece(numbered(["?", "a", "a" * 100_000 + "b"]), "?", "", 10**7)
    assert encoded(model, ["a" * 1_100_000 + "b"])[0][0] == [1] * 1_000_000 + [2]


def test_every_merge_of_a_dense_grid_of_pairs_is_found():
    """Ids in arithmetic progression are the hard case for a multiplicative hash."""
    letters = [chr(0x4E00 + k) for k in range(300)]
    merges = tuple((left, right) for left in letters for right in letters)
    words = list(map("".join, merges))
    assert tokens_of(Bpe(numbered([*letters, *words]), merges), words) == [[word] for word in words]
