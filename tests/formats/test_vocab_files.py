"""vocab.json with merges.txt, and BERT's vocab.txt."""

import json
import shutil

import pytest
import tokenizers
from formats.format_helpers import ROWS, bpe_document, ids_of, load_document, oracle_at, oracle_ids, training_lines

from fastbpe_nb import TokenizerError, load

WORDS = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nfox\n##es\nFox\n"


@pytest.fixture
def pair(tmp_path):
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(training_lines(), 400, show_progress=False, special_tokens=["<|endoftext|>"])
    trained.save_model(str(tmp_path))
    return trained


def test_gpt2s_pair_gives_its_ids(pretrained):
    ours = load(pretrained("gpt2") / "merges.txt", preset="gpt2")
    assert ids_of(ours) == oracle_ids(oracle_at(pretrained("gpt2") / "tokenizer.json"))
    assert ours.encode("#### x") == [4242, 2124]  # `# #` is a merge, not a comment
    assert (ours.eos_token, ours.encode("<|endoftext|>", parse_special=True)) == ("<|endoftext|>", [50256])


@pytest.mark.parametrize("name", ["vocab.json", "merges.txt", ""])
def test_the_pair_is_found_from_either_file_or_its_folder(tmp_path, pair, name):
    assert ids_of(load(tmp_path / name, preset="gpt2")) == oracle_ids(pair)
    with pytest.raises(TokenizerError, match="Give preset="):
        load(tmp_path / name)


def test_an_exported_pair_gives_our_ids_in_tokenizers(tmp_path, pair):
    ours = load(tmp_path, preset="gpt2")
    ours.save(tmp_path / "out" / "de-merges.txt")
    files = [str(tmp_path / "out" / name) for name in ("de-vocab.json", "de-merges.txt")]
    assert oracle_ids(tokenizers.ByteLevelBPETokenizer(*files)) == ids_of(ours) == ids_of(load(files[0], preset="gpt2"))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: text.partition("\n")[2].rstrip(),
    ],
    ids=["bom", "crlf", "cr", "empty lines and trailing spaces", "no header or last newline"],
)
def test_merges_as_people_save_them(tmp_path, pair, change):
    clean = load(tmp_path, preset="gpt2").merges
    (tmp_path / "merges.txt").write_bytes(change((tmp_path / "merges.txt").read_text("utf-8")).encode())
    assert load(tmp_path, preset="gpt2").merges == clean


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines[:50], "cut off"),
        (lambda lines: [*lines, "a b c"], "line 145 must be two tokens"),
        (lambda lines: ["My merges", *lines], "line 2 .* header"),
        (lambda lines: [*lines, "zz qq"], "needs the token 'zz'"),
    ],
)
def test_damaged_merges_are_refused(tmp_path, pair, change, message):
    lines = (tmp_path / "merges.txt").read_text("utf-8").splitlines()
    (tmp_path / "merges.txt").write_text("\n".join(change(lines)), "utf-8")
    with pytest.raises(TokenizerError, match=rf"merges\.txt: .*{message}"):
        load(tmp_path, preset="gpt2")


def test_half_a_pair_names_the_other_half(tmp_path, pair):
    (tmp_path / "merges.txt").unlink()
    with pytest.raises(TokenizerError, match=r"Put its merges\.txt beside it"):
        load(tmp_path / "vocab.json", preset="gpt2")


def test_merges_with_spaces_survive_json_but_not_merges_txt(tmp_path):
    merges = [("a", " "), ("a ", "b")]
    ours = load_document(tmp_path, bpe_document(merges, alphabet="ab ") | {"pre_tokenizer": None, "decoder": None})
    ours.save(tmp_path / "a.json")
    assert load(tmp_path / "a.json").merges == merges
    assert oracle_at(tmp_path / "a.json").encode("a b").tokens == ours.tokenize("a b") == ["a b"]
    with pytest.raises(TokenizerError, match=r"\('a', ' '\) does not fit on a line"):
        ours.save(tmp_path / "merges.txt")
    assert not (tmp_path / "vocab.json").exists()


def test_an_option_that_the_pair_cannot_hold_is_refused(tmp_path):
    with pytest.raises(TokenizerError, match="ignore_merges is True"):
        load_document(tmp_path, bpe_document([("a", "b")], ignore_merges=True)).save(tmp_path / "merges.txt")


def test_robertas_template_needs_a_folder(pretrained, tmp_path):
    ours = load(pretrained("roberta-base"))
    with pytest.raises(TokenizerError, match="Save to a folder"):
        ours.save(tmp_path / "merges.txt")
    ours.save(tmp_path / "out", format="merges")
    rows = [*ROWS, "a <mask> b</s>"]
    assert ids_of(load(tmp_path / "out"), rows, parse_special=True) == ids_of(ours, rows, parse_special=True)


@pytest.mark.parametrize(
    ("name", "preset"), [("bert-base-uncased", "bert"), ("bert-base-multilingual-cased", "bert-cased")]
)
def test_vocab_txt_gives_berts_ids(pretrained, tmp_path, name, preset):
    expected = oracle_ids(oracle_at(pretrained(name) / "tokenizer.json"))
    ours = load(pretrained(name) / "vocab.txt", preset=preset)
    assert ids_of(ours) == expected
    load(pretrained(name)).save(tmp_path / "vocab.txt")
    assert (tmp_path / "vocab.txt").read_bytes() == (pretrained(name) / "vocab.txt").read_bytes()


def test_a_folders_config_states_the_casing(pretrained, tmp_path):
    for name in ("vocab.txt", "tokenizer_config.json"):
        shutil.copy(pretrained("bert-base-uncased") / name, tmp_path)
    assert load(tmp_path).tokenize("The Café") == ["the", "cafe"]
    with pytest.raises(TokenizerError, match="Give preset="):
        load(tmp_path / "vocab.txt")


@pytest.mark.parametrize("config", [{}, {"do_lower_case": False, "tokenizer_class": "BertJapaneseTokenizer"}])
def test_casing_and_splitting_are_never_guessed(tmp_path, config):
    (tmp_path / "vocab.txt").write_text(WORDS)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    with pytest.raises(TokenizerError, match="Give preset="):
        load(tmp_path)


def test_a_folders_config_adds_tokens_and_options(tmp_path):
    (tmp_path / "vocab.txt").write_text(WORDS)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True, "strip_accents": False}))
    (tmp_path / "added_tokens.json").write_text(json.dumps({"zib": 8}))
    assert load(tmp_path).encode("FOXES fóx ZIB") == [2, 5, 6, 1, 8, 3]


@pytest.mark.parametrize(
    "text", ["\ufeff" + WORDS, WORDS.replace("\n", " \r\n"), WORDS + "\n\n", WORDS + " \n", WORDS[:-1]]
)
@pytest.mark.filterwarnings("error")
def test_vocab_txt_as_people_save_it(tmp_path, text):
    (tmp_path / "words.txt").write_bytes(text.encode())
    assert list(load(tmp_path / "words.txt", preset="bert").vocab.items()) == [
        (w, n) for n, w in enumerate(WORDS.split())
    ]


@pytest.mark.parametrize("line", ["", "my words", "fox"])
def test_a_line_that_no_text_can_match_counts_with_a_warning(tmp_path, line):
    (tmp_path / "vocab.txt").write_text(f"{line}\n{WORDS}")
    with pytest.warns(UserWarning, match="line 1,"):
        ours = load(tmp_path / "vocab.txt", preset="bert")
    assert ours.encode("foxes") == tokenizers.BertWordPieceTokenizer(str(tmp_path / "vocab.txt")).encode("foxes").ids


def test_vocab_txt_refuses_what_it_would_lose(tmp_path):
    (tmp_path / "vocab.txt").write_text(WORDS)
    ours = load(tmp_path / "vocab.txt", preset="bert").add_tokens(["zib"])
    with pytest.raises(TokenizerError, match=r"added tokens \['zib'\]"):
        ours.save(tmp_path / "new-vocab.txt")
    ours.save(tmp_path / "out", format="bert")
    assert load(tmp_path / "out").encode("foxzib") == ours.encode("foxzib") == [2, 5, 8, 3]
