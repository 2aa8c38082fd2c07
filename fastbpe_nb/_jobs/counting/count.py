"""Count the words of a corpus, for a count table or for training."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack, cast

import numpy as np
import pyarrow as pa

from ..._arrow.buffers import LARGE_CHUNK_BYTES, LARGE_INPUT_BYTES
from ..._errors import TokenizerError, byte_count, require_int, require_known_keywords, warn
from ..._kernels.corpus.sorted_counts import Counts
from ..._memory import machine_memory
from ..._presets import Preset, as_preset
from ..._runner.corpus_job import warn_of
from ..._sources.corpus import Corpus, open_corpus
from ..._sources.parts import require_text
from ..._sources.source import ReadOptions
from ..._storage.locations import File, Location, locate
from ..._text.word_order import taken
from ..._threads import thread_count
from ..._types import Cluster, PresetName, ReadingOptions, Sources, StrPath, Texts
from .count_table import (
    Steps,
    is_count_table,
    marked,
    recorded_preset,
    refuse_count_lists,
    refuse_unparsed_counts,
    settle_preset,
    steps_of,
    text_or_counts,
    write_counts,
)
from .count_tasks import tallied
from .counted import Counted
from .markers import Markers, markers_of_preset
from .options import CountingOptions, counting_defaults
from .sample import Sampled
from .sorted_counts import (
    SCHEMA,
    Batches,
    SortedCounts,
    added_in_passes,
    batches_of,
    in_small_batches,
    joined,
    spill,
    to_arrow,
)
from .tally import THREAD_BYTES, Counting, Tally, occurring_bytes
from .weights import plan_weights, scaled, value_of

MEMORY_PER_THREAD = 1 << 30


class _Default(str):
    """Tells the default preset, which gives way to a count table's, from one that the caller chose."""


DEFAULT_PRESET = cast(PresetName, _Default("bytes"))


def count_words(
    source: Sources | None = None,
    *,
    texts: Texts | None = None,
    preset: PresetName | Preset | None = DEFAULT_PRESET,
    column: str = "text",
    parse_special: bool | Collection[str] = False,
    threads: int | None = None,
    progress: bool | None = None,
    cluster: Cluster | None = None,
    **counting: Unpack[CountingOptions],
) -> pa.Table:
    """Return the distinct words of a corpus and their counts, sorted by the words' bytes.

    The table records its preset, and `train` takes it in place of the corpus. So you can read a corpus once, and
    train on it many times.

    Parameters
    ----------
    source
        A path, a folder, a glob or a URI; Arrow data or a data frame; a `{word: count}` mapping; or a list of these.
        Count tables among the sources add up.
    texts
        Python strings, in place of `source`.
    preset
        How text is normalized and split into words. A count table brings its own.
    column
        The column that holds the text.
    parse_special
        For a corpus that spells out special tokens: True for the preset's, or any tokens in a list. They are not
        counted, and no word spans one.
    threads
        By default, as many as there are cores.
    progress
        Whether to show a progress bar. By default, only on a terminal.
    cluster
        A Dask client, a scheduler's address or "local", to count on its workers.
    weights
        Factors on the counts: a list with one for each source, or a mapping from sources or from values of `by`.
    temperature
        Derive the weights, so that each source's share follows its size to the power of 1 / temperature.
    by
        The column, such as the language, whose values `weights` or `temperature` apply to.
    min_word_count
        Leave out words that are rarer than this. The default is 1.
    max_words
        Keep only this many of the most frequent words.
    memory
        The budget for counting, such as "4GB". Past it, counts spill to disk. The default is 1 GiB a thread, and at
        most half of the machine's.
    work_dir
        A folder that keeps finished counts, so that the same call resumes after it was stopped.
    lines
        Read each line of a text file as a document. By default the whole file is one.
    encoding
        Of text, CSV and JSON Lines files. The default is UTF-8.
    delimiter, quoting
        For CSV and TSV: the character between fields ("tab" for a tab), and whether `"` quotes them.
    input_format
        The files' format, where their names do not tell it.
    on_error
        "stop" (the default) raises at a bad row. "skip" leaves such rows out, and warns of them.

    Examples
    --------
    >>> fastbpe_nb.count_words(texts=["to be or not to be"], preset="words").to_pydict()
    {'word': ['be', 'not', 'or', 'to'], 'count': [2, 1, 1, 2]}
    """
    require_known_keywords(count_words, counting, CountingOptions)
    asked = None if preset is DEFAULT_PRESET else preset
    with counted_words(
        source,
        texts,
        preset=asked,
        column=column,
        parse_special=parse_special,
        threads=threads,
        progress=progress,
        cluster=cluster,
        **counting,
    ) as counted:
        assert isinstance(counted.preset, Preset)
        return pa.Table.from_batches(
            [to_arrow(joined(counted.batches))], marked(SCHEMA, counted.preset, counted.markers)
        )


def count_to_file(source: Sources | None, dest: StrPath, *, texts: Texts | None = None, **options: Any) -> Counted:
    """Like `count_words`, but stream the table to a Parquet or Arrow file, so that it need not fit in memory."""
    target = File(**vars(locate(dest)))
    if target.format not in ("parquet", "arrow") or target.codec:
        raise TokenizerError(f"{target.name}: a count table is saved as .parquet or .arrow. Give it such a name.")
    with counted_words(source, texts, output=target.name, **options) as counted:
        assert isinstance(counted.preset, Preset)
        write_counts(map(to_arrow, counted.batches), marked(SCHEMA, counted.preset, counted.markers), target)
    return counted


@contextmanager
def counted_words(
    source: Sources | None,
    texts: Texts | None,
    *,
    preset: str | Preset | None = None,
    default_preset: Preset | Steps = Preset(),  # noqa: B008
    column: str = "text",
    threads: int | None = None,
    progress: bool | None = None,
    cluster: Cluster | None = None,
    parse_special: object = False,
    markers_of: Callable[[Any, object], Markers] = markers_of_preset,
    output: str | None = None,
    keep_groups: bool = False,
    sample_bytes: int = 0,
    **given: Unpack[CountingOptions],
) -> Iterator[Counted]:
    """Count a source. The batches may lie on disk, and can be read until the block ends.

    `markers_of` gets the preset, once that is settled, and `parse_special`.
    """
    options: dict[str, Any] = counting_defaults() | dict(given)
    threads = thread_count(threads)
    min_count = 1 if options["min_word_count"] is None else require_int("min_word_count", options["min_word_count"])
    max_words = None if options["max_words"] is None else require_int("max_words", options["max_words"], 1)
    memory = None if options["memory"] is None else byte_count("memory", options["memory"])
    threads, budget = (threads, memory or MEMORY_PER_THREAD) if cluster else _shared_out(memory, threads)
    work_dir = None if options["work_dir"] is None else locate(options["work_dir"])
    asked = None if preset is None else as_preset(preset)
    reading = {name: options[name] for name in ReadingOptions.__annotations__}

    opened = open_corpus(source, texts, ReadOptions.of(column, reading), text_or_counts(), work_dir)
    if work_dir is None and (opened.size or 0) > LARGE_INPUT_BYTES:  # A folder's tasks must stay as they were planned.
        opened = replace(opened, request=replace(opened.request, chunk_bytes=LARGE_CHUNK_BYTES))
    if any(file.name == output for file in opened.files):
        raise TokenizerError(f"{output} is one of the inputs. Write the counts to another file.")
    refuse_count_lists(opened)
    chosen = settle_preset(asked, default_preset, _recorded_presets(opened))
    weights = plan_weights(opened, options["weights"], options["temperature"], options["by"], keep_groups)
    if sample_bytes and any(map(is_count_table, opened.inputs)):
        raise TokenizerError("superwords needs the text: a count table has lost the order of words. Give the corpus.")
    markers = markers_of(chosen, parse_special)
    if markers:
        refuse_unparsed_counts(opened)
    counting = Counting(
        steps_of(chosen), weights, opened.request, budget, Sampled(sample_bytes) if sample_bytes else None, markers
    )

    with tallied(counting, opened, work_dir, cluster, 1 if _is_tiny(opened) else threads, progress) as (tally, scratch):
        tally.bad_rows.sort()
        warn_of(tally.bad_rows)
        factors = weights.factors(tally.sizes)
        counted = Counted(chosen, iter(()), tally.rows, tally.text_bytes, tally.bad_rows, opened.files)
        counted.sample, counted.factors, counted.markers, counted.by = tally.sample, factors, markers, weights.by
        if work_dir or all(map(is_count_table, opened.inputs)):
            counted.kept_in = work_dir.name if work_dir else "the source"
        if len(factors) == 1 and not keep_groups:
            groups = [scaled(tally.added_up(label, scratch), factor) for label, factor in factors.items()]
        else:
            by_label = {label: _one_list(tally, label, factors[label], scratch) for label in sorted(factors)}
            groups = list(map(batches_of, by_label.values()))
            if keep_groups:
                counted.groups = {value_of(label): own for label, own in by_label.items() if any(batches_of(own))}
            del by_label  # Each list is freed once it is read.
        all_words = _totalled(added_in_passes(groups, scratch), counted)
        counted.batches = _bounded(all_words, min_count, max_words)
        yield counted


def _shared_out(memory: int | None, threads: int) -> tuple[int, int]:
    """Return the threads that the budget has room for, and each one's share of it."""
    memory = memory or min(threads * MEMORY_PER_THREAD, machine_memory() // 2)
    threads = min(threads, max(memory // (2 * THREAD_BYTES), 1))
    return threads, memory // threads


def _one_list(tally: Tally, group: str, factor: float, scratch: Location) -> SortedCounts:
    """A group's weighted counts. Else each of many groups would have all its spilled files open at once."""
    in_memory = all(isinstance(counts, Counts) for counts in tally.counts[group])
    batches = scaled(tally.added_up(group, scratch), factor)
    return joined(batches) if in_memory else spill(batches, scratch)


def _recorded_presets(source: Corpus) -> dict[Preset, str]:
    """Check each input's columns. Return the presets of the count tables, each with the name of one that has it."""
    recorded: dict[Preset, str] = {}
    for piece in source.inputs:
        if not is_count_table(piece):
            require_text(piece.schema, piece.options, piece.name, source.request)
        elif found := recorded_preset(piece.schema, piece.name):
            recorded.setdefault(found, piece.name)
    return recorded


def _is_tiny(source: Corpus) -> bool:
    """The size of a compressed file's text is only a guess."""
    compressed = any(file.codec for file in source.files)
    return source.size is not None and source.size < source.request.chunk_bytes and not compressed


def _totalled(batches: Batches, counted: Counted) -> Batches:
    for batch in batches:
        counted.distinct += len(batch.counts)
        low, high = (int(half.sum(dtype=np.int64)) for half in batch.counts.view(np.uint32).reshape(-1, 2).T)
        counted.words += (high << 32) + low  # Neither half's sum overflows.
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
    for batch in in_small_batches(batches):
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
    tied = np.flatnonzero(counts.counts == lowest)
    chosen[tied[: words - np.count_nonzero(chosen)]] = True
    return taken(counts, np.flatnonzero(chosen))
