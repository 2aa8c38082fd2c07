import ctypes
import mmap
import random

import numpy as np
import pyarrow as pa
import pytest

import fastbpe_nb
from fastbpe_nb._arrow.buffers import text_buffers
from fastbpe_nb._errors import RowError
from fastbpe_nb._kernels.utf8 import PADDING

pytestmark = pytest.mark.kernel


def first_bad_row(rows):
    return next((k for k, row in enumerate(rows) if row.decode(errors="ignore").encode() != row), None)


def test_utf8_is_checked_as_python_checks_it():
    rng = random.Random(0)
    good = [char.encode() for char in "a\x80\u07ff\u0800\ud7ff\ue000\U00010000\U0010ffff"]
    leads, tails = b"\x80\xc0\xc1\xc2\xe0\xe1\xed\xf0\xf1\xf4\xf5\xff", b"a\x80\x8f\x90\x9f\xa0\xbf"
    outcomes = set()
    for _ in range(4000):
        odd = bytes([rng.choice(leads), *rng.choices(tails, k=rng.randint(0, 3))]) * (rng.random() < 0.7)
        data = b"a" * rng.randint(55, 66) + rng.choice(good) + odd + b"".join(rng.choices(good, k=rng.randint(0, 2)))
        cut = rng.choice([0, len(data), rng.randint(55, len(data))])
        rows = [data[:cut], data[cut:]]
        try:
            text_buffers(pa.array([*rows, rng.choice([b"\x80", b"\xf0"]) * 200])[:2])
            found = None
        except RowError as error:
            found = error.row
        assert found == first_bad_row(rows), rows
        outcomes.add(found)
    assert outcomes == {None, 0, 1}


@pytest.mark.parametrize("spare", [0, 1, PADDING - 1, PADDING, 3000])
def test_text_is_copied_only_if_its_padding_would_reach_the_next_page(spare):
    """That page is made unreadable, and the bytes before it are no UTF-8."""
    pages = mmap.mmap(-1, 33 * mmap.PAGESIZE)
    memory, end = np.frombuffer(pages, np.uint8), 32 * mmap.PAGESIZE - spare
    text = ("één woord " * (end // 12 - 1)).encode().rjust(end - 3) + b"end"
    memory[:], memory[:end] = 0xBF, np.frombuffer(text, np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + 32 * mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    buffers = [None, pa.py_buffer(np.array([0, end], np.int32)), pa.py_buffer(memory[:end])]
    texts = pa.Array.from_buffers(pa.string(), 1, buffers)
    assert (text_buffers(texts)[0].ctypes.data == memory.ctypes.data) == (spare >= PADDING)
    tokenizer = fastbpe_nb.train(texts=[text.decode()], merges=10)
    assert fastbpe_nb.train(texts=texts, merges=10).merges == tokenizer.merges
    assert tokenizer.encode_batch(texts).to_pylist() == [list(tokenizer.encode(text.decode()))]
