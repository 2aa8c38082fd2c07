"""Rows of ids, as every layer hands them on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.jit import Int32s, Int64s


class IdRows(NamedTuple):
    """Row r has ids[offsets[r] : offsets[r + 1]]. `spans` and `mask` have an entry for each id."""

    ids: Int32s
    offsets: Int64s
    spans: Int32s | None = None  # the bytes of its row that the id stands for
    mask: NDArray[np.int8] | None = None  # 1 where a model is trained on the id
