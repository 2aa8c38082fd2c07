import random

import pyarrow as pa
import pytest

from fastbpe_nb._arrow.buffers import text_buffers
from fastbpe_nb._errors import RowError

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
