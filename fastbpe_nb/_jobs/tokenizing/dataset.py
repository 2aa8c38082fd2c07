"""Tokenize a corpus into a folder of shards."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Any

from ..._arrow.parts import BadRow, Part
from ..._arrow.sinks import TABLE_FORMATS
from ..._arrow.sources import Source, open_source
from ..._errors import TokenizerError
from ..._progress import progress_bar
from ..._storage.locations import locate
from ..._threads import thread_count
from ..._tokenizer import Tokenizer
from ..runner.fingerprints import describe_inputs, describe_tokenizer, fingerprint
from ..runner.folder import MANIFEST, JobFolder, Receipt, claimed
from ..runner.options import byte_count, reading_from, warn_of
from ..runner.tasks import Runner, default_task_size, plan_tasks, runner
from .conversations import CONVERSATIONS, holds_conversations
from .layout import Layout, plan_layout
from .shards import Tokenizing
from .survey import Survey, kept_names, kept_schema, numbered, unified

_KIND = "fastbpe_nb token dataset"
_TOTALS = ("rows", "tokens", "documents", "skipped", "text_bytes")
_WORTH_KEEPING = 1 << 30  # bytes of text: less is redone in seconds


@dataclass(frozen=True)
class TokenizedDataset:
    """What a folder holds once its job is complete, the shards of earlier runs included."""

    rows: int  # written; with `pack`, the packed rows
    tokens: int
    documents: int  # texts that were encoded
    skipped: int  # bad rows, and nulls where the output has no place for them
    text_bytes: int
    resumed: int  # shards that an earlier run had finished
    files: list[str] = field(repr=False)  # in the order of the input
    bad_rows: list[BadRow] = field(repr=False)


def tokenize_dataset(
    source: Any,
    dest: Any,
    tokenizer: Tokenizer,
    *,
    column: str = "text",
    keep: Any = None,
    format: str = "parquet",
    add_special_tokens: bool = True,
    append_eos: bool | None = None,
    pack: int | None = None,
    sampling: Any = None,
    seed: int | None = None,
    texts: Any = None,
    parse_special: bool = False,
    variables: dict[str, Any] | None = None,
    dtype: Any = None,
    counts_only: bool = False,
    shard_size: int | str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    cluster: Any = None,
    **reading: Any,
) -> TokenizedDataset:
    """Write a source's token ids to the folder `dest`, in the source's order. The same call again resumes.

    `format` is "parquet", "arrow", "megatron", "nanogpt" or "llmc". `keep` names the columns to carry over, by
    default all but the text. `pack=N` gives rows of N tokens. `shard_size` counts bytes of text.
    A column of message lists goes through the chat template, with its `variables`, and also gives `assistant_mask`.
    `reading` is `lines`, `encoding`, `delimiter`, `quoting`, `input_format` and `on_error`.
    """
    if not isinstance(tokenizer, Tokenizer):
        raise TokenizerError(f"tokenizer must be a Tokenizer from load or train, not {type(tokenizer).__name__}.")
    place, threads = locate(dest), thread_count(threads)
    size = None if shard_size is None else byte_count("shard_size", shard_size)
    others = kept_names(keep, format in TABLE_FORMATS and pack is None)
    chunk_bytes = size and max(size // 2, 16)
    how = reading_from(column, reading, others=others, object_lists=CONVERSATIONS, chunk_bytes=chunk_bytes)
    opened = open_source(source, texts, how, place)
    layout = plan_layout(
        tokenizer,
        format=format,
        dtype=dtype,
        pack=pack,
        counts_only=counts_only,
        conversations=holds_conversations(opened),
        variables=variables,
        add_special_tokens=add_special_tokens,
        parse_special=parse_special,
        append_eos=append_eos,
        sampling=sampling,
        seed=seed,
    )
    size = size or default_task_size(opened)
    with claimed(place, _KIND) as folder:
        if sampling is not None and seed is None:
            drawn = folder.earlier.get("options", {}).get("seed")
            layout = replace(layout, seed=drawn if isinstance(drawn, int) else secrets.randbits(53))
        options = layout.describe() | how.user_options() | {"keep": others, "shard_size": size}
        del options["on_error"]  # Finished shards stay right if a job that met a bad row resumes with "skip".
        identity = {"tokenizer": describe_tokenizer(tokenizer), "inputs": describe_inputs(opened)}
        folder.begin(_KIND, identity | {"options": {"fingerprint": fingerprint(options)} | options})
        try:
            with runner(cluster, threads) as workers:
                receipts = _write_shards(opened, tokenizer, layout, size, folder, workers, progress)
        except TokenizerError as error:
            _leave_nothing_small(folder, error)
            raise
        totals = {name: sum(receipt[name] for receipt in receipts) for name in _TOTALS}
        resumed = sum(receipt.pop("resumed", False) for receipt in receipts)
        folder.finish(totals, receipts)
    bad_rows = [BadRow(**bad) for receipt in receipts for bad in receipt["bad_rows"]]
    warn_of(bad_rows, f"{MANIFEST} lists them all.")
    files = [(place / file["name"]).name for receipt in receipts for file in receipt["files"]]
    return TokenizedDataset(**totals, resumed=resumed, files=files, bad_rows=bad_rows)


def _write_shards(
    source: Source,
    tokenizer: Tokenizer,
    layout: Layout,
    size: int,
    folder: JobFolder,
    workers: Runner,
    progress: bool | None,
) -> list[Receipt]:
    survey, found = Survey(source.reading, layout.sampling is not None), []
    files = replace(source, pieces=[piece for piece in source.pieces if isinstance(piece, Part)])
    if unknown := [task for task in plan_tasks(files, size) if any(map(survey.wants, task.parts))]:
        with progress_bar(progress, "Surveying", total=sum(task.size for task in unknown), unit="B") as advance:
            found = sorted(workers.map(survey, unknown, advance), key=lambda result: result[0])
    types = unified((schema, task.parts[0].name) for task, (_, _, schema) in zip(unknown, found, strict=True))
    kept = kept_schema(source, types, layout.format)
    layout.schema(kept)
    job = Tokenizing(tokenizer, source.reading, layout, kept, size, folder.place)
    tasks = folder.resumed(numbered(plan_tasks(source, size), {number: rows for number, rows, _ in found}))
    with progress_bar(progress, "Tokenizing", total=source.size, unit="B") as advance:
        receipts = [receipt for some in workers.map(job, tasks, advance) for receipt in some]
    if not any(receipt["files"] for receipt in receipts):
        names = ", ".join(file.name for file in source.files[:3]) or "the source"
        raise TokenizerError(f"The corpus is empty: there is no text in {names}. Check the source and its column.")
    return sorted(receipts, key=lambda receipt: receipt["name"])


def _leave_nothing_small(folder: JobFolder, error: TokenizerError) -> None:
    """After bad input, a folder of some shards could pass for the dataset. Only real work is worth that risk."""
    if folder.earlier:
        return
    if sum(receipt["text_bytes"] for receipt in folder.receipts()) < _WORTH_KEEPING:
        folder.undo()
    else:
        error.add_note(f"The finished shards stay in {folder.place.name}, and a second run resumes after them.")
