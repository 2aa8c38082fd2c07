"""A progress bar on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._errors import optional_switch

Advance = Callable[[int], None]


@contextmanager
def progress_bar(progress: bool | None, label: str, *, total: int | None, unit: str) -> Iterator[Advance]:
    """Yield `advance(n)`, which any thread may call. `progress=None` shows the bar on a terminal only."""
    progress = optional_switch("progress", progress)
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    if not progress:
        yield lambda _: None
        return
    from tqdm import tqdm

    lock = threading.Lock()
    with tqdm(desc=label, total=total, unit=unit, unit_scale=True, dynamic_ncols=True, leave=False) as bar:

        def advance(amount: int) -> None:
            with lock:
                bar.update(amount)

        yield advance
