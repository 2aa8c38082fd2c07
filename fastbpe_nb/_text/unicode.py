"""Unicode data as tokenizers 0.23 has it, from the table that `scripts/make_unicode_table.py` writes.

Python, `regex` and Arrow each follow another Unicode version, so none of them may decide an id.
"""

from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

TABLE_PATH = Path(__file__).with_name("unicode.npz")


@cache
def _arrays() -> Any:
    return np.load(BytesIO(TABLE_PATH.read_bytes()))


@cache
def table(name: str) -> NDArray[Any]:
    """Read one array of the table. Callers share it, so it is read-only."""
    array: NDArray[Any] = _arrays()[name]
    array.flags.writeable = False
    return array


def code_points(name: str) -> NDArray[np.int32]:
    """Return a class of characters as sorted, inclusive ranges, shape (n, 2). An unknown name raises KeyError."""
    return table(f"class.{name}")
