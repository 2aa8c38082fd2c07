"""Run a filter over a stream of lines: in batches when they pour in, at once when they trickle."""

import codecs
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

from .._errors import RowError, TokenizerError
from .._report.escaping import visible
from .output import write

BATCH_BYTES = 1 << 23
MAX_LINE_BYTES = 1 << 30
# A writer that has just sent a full block is likely to send more within a moment.
_BLOCK_BYTES, _MOMENT = 4096, 0.005

Filter = Callable[[bytes, int], bytes]
"""Takes lines that all end in a newline, and the number of lines before them. Returns lines that do too.

A RowError counts from the first of these lines.
"""


def input_name(path: str) -> str:
    return "Standard input" if path == "-" else path


def opened(path: str) -> Any:
    return nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb")


def run_filter(path: str, convert: Filter) -> None:
    """The output ends in a newline if the input does, so that a filter and its inverse give the input back."""
    done = 0
    with opened(path) as stream:
        try:
            for batch in line_batches(stream):
                if batch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise RowError(0, "the text is in UTF-16. Convert it to UTF-8 first, as `iconv -f UTF-16` does.")
                ended = batch.endswith(b"\n")
                show(convert(batch if ended else batch + b"\n", done), ended=ended)
                done += batch.count(b"\n")
        except RowError as error:
            raise TokenizerError(f"{input_name(path)}, line {done + error.row + 1}: {error.problem}") from None


def show(lines: bytes, *, ended: bool = True) -> None:
    """A pipe or a file gets the very bytes. A terminal gets whole lines, and nothing that could steer it."""
    if sys.stdout.isatty():
        write(visible(lines.decode(errors="replace"), keep="\n\t"))
    else:
        write(lines if ended else memoryview(lines)[:-1])


def line_batches(stream: Any) -> Iterator[bytes]:
    """Yield whole lines, as many as have arrived. Only the last batch may lack its newline."""
    held = bytearray()
    whole = 0  # held[:whole] is whole lines
    while block := stream.read1(BATCH_BYTES):
        if (last := block.rfind(b"\n")) >= 0:
            whole = len(held) + last + 1
        held += block
        if len(held) - whole > MAX_LINE_BYTES:
            raise TokenizerError("A line is over the limit of 1 GiB. Cut it into several.")
        patience = _MOMENT if len(block) >= _BLOCK_BYTES else 0
        if whole and (len(held) >= BATCH_BYTES or not _has_more(stream, patience)):
            yield bytes(memoryview(held)[:whole])
            held, whole = held[whole:], 0
    if held:
        yield bytes(held)


def _has_more(stream: Any, within: float) -> bool:
    try:
        return bool(select.select([stream], [], [], within)[0])
    except OSError:  # Windows can only wait for sockets.
        return False
