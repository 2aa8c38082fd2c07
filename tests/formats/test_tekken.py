"""Mistral's tekken.json. test_modern_files.py has the real one."""

import pytest
from formats.format_helpers import ids_of, load_document, oracle_at, oracle_ids
from formats.new_format_files import tekken_document, write_tekken

from fastbpe_nb import TokenizerError, load


def test_the_ranks_follow_the_special_tokens(tmp_path):
    ours = load_document(tmp_path, tekken_document())
    assert ours.special_tokens == {"<unk>": 0, "<s>": 1, "</s>": 2, "<SPECIAL_3>": 3, "<SPECIAL_4>": 4}
    assert (ours.encode("the the"), ours.vocab_size, ours.pad_token) == ([262, 37, 262], 263, None)


def test_tokenizers_opens_the_saved_file(tmp_path):
    ours = load(write_tekken(tmp_path / "tekken.json"))
    ours.save(tmp_path / "saved" / "tekken.json")  # The name does not make it one.
    texts = ["<s>the the</s>"]
    assert oracle_ids(oracle_at(tmp_path / "saved" / "tekken.json"), texts) == ids_of(ours, texts, parse_special=True)
    assert load(tmp_path / "saved" / "tekken.json").vocab == ours.vocab


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda document: document.pop("special_tokens"), '"special_tokens" is missing'),
        (lambda document: document["vocab"].pop(7), r"token 7 \(counting from 0\) must have the rank 7"),
        (lambda document: document["vocab"][9].update(token_bytes="!"), "in base64"),
        (lambda document: document["vocab"][257].update(token_bytes="dGg="), "listed twice"),
        (lambda document: document["config"].update(default_vocab_size=999), "994 ids for the 259 ranks"),
        (lambda document: document["config"].update(default_num_special_tokens=2), "must be from 3"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    document = tekken_document()
    damage(document)
    with pytest.raises(TokenizerError, match=rf"document\.json: .*{message}"):
        load_document(tmp_path, document)


def test_a_cut_file_is_refused(tmp_path):
    path = write_tekken(tmp_path / "tekken.json")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(TokenizerError, match=r"tekken\.json: this is not valid JSON"):
        load(path)
