"""A word so long that merging it takes seconds does not hold up Ctrl-C, or the end of a job that has failed."""

import signal
import threading

import pytest

import fastbpe_nb
from fastbpe_nb import _threads

WORD = "a" * 3_000_000


@pytest.fixture(scope="module")
def tokenizer():
    return fastbpe_nb.train(texts=["aaaa"], merges=2)


def test_a_signal_is_handled_within_the_kernel_and_the_tokenizer_works_on(tokenizer, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_threads, "raise_if_stopped", lambda: signal.default_int_handler(signal.SIGINT, None))
        tokenizer.encode(WORD)
    assert tokenizer.encode(WORD) == tokenizer.encode("aaaa") * (len(WORD) // 4)


def test_a_worker_gives_up_when_its_job_is_stopped(tokenizer):
    stop, finished = threading.Event(), []

    def work(word):
        stop.set()
        finished.append(tokenizer.encode_batch([word, word + "a"], threads=2))

    with pytest.raises(_threads.Stopped):
        _threads.unordered_map(work, [WORD + "aa"], 2, stop)
    assert not finished
