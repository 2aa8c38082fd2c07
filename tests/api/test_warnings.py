"""A warning points at the line of the user's program that caused it."""

import inspect
import warnings

import pytest

import fastbpe_nb
from fastbpe_nb import TokenizerWarning


@pytest.fixture(scope="module")
def tokenizer():
    return fastbpe_nb.train(texts=["low lower lowest"], merges=3)


def without_unknown_token(folder):
    (folder / "vocab.json").write_text('{"a": 0, "b": 1, "ab": 2}')
    (folder / "merges.txt").write_text("a b\n")
    return fastbpe_nb.load(folder, preset="words")


def written(path, content):
    path.write_bytes(content)
    return path


ONE_BAD = b'{"text": "low"}\n{"text"\n'
# Each call stands on one line, and is named by a part of its warning.
CALLS = {
    "max_length does nothing": lambda tokenizer, _: tokenizer("low", max_length=3),
    "beam_width": lambda *_: fastbpe_nb.train(texts=["low"], merges=1, beam_width=3),
    "for a title": lambda _, folder: fastbpe_nb.count_words(written(folder / "a.csv", b"Title\ntext,id\nlow,1\n")),
    "Skipped 1 bad row": lambda _, at: fastbpe_nb.count_words(written(at / "a.jsonl", ONE_BAD), on_error="skip"),
    "markers are plain text": lambda tokenizer, _: fastbpe_nb.Chat(tokenizer, "chatml"),
    "cannot spell all of 'abc'": lambda _, folder: without_unknown_token(folder).encode("abc"),
    # A batch of this size is shared among threads.
    "cannot spell all of 'abd'": lambda _, at: without_unknown_token(at).encode_batch(["abd " * 999] * 999, threads=2),
}


@pytest.mark.parametrize("message", CALLS)
def test_a_warning_points_at_the_callers_line(message, tokenizer, tmp_path):
    with pytest.warns(TokenizerWarning, match=message) as caught:
        CALLS[message](tokenizer, tmp_path)
    line = inspect.getsourcelines(CALLS[message])[1]
    assert {(each.filename, each.lineno) for each in caught} == {(__file__, line)}


def test_filters_work_as_for_any_user_warning(tokenizer):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            tokenizer("low", max_length=3)
        assert len(caught) == 1
        warnings.filterwarnings("error", category=UserWarning, module=__name__)
        with pytest.raises(TokenizerWarning):
            tokenizer("low", max_length=3)
