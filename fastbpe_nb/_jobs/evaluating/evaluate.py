"""Compare tokenizers on a corpus, in one pass over it."""

import os
import secrets
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..._arrow.sources import open_source
from ..._errors import TokenizerError, import_extra, require_choice
from ..._models.sampling import Sampling
from ..._progress import progress_bar
from ..._report.comparison import COLUMNS, PARITY_UNITS, Measured, comparison_table, reference_group
from ..._report.metrics import checked_number
from ..._threads import thread_count
from ..._tokenizer import Tokenizer, encoder_of
from ..runner.options import reading_from, warn_of
from ..runner.sharing import TaskMonitor
from ..runner.tasks import Task, default_task_size, plan_tasks, runner
from .measuring import Measuring, number_rows, total


def evaluate(
    tokenizers: Tokenizer | Mapping[str, Tokenizer],
    source: Any = None,
    *,
    texts: Any = None,
    column: str = "text",
    by: str | None = None,
    reference: Any = None,
    parity_per: str = "document",
    power: float = 3.0,
    sampling: Sampling | None = None,
    seed: int | None = None,
    report: str | os.PathLike[str] | None = None,
    sample: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    cluster: Any = None,
    **reading: Any,
) -> pa.Table:
    """Return a row of metrics for each tokenizer and each value of the column `by`. No special tokens are added.

    `parity` is a group's tokens per `parity_per` against those of the group `reference`. `power` is Rényi's order.
    `report` names an HTML page to write as well. It shows `sample`, or else a few lines of the corpus, split.
    `reading` is `lines`, `encoding`, `delimiter`, `quoting`, `input_format` and `on_error`.
    """
    power = checked_number("power", power)
    require_choice("parity_per", parity_per, PARITY_UNITS)
    if by is not None and (not isinstance(by, str) or by in ("tokenizer", *COLUMNS)):
        raise TokenizerError(f"by must name one column, by a name that the result does not use itself, not {by!r}.")
    if reference is not None and by is None:
        raise TokenizerError("reference is one of the groups of by=. Name the column that holds it.")
    if sample is not None and (report is None or not isinstance(sample, str)):
        raise TokenizerError("sample is a string to show on the page that report= names. Give both.")
    if report is not None:
        _require_page(report)
    options: dict[str, Any] = {"column": column, "by": by, "sampling": sampling, "seed": seed, "threads": threads}
    excerpts = report is not None and sample is None
    measured = measure(
        tokenizers,
        source,
        texts=texts,
        with_excerpts=excerpts,
        progress=progress,
        cluster=cluster,
        **options,
        **reading,
    )
    table = comparison_table(
        measured, power=power, reference=reference_group(measured, reference), parity_per=parity_per
    )
    if report is not None:
        from ..._report.page import Settings, write_page

        write_page(report, measured, table, Settings(power, parity_per, sampling, sample))
    return table


def _require_page(report: Any) -> None:
    """Before the pass over the corpus, which may be long."""
    if not isinstance(report, str | os.PathLike) or Path(report).suffix.lower() not in (".html", ".htm"):
        raise TokenizerError(f"report must be the path of a page that ends in .html, not {report!r}.")
    import_extra("matplotlib", "plot")


def measure(
    tokenizers: Any,
    source: Any,
    *,
    texts: Any = None,
    column: str = "text",
    by: Any = None,
    sampling: Any = None,
    seed: Any = None,
    with_excerpts: bool = False,
    threads: Any = None,
    progress: bool | None = None,
    cluster: Any = None,
    **reading: Any,
) -> Measured:
    named, threads = _named(tokenizers), thread_count(threads)
    seed = secrets.randbits(63) if seed is None else seed
    for name, tokenizer in named.items():
        try:
            encoder_of(tokenizer).options(False, sampling, seed)
        except TokenizerError as error:
            raise TokenizerError(f"{name}: {error}" if len(named) > 1 else str(error)) from None
    opened = open_source(
        source, texts, reading_from(column, reading, others=() if by is None else (by,))
    ).require_text()
    measuring = Measuring(named, opened.reading, by, sampling, seed, number_rows(opened), with_excerpts)
    with progress_bar(progress, "Evaluating", total=opened.size, unit="B") as advance:
        if cluster is None:
            shares = [measuring.run(opened.parts(), threads, TaskMonitor(advance))]
        else:
            with runner(cluster, threads) as workers:
                # The empty task gives an empty corpus its totals.
                tasks = chain(plan_tasks(opened, default_task_size(opened)), [Task(-1, (), 0)])
                shares = workers.reduce(measuring, tasks, advance, total)
    totals = total(shares)
    warn_of(sorted(totals.bad_rows))
    return measuring.result(totals)


def _named(tokenizers: Any) -> dict[str, Tokenizer]:
    named = {"tokenizer": tokenizers} if isinstance(tokenizers, Tokenizer) else tokenizers
    if not (isinstance(named, Mapping) and named and all(isinstance(each, Tokenizer) for each in named.values())):
        raise TokenizerError(
            f"Expected a Tokenizer or a dict of them by name, such as {{'gpt2': load(...)}}, not {tokenizers!r:.80}."
        )
    result = {str(name): tokenizer for name, tokenizer in named.items()}
    if len(result) < len(named):
        raise TokenizerError("Two tokenizers have names that are spelled alike. Give each its own.")
    return result
