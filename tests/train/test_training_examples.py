"""Textbook cases, and the faults that users of other trainers meet."""

import os
import random
import subprocess
import sys

import pyarrow as pa
import pytest
from samples import SENTENCES, documents

from fastbpe_nb import Preset, count_words, load, train

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary is short")


def merges_of(tokenizer):
    return ", ".join(" ".join(pair) for pair in tokenizer.merges)


def test_end_of_word_is_a_symbol_of_its_own():
    tokenizer = train({"low": 5, "lower": 2, "newest": 6, "widest": 3}, preset="end-of-word", ties="first", merges=9)
    assert merges_of(tokenizer) == "e s, es t, est </w>, l o, lo w, n e, ne w, new est</w>, low </w>"
    assert tokenizer.tokenize("lowest") == ["low", "est</w>"]
    assert tokenizer.tokenize("powest") == ["<unk>", "o", "w", "est</w>"]
    assert tokenizer.decode(tokenizer.encode("lowest newer")) == "lowest newer"


@pytest.mark.parametrize(("ties", "merges"), [("first", "s t, f a, fa st, s l"), ("lexical", "s t, a st, f ast, l o")])
def test_tie_rules(ties, merges):
    tokenizer = train(texts=["fast faster fastest slow slower slowest"], preset="words", ties=ties, merges=4)
    assert merges_of(tokenizer) == merges
    assert tokenizer.history["count"][0].as_py() == 5


def test_a_character_never_seen_is_unknown():
    tokenizer = train(texts=["unzip unzipped zip"], preset="words", ties="lexical", merges=5)
    assert merges_of(tokenizer) == "i p, z ip, n zip, u nzip, e d"
    assert tokenizer.tokenize("unzipping") == ["unzip", "p", "i", "n", "<unk>"]


def test_counts_weigh_pairs():
    tokenizer = train({"back": 3, "cat": 5, "can": 6, "bake": 4}, preset="words", merges=3)
    assert merges_of(tokenizer) == "c a, b a, ca n"
    assert " ".join(tokenizer.tokenize("back cat can bake bat")) == "ba c k ca t can ba k e ba t"


@pytest.mark.parametrize(("overlap", "merge", "count", "left"), [(False, "a b", 3, 8), (True, "a a", 4, 9)])
def test_a_run_counts_as_often_as_it_merges_unless_overlaps_count(overlap, merge, count, left):
    tokenizer = train(texts=["aaaaabababa"], preset="whole", ties="first", merges=1, overlap=overlap)
    (row,) = tokenizer.history.to_pylist()
    assert (merges_of(tokenizer), row["count"], row["tokens"]) == (merge, count, left)


@pytest.mark.parametrize(
    ("options", "size"), [({}, 5), ({"search": "beam", "beam_width": 2}, 4), ({"search": "exact"}, 4)]
)
def test_search_beats_greedy_training(options, size):
    tokenizer = train(texts=["abaabbaa"], preset="whole", ties="first", merges=2, **options)
    assert len(tokenizer.tokenize("abaabbaa")) == tokenizer.history["tokens"][-1].as_py() == size
    assert options or merges_of(tokenizer) == "a b, ab a"


def test_history_gives_the_tokens_left_and_their_cost_in_bits():
    text = "they_picked_pickled_pickles"
    tokenizer = train(texts=[text], preset="whole", ties="first", merges=5)
    assert merges_of(tokenizer) == "_ p, _p i, _pi c, _pic k, e d"
    assert len(tokenizer.tokenize(text)) == 13
    # 12 characters and 4 merges fit 4 bits a token; the fifth merge makes it 5.
    assert tokenizer.history["bits"].to_pylist() == [24 * 4, 21 * 4, 18 * 4, 15 * 4, 13 * 5]
    assert tokenizer.history["vocab_size"][-1].as_py() == tokenizer.vocab_size
    first = tokenizer.history.to_pylist()[0]
    assert (first["tokens"] + first["count"]) * 4 == 108


@pytest.mark.filterwarnings("ignore:The pattern")
def test_the_textbook_merges_cost_70_bits():
    tokenizer = train(
        texts=["they_picked_pickled_pickles"], preset=Preset("whole", pattern="_"), ties="first", merges=5
    )
    assert merges_of(tokenizer) == "p i, pi c, pic k, e d, pick l"
    assert tokenizer.history.to_pylist()[-1]["tokens"] == 14
    assert tokenizer.history.to_pylist()[-1]["bits"] == 70


@pytest.mark.parametrize("preset", ["whole", Preset("sentencepiece"), "bert-cased"])
def test_history_counts_characters_outside_the_alphabet_as_encoding_does(preset):
    texts = ["red fox, red fix"] * 50 + ["rжd"]
    tokenizer = train(texts=texts, preset=preset, merges=4, character_coverage=0.998)
    assert "ж" not in tokenizer.vocab
    assert tokenizer.history["tokens"][-1].as_py() == sum(len(tokenizer.tokenize(text)) for text in texts)


@pytest.mark.parametrize("count", [3_000_000_000, 5_000_000_000])
def test_counts_past_32_bits(count):
    tokenizer = train({"ab": count, "cd": 5}, merges=1)
    assert tokenizer.merges == [("a", "b")]
    assert tokenizer.history["count"].to_pylist() == [count]


TIED = """
import sys, fastbpe_nb
from fastbpe_nb._formats.tokenizer_json.document import dumps
for options in [{}, {"ties": "first"}, {"ties": "lexical"}, {"search": "beam"}, {"search": "exact"},
                {"model": "wordpiece"}, {"model": "wordpiece", "criterion": "pmi"}, {"model": "unigram"}]:
    options["vocab_size"] = 15 if options.get("model") == "wordpiece" else 11
    tokenizer = fastbpe_nb.train(texts=sys.argv[2:], preset="words", threads=int(sys.argv[1]), **options)
    print(dumps(tokenizer._spec))
"""


def test_ties_do_not_depend_on_the_run_the_order_of_rows_or_threads():
    def run(seed, *arguments):
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", TIED, *arguments], env=environment)

    assert run("1", "1", "ab", "cd", "ef", "gh") == run("2", "3", "gh", "cd", "ab", "ef")


@pytest.mark.parametrize(("model", "size"), [("bpe", 260), ("wordpiece", 516), ("unigram", 260)])
def test_byte_level_training_covers_every_byte(model, size):
    tokenizer = train(texts=["red fox"], model=model, preset="bytes", vocab_size=size)
    assert sum(len(token) == 1 for token in tokenizer.vocab) == 256
    assert (tokenizer.vocab["<|endoftext|>"], tokenizer.eos_token) == (0, "<|endoftext|>")
    for text in ("жук\x04", "x" * 500, " red  fox\n"):
        assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize(("text", "words"), [("किताब पढ़ो", 2), ("น้ำดื่ม", 1)])
def test_marks_stay_with_their_letters(text, words):
    assert len(train(texts=[text], merges=100).encode(text)) == words


@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_a_long_line_is_not_skipped(model):
    texts = ["red fox", "blue box", "ω" * 5000]
    assert "ω" in train(texts=texts, model=model, preset="sentencepiece", vocab_size=280).vocab


@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_byte_fallback(model, tmp_path):
    texts = ["red fox", *["<0x41>", "<s>"] * 5]
    train(texts=texts, model=model, preset="sentencepiece", vocab_size=330).save(tmp_path / "t.json")
    tokenizer = load(tmp_path / "t.json")
    pieces = [tokenizer.vocab[f"<0x{byte:02X}>"] for byte in range(256)]
    assert pieces == list(range(3, 259))
    assert tokenizer.tokenize("ж") == ["▁", "<0xD0>", "<0xB6>"]
    for text in ("ж", "<0x41>", "x<0x41>", "x<s>", "fox", " fox", "  fox"):
        assert tokenizer.decode(tokenizer.encode(text), skip_special_tokens=True) == text


def test_coverage_leaves_out_the_rarest_characters_and_says_so(caplog):
    with caplog.at_level("INFO", "fastbpe_nb"):
        tokenizer = train({"aaaaaaa": 1, "bb": 1, "c": 1}, preset="words", merges=0, character_coverage=0.9)
    assert list(tokenizer.vocab) == ["<unk>", "a", "b"]
    assert "leaves out 1 of 3 characters" in caplog.text


@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_text_without_spaces(model):
    tokenizer = train(texts=SENTENCES[3:4] * 3, model=model, preset="sentencepiece", vocab_size=290)
    assert len(tokenizer.encode(SENTENCES[3])) < len(SENTENCES[3]) * 0.7


def test_single_digits_never_merge():
    tokenizer = train(texts=["in 1945 and 1945"], preset=Preset("sentencepiece", single_digits=True), merges=50)
    assert tokenizer.tokenize("in 1945") == ["▁in", "▁", "1", "9", "4", "5"]


def test_a_merge_never_spells_a_special_token():
    tokenizer = train(texts=["<e>"] * 9, preset="whole", special_tokens=["<e>"], merges=9)
    assert tokenizer.tokenize("<e>") == ["<e", ">"]


def test_a_count_table_gives_what_its_corpus_gives():
    table = count_words(texts=documents()[:20], preset="words")
    assert train(table, merges=200).merges == train(texts=documents()[:20], preset="words", merges=200).merges


def test_one_long_sequence():
    text = "".join(random.Random(0).choices("ACGT", k=200_000))
    tokenizer = train(texts=[text], preset="whole", merges=2000)
    ids = tokenizer.encode(text)
    assert len(ids) == tokenizer.history["tokens"][-1].as_py()
    assert tokenizer.decode(ids) == text


def test_no_token_is_too_long_to_load(tmp_path):
    tokenizer = train({"a" * (1 << 22): 1}, preset="whole", merges=30)
    tokenizer.save(tmp_path / "t.json")
    assert max(map(len, load(tmp_path / "t.json").vocab)) == 1 << 20


@pytest.mark.parametrize("mixing", [{"weights": {"small": 50}}, {"temperature": 100}])
def test_supersampling_a_small_language_shortens_it(mixing):
    large = list(documents()[:30])
    table = pa.table({"text": [*large, SENTENCES[2]], "language": ["large"] * len(large) + ["small"]})
    plain, mixed = train(table, merges=300), train(table, merges=300, by="language", **mixing)
    assert len(mixed.encode(SENTENCES[2])) < len(plain.encode(SENTENCES[2])) / 2
