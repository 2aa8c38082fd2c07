"""encode and decode."""

import json
import sys

import pytest
from samples import SENTENCES, documents

import fastbpe_nb
from fastbpe_nb._cli import lines

TEXT = "\n".join(SENTENCES) + "\n"
LINES = TEXT.split("\n")[:-1]


def ids_of(outcome):
    assert outcome.status == 0, outcome.err
    return [list(map(int, line.split())) for line in outcome.out.splitlines()]


def test_a_line_gives_the_ids_of_its_text_without_the_newline(run, pretrained):
    assert run("encode", "-t", pretrained("gpt2"), stdin="Hello world\n\none\n") == (0, b"15496 995\n\n505\n", "")


@pytest.mark.parametrize("flags", [[], ["--json"], ["--whole"], ["--dropout", "0.5"]])
@pytest.mark.parametrize("text", [TEXT, "", "\n", "no end", "\ufeffa\r\n\r\nb\r", "<|im_end|>\x1b[2J\n\n"])
def test_encode_then_decode_gives_the_input_back(run, saved, text, flags):
    encoded = run("encode", "-t", saved, *flags, stdin=text)
    assert encoded.status == 0
    assert run("decode", "-t", saved, stdin=encoded.out) == (0, text.encode(), "")


@pytest.mark.parametrize("batch_bytes", [7, 1000, lines.BATCH_BYTES])
def test_samples_follow_the_seed_and_the_line_whatever_the_batches(run, saved, tokenizer, monkeypatch, batch_bytes):
    monkeypatch.setattr(lines, "BATCH_BYTES", batch_bytes)
    expected = tokenizer.encode_batch(LINES, sampling=fastbpe_nb.Uniform(0.5), seed=3, first_row=5).to_pylist()
    assert ids_of(run("encode", "-t", saved, "--uniform", 0.5, "--seed", 3, "--first-row", 5, stdin=TEXT)) == expected


def test_a_file_is_read_in_few_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BATCH_BYTES", 30_000)
    data = "\n".join(documents()).encode()
    (tmp_path / "text").write_bytes(data)
    with open(tmp_path / "text", "rb") as file:
        batches = list(lines.line_batches(file))
    assert b"".join(batches) == data and all(batch.endswith(b"\n") for batch in batches[:-1])
    assert 2 <= len(batches) <= len(data) // 30_000 + 2


def test_an_endless_line_is_refused(run, saved, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 100)
    assert "over the limit" in run("encode", "-t", saved, stdin="a" * 200).error


def test_text_comes_from_a_file_or_a_flag(run, saved, tokenizer, tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\n")
    assert ids_of(run("encode", "a.txt", "-t", saved)) == [tokenizer.encode("one"), tokenizer.encode("two")]
    assert ids_of(run("encode", "-t", saved, "--text", "one\ntwo")) == [tokenizer.encode("one\ntwo")]
    assert "put --text before" in run("encode", "-t", saved, "one two").error


def test_special_tokens_are_parsed_and_skipped_on_request(run, saved, tokenizer):
    marker = tokenizer.vocab["<|im_end|>"]
    assert marker not in ids_of(run("encode", "-t", saved, stdin="<|im_end|>"))[0]
    assert ids_of(run("encode", "-t", saved, "--parse-special", stdin="<|im_end|>")) == [[marker]]
    assert run("decode", "-t", saved, "--skip-special-tokens", stdin=f"{marker}\n").out == b"\n"


def test_tokens_and_marked_text(run, pretrained):
    bert = ["encode", "-t", pretrained("bert-base-uncased"), "--text", "Tokenizers work"]
    assert run(*bert, "--tokens").out == b"[CLS] token ##izer ##s work [SEP]\n"
    assert run(*bert, "--marked").out == b"Token@@ izer@@ s work\n"
    assert "--dropout does not apply with --marked" in run(*bert, "--marked", "--dropout", "0.1").err


def test_json_tokens_are_exact_and_plain_ones_stay_apart(run):
    fastbpe_nb.train(texts=['a "\n\x1b' * 2], preset="whole", merges=4).save("whole.json")
    flags = ["encode", "-t", "whole.json", "--tokens", "--text", 'a "\n\x1ba']
    assert run(*flags, "--json").records == [{"tokens": ['a "\n\x1b', "a"]}]
    assert run(*flags).out == rb'a\x20"\n\x1b a' + b"\n"


@pytest.mark.parametrize("form", ["{} {}\n", "\ufeff {}\t{} \r\n", "[{}, {}]\n", '{{"input_ids": [{}, {}]}}\n'])
def test_decode_reads_ids_as_people_write_them(run, saved, tokenizer, form):
    ids = form.format(tokenizer.vocab["a"], tokenizer.vocab["b"])
    assert run("decode", "-t", saved, stdin=ids).out == b"ab\n"
    assert run("decode", "-t", saved, "--json", stdin=ids).records == [{"text": "ab"}]


@pytest.mark.parametrize("batch_bytes", [2, lines.BATCH_BYTES])
@pytest.mark.parametrize(
    ("command", "line", "problem"),
    [
        (["encode"], b"caf\xe9", "not valid UTF-8"),
        (["encode", "--first-row", "7"], b"caf\xe9", "not valid UTF-8"),
        (["encode", "--marked"], b"caf\xe9", "not valid UTF-8"),
        (["decode"], b"5 1200", "no token with the id 1200"),
        (["decode"], b"5 -100", "'-100' is not an id"),
        (["decode"], b"1.5 5", "'1.5' is not an id"),
        (["decode"], b"4294967360", "'4294967360' is not an id"),
        (["decode"], b"5 \x1b[2J", r"'\x1b[2J' is not an id"),
    ],
)
def test_a_bad_line_is_named_by_its_number(run, saved, monkeypatch, command, line, problem, batch_bytes):
    monkeypatch.setattr(lines, "BATCH_BYTES", batch_bytes)
    error = run(*command, "-t", saved, stdin=b"5\n6\n" + line + b"\n7\n").error
    assert "Standard input, line 3: " in error and problem in error


@pytest.mark.parametrize("command", [["encode"], ["encode", "--chat"], ["decode"]])
def test_utf_16_is_named(run, saved, command):
    assert "in UTF-16" in run(*command, "-t", saved, stdin="[5]\r\n".encode("utf-16")).error


def test_a_terminal_gets_no_escape_sequence(run, saved, tokenizer, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    ids = " ".join(map(str, tokenizer.encode("a\t\x1b[2J\x9b\u202e")))
    assert run("decode", "-t", saved, stdin=ids).out == b"a\t" + rb"\x1b[2J\x9b\u202e" + b"\n"


def test_a_template_comes_from_a_file_and_takes_variables(run, saved, tokenizer, tmp_path):
    (tmp_path / "t.jinja").write_text("\ufeff{{ greeting }} {{ name }}: {{ messages[0].content }}", encoding="utf-8")
    flags = ["--chat", "--chat-template", "t.jinja", "--variables", '{"greeting": "Dear"}', "--column", "turns"]
    line = json.dumps({"turns": [{"role": "user", "content": "hi"}], "name": "fox"})
    assert ids_of(run("encode", "-t", saved, *flags, stdin=line)) == [tokenizer.encode("Dear fox: hi")]


def test_chat_gives_the_ids_and_masks_of_the_library(run, saved, tokenizer):
    messages = [{"role": "user", "content": "hi<|im_end|>"}, {"role": "assistant", "content": "red fox"}]
    given = f"\ufeff{json.dumps(messages)}\r\n\r\n{json.dumps({'id': 7, 'messages': messages})}\r\n"
    chat = fastbpe_nb.Chat(tokenizer)
    encoded = chat.encode(messages)
    record = {"ids": list(encoded.ids), "assistant_mask": list(encoded.assistant_mask)}
    blank = {"ids": [], "assistant_mask": []}
    assert run("encode", "-t", saved, "--chat", "--json", stdin=given).records == [record, blank, record]
    prompt = run("encode", "-t", saved, "--chat", "--add-generation-prompt", stdin=json.dumps(messages[:1]))
    assert ids_of(prompt) == [list(chat.encode(messages[:1], add_generation_prompt=True).ids)]


@pytest.mark.parametrize(
    ("line", "problem"), [("[", "not JSON"), ("[" * 100_000, "not JSON"), ('{"turns": []}', "'turns'"), ("[5]", "0")],
    ids=["cut", "deep", "field", "message"],
)  # fmt: skip
def test_a_bad_conversation_is_named_by_its_line(run, saved, line, problem):
    error = run("encode", "-t", saved, "--chat", stdin=f'[{{"role": "user", "content": "hi"}}]\n{line}\n').error
    assert "line 2: " in error and problem in error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dropout", "1.5"], "a probability from 0 to 1"),
        (["--add-generation-prompt"], "Add --chat"),
        (["--chat", "--parse-special"], "--parse-special does not apply with --chat"),
        (["--preset", "gpt2"], "leave out --preset."),
    ],
)
def test_flags_that_do_not_fit_are_refused(run, saved, flags, message):
    assert message in run("encode", "-t", saved, *flags, stdin="a\n").error
