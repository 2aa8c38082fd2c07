"""Results on standard output: tables for people, JSON for programs."""

import json
import math
import sys
import time
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from .._report.escaping import UNSAFE, visible


def write(data: str | bytes | memoryview) -> None:
    """Write UTF-8 at once, whatever the locale, and leave line ends alone."""
    sys.stdout.flush()
    rest = memoryview(data.encode() if isinstance(data, str) else data)
    while rest:  # An unbuffered stream may take only a part.
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()


def json_text(value: Any) -> str:
    """One line of strict JSON, safe on a terminal. NaN and the infinities become null."""
    text = json.dumps(_finite(value), ensure_ascii=False, default=str)
    return UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: Any) -> None:
    write(json_text(value) + "\n")


def print_summary(facts: Mapping[str, Any], sentence: str, *, as_json: bool) -> None:
    write((json_text(facts) if as_json else visible(sentence)) + "\n")


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Align rows under the keys of the first. Numbers stand right, and a null is a dash."""
    columns = []
    for name in rows[0] if rows else ():
        cells = [visible(name), *(cell_text(row[name]) for row in rows)]
        widest = max(map(display_width, cells))
        padded = [(" " * (widest - display_width(cell)), cell) for cell in cells]
        numeric = all(isinstance(row[name], int | float | None) for row in rows)
        columns.append([gap + cell if numeric else cell + gap for gap, cell in padded])
    write("".join("  ".join(line).rstrip(" ") + "\n" for line in zip(*columns, strict=True)))


def cell_text(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:#.4g}".rstrip(".")
    return f"{value:,}" if type(value) is int else visible(str(value))


def display_width(text: str) -> int:
    """In a terminal's columns: CJK takes two, and a combining mark none."""
    visible = [char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf")]
    return len(visible) + sum(unicodedata.east_asian_width(char) in "WF" for char in visible)


def throughput(text_bytes: int, started: float) -> tuple[dict[str, Any], str]:
    """Return a job's speed as facts and in words. `started` is from `time.perf_counter`."""
    seconds, megabytes = time.perf_counter() - started, text_bytes / 1e6
    facts = {"bytes": text_bytes, "seconds": round(seconds, 3), "mb_per_second": round(megabytes / seconds, 3)}
    return facts, f"{megabytes:,.1f} MB in {seconds:,.2f} s ({megabytes / seconds:,.1f} MB/s)"
