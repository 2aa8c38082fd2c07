"""Count the words of a corpus, for a count table or for training."""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..._arrow.parts import BadRow, require_text
from ..._arrow.sources import open_source
from ..._errors import TokenizerError, require_int, warn
from ..._kernels.corpus.sorted_counts import Counts
from ..._kernels.jit import Int64s
from ..._presets import Preset, as_preset
from ..._progress import progress_bar
from ..._storage.locations import File, locate
from ..._threads import thread_count
from ..runner.options import byte_count, reading_from, warn_of
from ..runner.sharing import TaskMonitor
from .count_columns import COUNT_TABLE
from .count_lists import refuse_count_lists
from .count_table import Steps, marked, recorded_preset, settle_preset, steps_of, write_counts
from .sorted_counts import SCHEMA, Batches, added_in_passes, joined, read_run, taken, to_arrow
from .tally import Counting, occurring_bytes
from .weights import plan_weights, scaled

MEMORY_PER_THREAD = 1 << 30


class _Default(str):
    """Tells the default preset, which gives way to a count table's, from one that the caller chose."""


_BYTES = _Default("bytes")


@dataclass
class Counted:
    preset: Preset | Steps
    batches: Batches
    rows: int
    text_bytes: int
    bad_rows: list[BadRow]
    inputs: list[File]
    words: int = 0  # these two grow as the batches are read
    distinct: int = 0


def count_words(
    source: Any = None,
    *,
    texts: Any = None,
    preset: str | Preset | None = _BYTES,
    column: str = "text",
    weights: Any = None,
    temperature: float | None = None,
    by: str | None = None,
    min_word_count: int = 1,
    max_words: int | None = None,
    memory: int | str | None = None,
    work_dir: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    cluster: Any = None,
    **reading: Any,
) -> pa.Table:
    """Return the distinct words of a corpus and their counts, sorted by the words' bytes.

    The table records its preset, and `train` takes it in place of the corpus. Count tables among the sources add up.
    Past `memory`, counts spill to disk. With `work_dir`, a job that was stopped resumes.
    `reading` is `lines`, `encoding`, `delimiter`, `quoting`, `input_format` and `on_error`.

        >>> count_words(texts=["to be or not to be"], preset="words").to_pydict()
        {'word': ['be', 'not', 'or', 'to'], 'count': [2, 1, 1, 2]}
    """
    with counted_words(
        source,
        texts,
        preset=None if preset is _BYTES else preset,
        column=column,
        weights=weights,
        temperature=temperature,
        by=by,
        min_word_count=min_word_count,
        max_words=max_words,
        memory=memory,
        work_dir=work_dir,
        threads=threads,
        progress=progress,
        cluster=cluster,
        **reading,
    ) as counted:
        assert isinstance(counted.preset, Preset)
        return pa.Table.from_batches([to_arrow(joined(counted.batches))], marked(SCHEMA, counted.preset))


def count_to_file(source: Any, dest: Any, *, texts: Any = None, **options: Any) -> Counted:
    """Like `count_words`, but stream the table to a Parquet or Arrow file, so that it need not fit in memory."""
    target = File(**vars(locate(dest)))
    if target.format not in ("parquet", "arrow") or target.codec:
        raise TokenizerError(f"{target.name}: a count table is saved as .parquet or .arrow. Give it such a name.")
    with counted_words(source, texts, output=target.name, **options) as counted:
        assert isinstance(counted.preset, Preset)
        write_counts(map(to_arrow, counted.batches), marked(SCHEMA, counted.preset), target)
    return counted


def training_words(source: Any, texts: Any, **options: Any) -> tuple[Any, pa.LargeStringArray, Int64s]:
    """Return the preset, the words sorted by their bytes, and their counts. The options are `counted_words`'s."""
    start = time.perf_counter()
    with counted_words(source, texts, **options) as counted:
        counts = joined(counted.batches)
    seconds, megabytes = time.perf_counter() - start, counted.text_bytes / 1e6
    logging.getLogger("fastbpe_nb").info(
        f"Counted {counted.rows:,} rows, {megabytes:,.1f} MB in {seconds:.2f} s ({megabytes / seconds:,.1f} MB/s): "
        f"{counted.distinct:,} distinct words."
    )
    return counted.preset, to_arrow(counts)["word"], counts.counts


@contextmanager
def counted_words(
    source: Any,
    texts: Any,
    *,
    preset: str | Preset | None = None,
    default_preset: Preset | Steps = Preset(),  # noqa: B008
    column: str = "text",
    weights: Any = None,
    temperature: float | None = None,
    by: str | None = None,
    min_word_count: int | None = 1,
    max_words: int | None = None,
    memory: int | str | None = None,
    work_dir: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    cluster: Any = None,
    output: str | None = None,
    **reading: Any,
) -> Iterator[Counted]:
    """Count a source. The batches may lie on disk, and can be read until the block ends."""
    threads = thread_count(threads)
    min_word_count = require_int("min_word_count", 1 if min_word_count is None else min_word_count)
    max_words = None if max_words is None else require_int("max_words", max_words, 1)
    budget = MEMORY_PER_THREAD if memory is None else byte_count("memory", memory) // (1 if cluster else threads)
    asked = None if preset is None else as_preset(preset)
    how = reading_from(column, reading, stand_in=COUNT_TABLE)
    opened = open_source(source, texts, how, None if work_dir is None else locate(work_dir))
    if any(file.name == output for file in opened.files):
        raise TokenizerError(f"{output} is one of the inputs. Write the counts to another file.")
    refuse_count_lists(opened)
    recorded: dict[Preset, str] = {}
    for schema, name in opened.schemas():
        if not how.takes_stand_in(schema.names):
            require_text(schema, how, name)
        elif found := recorded_preset(schema, name):
            recorded.setdefault(found, name)
    chosen = settle_preset(asked, default_preset, recorded)
    counting = Counting(opened.reading, steps_of(chosen), plan_weights(opened, weights, temperature, by), budget)
    if opened.size is not None and opened.size < opened.reading.chunk_bytes and not any(f.codec for f in opened.files):
        threads = 1

    with ExitStack() as stack:
        scratch = locate(stack.enter_context(tempfile.TemporaryDirectory(prefix="fastbpe_nb-")))
        with progress_bar(progress, "Counting", total=opened.size, unit="B") as advance:
            if work_dir is None and cluster is None:
                tally = counting(opened.parts(), scratch, threads, TaskMonitor(advance))
            else:
                from .count_tasks import count_in_tasks

                job = count_in_tasks(counting, opened, scratch, work_dir, cluster, threads, advance)
                tally, scratch = stack.enter_context(job)
        tally.bad_rows.sort()
        warn_of(tally.bad_rows)
        factors = counting.mixing.factors(tally.sizes)
        groups = [
            scaled(added_in_passes(list(map(read_run, tally.runs.pop(group))), scratch), factors[group])
            for group in sorted(tally.runs)
        ]
        counted = Counted(chosen, iter(()), tally.rows, tally.text_bytes, tally.bad_rows, opened.files)
        counted.batches = _bounded(_totalled(added_in_passes(groups, scratch), counted), min_word_count, max_words)
        yield counted


def _totalled(batches: Batches, counted: Counted) -> Batches:
    for batch in batches:
        counted.distinct += len(batch.counts)
        counted.words += int((batch.counts >> 32).sum()) * 2**32 + int((batch.counts & 0xFFFFFFFF).sum())
        yield batch
    if not counted.distinct:
        names = ", ".join(file.name for file in counted.inputs[:3]) or "the source"
        raise TokenizerError(f"The corpus is empty: there are no words in {names}. Check the source and its column.")


def _bounded(batches: Batches, min_count: int, max_words: int | None) -> Batches:
    """Keep the most frequent words, and among equals those that sort first. At most twice `max_words` are held."""
    if min_count <= 1 and max_words is None:
        yield from batches
        return
    held: list[Counts] = []
    all_words = all_bytes = kept_words = kept_bytes = held_words = 0
    for batch in batches:
        all_words, all_bytes = all_words + len(batch.counts), all_bytes + occurring_bytes(batch)
        kept = taken(batch, np.flatnonzero(batch.counts >= min_count))
        if max_words is None:
            kept_words, kept_bytes = kept_words + len(kept.counts), kept_bytes + occurring_bytes(kept)
            yield kept
            continue
        held.append(kept)
        held_words += len(kept.counts)
        if held_words > 2 * max_words:
            held, held_words = [_most_frequent(joined(held), max_words)], max_words
            min_count = int(held[0].counts.min()) + 1
    if max_words is not None:
        kept = _most_frequent(joined(held), max_words)
        kept_words, kept_bytes = len(kept.counts), occurring_bytes(kept)
        yield kept
    if not kept_words:
        raise TokenizerError(f"No word occurs min_word_count={min_count} times. Lower it.")
    if kept_words < all_words:
        warn(
            f"Left out {all_words - kept_words:,} of {all_words:,} distinct words, which make "
            f"{1 - kept_bytes / all_bytes:.2%} of the text. Lower min_word_count or raise max_words to keep more."
        )


def _most_frequent(counts: Counts, words: int) -> Counts:
    if len(counts.counts) <= words:
        return counts
    lowest = np.partition(counts.counts, -words)[-words]
    chosen = counts.counts > lowest
    chosen[np.flatnonzero(counts.counts == lowest)[: words - np.count_nonzero(chosen)]] = True
    return taken(counts, np.flatnonzero(chosen))
