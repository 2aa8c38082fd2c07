"""Flags mirror the library's keywords, and the manual lists them all."""

import inspect
import re
import typing
from collections import defaultdict
from pathlib import Path

import pytest

import fastbpe_nb
from fastbpe_nb import Preset, Tokenizer
from fastbpe_nb._cli.main import COMMANDS, command_parser

# A string in `source` is a path, a sampler has a flag of its own, and a preset has several.
SPELLED_OTHERWISE = {"tokenizer", "texts", "sampling", "preset", "pair"}
CALLS = [
    ("count", "job", fastbpe_nb.count_words),
    ("train", "job", fastbpe_nb.train),
    ("train", "preset", Preset),
    ("train", "save", Tokenizer.save),
    ("prune", "job", fastbpe_nb.prune),
    ("tokenize", "job", fastbpe_nb.tokenize_dataset),
    ("mix", "job", fastbpe_nb.mix_dataset),
    ("encode", "job", Tokenizer.encode_batch),
    ("encode", "load", fastbpe_nb.load),
    ("decode", "job", Tokenizer.decode_batch),
    ("convert", "save", Tokenizer.save),
    ("evaluate", "job", fastbpe_nb.evaluate),
    ("bound", "job", fastbpe_nb.lower_bound),
    ("score", "job", fastbpe_nb.score),
]


def keywords_of(function):
    parameters = inspect.signature(function).parameters.values()
    names = {parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY}
    for parameter in parameters:
        if parameter.kind == parameter.VAR_KEYWORD:
            (options,) = typing.get_args(parameter.annotation)  # of Unpack
            names |= options.__annotations__.keys()
    return names - SPELLED_OTHERWISE


@pytest.mark.parametrize(
    ("command", "call", "function"), CALLS, ids=[f"{command}-{call}" for command, call, _ in CALLS]
)
def test_flags_mirror_keywords(command, call, function):
    actions = [action for action in command_parser(command)._actions if action.dest.startswith(f"{call}.")]
    flags = defaultdict(list)
    for action in actions:  # Two flags may set one keyword, as --parse-special and --parse-token do.
        flags[action.dest.removeprefix(f"{call}.")] += action.option_strings
    assert flags.keys() - {"preset"} == keywords_of(function)
    assert all(f"--{name.replace('_', '-')}" in spellings for name, spellings in flags.items())


@pytest.mark.parametrize("command", COMMANDS)
def test_docs_name_every_flag(command):
    pages = (Path(__file__).parents[2] / "docs").rglob("*.md")
    named = {flag for page in pages for flag in re.findall(r"(?<![\w-])--[a-z-]+", page.read_text(encoding="utf-8"))}
    flags = {flag for action in command_parser(command)._actions for flag in action.option_strings}
    assert {flag for flag in flags if flag.startswith("--") and not flag.startswith("--no-")} <= named


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(run, command):
    status, out, _ = run(command, "--help")
    assert status == 0 and out.startswith(f"usage: fastbpe-nb {command} ".encode())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trian"], "the nearest is 'train'"),
        (["encode"], "required: -t/--tokenizer"),
        (["train", "a.txt", "-o", "t.json", "--vocab", "9"], "unrecognized arguments: --vocab"),
        (["train", "a.txt", "-o", "t.json", "--vocab-size", "3,2"], "expected a whole number, not '3,2'"),
        (["train", "a.txt", "-o", "t.json", "--weights", "a.txt"], "expected KEY=FACTOR"),
        (["train", "a.txt", "-o", "t.json", "--weights", "a=1", "--weights", "a=2"], "each once"),
        (["encode", "-t", "t.json", "--dropout", "0.1", "--uniform", "1"], "not allowed with"),
        (["encode", "-t", "t.json", "--chat-template", "missing.jinja"], "cannot read missing.jinja"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(run, words, message):
    outcome = run(*words)
    assert outcome.status == 2 and message in outcome.error
