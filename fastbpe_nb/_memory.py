"""How much memory there is, and arrays for kernels that jump about in them."""

import mmap
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ._threads import control_groups

HUGE_PAGE = 1 << 21


@cache
def machine_memory(root: Path = Path("/")) -> int:
    """In bytes. A container may allow less than the machine has."""
    limits = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE if hasattr(os, "sysconf") else sys.maxsize]
    for folder in control_groups(root, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):  # cgroup v2, and v1
            with suppress(OSError, ValueError):  # No limit is "max".
                limits.append(int((folder / name).read_text()))
    return min(limits)


def zeros(size: int, dtype: Any, huge_from: int = 0) -> np.ndarray:
    """Like `np.zeros`, but on huge pages where Linux has them, unless it is under 256 kB or `huge_from` bytes.

    Pages that are never touched cost nothing, and all go back to the system with the array.
    """
    length = int(size) * np.dtype(dtype).itemsize
    if length < HUGE_PAGE // 8 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.zeros(size, dtype)
    pages = mmap.mmap(-1, length + 2 * HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    if length >= huge_from:
        with suppress(OSError):  # a kernel built without them
            pages.madvise(mmap.MADV_HUGEPAGE)
    address = np.frombuffer(pages, np.uint8).ctypes.data
    return np.frombuffer(pages, dtype, size, offset=-address % HUGE_PAGE)


def grown(array: np.ndarray, size: int) -> np.ndarray:
    """Return the array if it has that size, or else a copy that is at least twice as long."""
    if size <= len(array):
        return array
    larger = zeros(max(size, 2 * len(array)), array.dtype)
    larger[: len(array)] = array
    return larger
