"""Machine operations that Numba lacks. `compiler.operations` has them in portable LLVM, for any processor.

Positions count elements of the array. Wide accesses are unaligned and little-endian.
"""

from typing import Any

from .jit import Bytes, Int32s, intrinsic

LANES = 32


@intrinsic
def load64(array: Any, position: int) -> Any:
    """The 8 bytes from a position on."""


@intrinsic
def store64(array: Any, position: int, value: int) -> None:
    """Write 8 bytes."""


@intrinsic
def copy16(target: Any, at: int, source: Any, position: int) -> None:
    """Copy 16 bytes, whatever the arrays' types."""


@intrinsic
def or16(target: Any, at: int, one: Any, position: int, other: Any, other_position: int) -> None:
    """Write the bitwise or of two stretches of 16 bytes."""


@intrinsic
def differ16(one: Any, position: int, other: Any, other_position: int) -> Any:
    """1 if two stretches of 16 bytes differ, and else 0."""


@intrinsic
def bytes_between(text: Bytes, position: int, low: int, high: int) -> Any:
    """Bit i says whether low <= text[position + i] <= high, for 64 bytes."""


@intrinsic
def flag_bits(array: Any, position: int, flag: int) -> Any:
    """Bit i says whether the low byte of array[position + i] has the flag, for 64 numbers of 16 bits."""


@intrinsic
def least_gap(array: Int32s, position: int, count: int, floor: int) -> Any:
    """The least of (array[position + k] - floor) mod 2**32 for k < min(count, LANES). It reads LANES int32."""


@intrinsic
def prefetch(array: Any, position: int) -> None:
    """Start to fetch an element into the processor's cache. The position may be outside the array."""


@intrinsic
def trailing_zeros(bits: int) -> Any:
    """64 for 0."""


@intrinsic
def leading_zeros(bits: int) -> Any:
    """64 for 0."""


@intrinsic
def count_bits(bits: int) -> Any:
    """How many are set."""


@intrinsic
def clear_lowest_bit(bits: int) -> Any:
    """The lowest that is set."""


@intrinsic
def shift_right(bits: int, count: int) -> Any:
    """Shift zeros in, where `>>` would repeat the sign."""


@intrinsic
def select(condition: int, if_true: int, if_false: int) -> Any:
    """Choose without a branch, for conditions that the processor cannot predict."""


@intrinsic
def folded_product(first: int, second: int) -> Any:
    """The two halves of the 128-bit product, xored: every bit of it depends on every bit of both factors."""


@intrinsic
def load_shared(array: Any, position: int) -> Any:
    """Read a uint32 that other threads write. What a thread wrote before it set this with `claim` can then be read."""


@intrinsic
def claim(array: Any, position: int, value: int) -> Any:
    """Set a uint32 if it is 0, as one step for all threads. Return whether it was."""


@intrinsic
def fetch_add(array: Any, position: int, amount: int) -> Any:
    """Add to an int64, as one step for all threads. Return what it was before."""


@intrinsic
def check_interruption() -> None:
    """Let Ctrl-C end a kernel that may run for long, on any thread. It takes the GIL, so call it seldom."""
