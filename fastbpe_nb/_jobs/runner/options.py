"""Options that all jobs over a corpus share."""

import logging
import re
from typing import Any

from ..._arrow.parts import BadRow
from ..._arrow.reading import READ_BYTES, Reading
from ..._errors import RowError, TokenizerError, require_int, warn
from ..counting.count_columns import table_of_counts

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_LISTED = 10


def reading_from(column: str, options: dict[str, Any], chunk_bytes: int | None = None, **fixed: Any) -> Reading:
    """Check the reading options that a job passes on for its caller."""
    known = Reading().user_options()
    if unknown := sorted(set(options) - set(known)):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}. The options for reading are {', '.join(known)}.")
    return Reading(
        column=column,
        chunk_bytes=min(chunk_bytes or READ_BYTES, READ_BYTES),
        from_mapping=table_of_counts,
        **options,
        **fixed,
    )


def byte_count(name: str, value: int | str) -> int:
    """Read a size such as 4096, "500MB" or "1.5 GiB"."""
    if isinstance(value, str):
        if not (size := re.fullmatch(r"\s*(\d{1,18}(?:\.\d*)?)\s*([kmgt]?)(i?)b?\s*", value.lower())):
            raise TokenizerError(f'{name} must be a number of bytes or a size such as "500MB", not {value!r}.')
        value = int(float(size[1]) * (1024 if size[3] else 1000) ** _UNITS[size[2]])
    return require_int(name, value, 1)


def warn_of(bad_rows: list[BadRow], rest: str = "The logger fastbpe_nb lists them all, at the level INFO.") -> None:
    for bad in bad_rows:
        logging.getLogger("fastbpe_nb").info("Skipped %s", RowError(bad.row, bad.problem, bad.file))
    if bad_rows:
        listed = "".join(f"\n  {RowError(bad.row, bad.problem, bad.file)}" for bad in bad_rows[:_LISTED])
        more = f"\n  {rest}" if len(bad_rows) > _LISTED else ""
        warn(f"Skipped {len(bad_rows):,} bad row{'s' * (len(bad_rows) > 1)}:{listed}{more}")
