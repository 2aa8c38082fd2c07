"""Tokenize a corpus into a folder of shards."""

import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np

from ..._arrow.parts import BadRow, Part
from ..._arrow.sinks import TABLE_FORMATS
from ..._arrow.sources import Source, open_source
from ..._errors import TokenizerError, require_known_keywords, warn
from ..._models.sampling import Sampling
from ..._progress import progress_bar
from ..._storage.locations import locate
from ..._threads import thread_count
from ..._tokenizer import Tokenizer
from ..._types import ByteSize, Cluster, DatasetFormat, ReadingOptions, Sources, StrPath, Texts
from ..runner.fingerprints import as_planned_in, describe_inputs, describe_tokenizer, fingerprint
from ..runner.folder import MANIFEST, JobFolder, Receipt, claimed
from ..runner.options import byte_count, reading_from, warn_of
from ..runner.running import runner
from ..runner.tasks import Runner, default_task_size, plan_tasks
from .conversations import CONVERSATIONS, holds_conversations
from .kept_columns import kept_names, kept_schema
from .layout import Layout, plan_layout
from .shards import Tokenizing
from .survey import Survey, Surveyed, numbered, surveyed_columns
from .vocabulary import describe_vocabulary

TOKEN_DATASET = "fastbpe_nb token dataset"
_TOTALS = ("rows", "tokens", "documents", "skipped", "text_bytes")
_LLMC_DEFAULT_STEP, _LLMC_USUAL_STEP = 4 * 1024, 64 * 1024 * 8  # tokens
_WORTH_KEEPING = 1 << 30  # bytes of text: less is redone in seconds


@dataclass(frozen=True)
class TokenizedDataset:
    """What `tokenize_dataset` wrote. The figures include the shards that an earlier call had finished.

    Attributes
    ----------
    rows
        Rows written. With `pack`, these are the packed rows.
    tokens
        Ids written, special tokens included.
    documents
        Texts or conversations that were encoded.
    skipped
        Bad rows that were left out, and nulls where the output has no place for them.
    text_bytes
        The size of the text, as UTF-8.
    resumed
        Shards that an earlier call had finished.
    files
        The paths of the shards, in the order of the input.
    bad_rows
        The rows that `on_error="skip"` left out.
    """

    rows: int
    tokens: int
    documents: int
    skipped: int
    text_bytes: int
    resumed: int
    files: list[str] = field(repr=False)
    bad_rows: list[BadRow] = field(repr=False)


def tokenize_dataset(
    source: Sources | None,
    dest: StrPath,
    tokenizer: Tokenizer,
    *,
    column: str = "text",
    keep: str | Iterable[str] | None = None,
    format: DatasetFormat = "parquet",
    add_special_tokens: bool = True,
    append_eos: bool | None = None,
    prepend_bos: bool = False,
    fim_rate: float = 0.0,
    fim_tokens: Sequence[str] | None = None,
    pack: int | None = None,
    sampling: Sampling | None = None,
    seed: int | None = None,
    texts: Texts | None = None,
    parse_special: bool | Collection[str] = False,
    variables: Mapping[str, object] | None = None,
    dtype: str | type[np.integer] | np.dtype[np.integer] | None = None,
    counts_only: bool = False,
    shard_size: ByteSize | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    cluster: Cluster | None = None,
    **reading: Unpack[ReadingOptions],
) -> TokenizedDataset:
    """Tokenize a corpus of any size into a folder of shards, in the order of its rows.

    If the job is interrupted, the same call resumes it.

    Parameters
    ----------
    source
        A file, folder, glob or URI; an Arrow table, a data frame or a Hugging Face dataset; or a list of those.
        A row is a document. Pass None with `texts`.
    dest
        The folder or URI to write. It must be new or empty, or hold this same job.
    tokenizer
        From `load` or `train`.
    column
        The column to tokenize. Lists of messages go through the chat template, and also give `assistant_mask`.
    keep
        The columns to carry over. By default, all but the text.
    format
        "parquet" and "arrow" have the ids in the column `input_ids`. "megatron", "nanogpt" and "llmc" are the
        binary files that those trainers read.
    add_special_tokens
        Add the tokens that the tokenizer puts around a text, such as [CLS] and [SEP].
    append_eos
        End each document with the EOS token. By default, do so for text that is packed or in a binary format.
    prepend_bos
        Begin each document with the BOS token, unless the tokenizer puts it there anyway.
    fim_rate
        The share of the documents to rearrange for fill in the middle. `seed` chooses them, and is 0 by default.
    fim_tokens
        The markers of the prefix, the suffix and the middle. By default, those with a usual spelling.
    pack
        Join the documents and cut them into rows of this many tokens.
    sampling, seed
        Draw random segmentations, as with `Dropout(0.1)`. Without a seed, one is drawn and recorded in the manifest.
    texts
        Python strings to tokenize, in place of a source.
    parse_special
        Read a special token's spelling in the text as that token. Leave it off for text that you do not trust.
        A collection of special tokens parses just those.
    variables
        Variables for the chat template, such as {"enable_thinking": False}.
    dtype
        The type of an id: "uint16", "int32", "uint32" or "int64". By default, the format's own.
    counts_only
        Write each row's `token_count` in place of its ids.
    shard_size
        The bytes of text that go into one shard, such as "256MB". By default it grows with the corpus.
    threads
        How many threads to use. By default, one for each core. The output does not depend on it.
    progress
        Show a progress bar. By default, only on a terminal.
    cluster
        Run on Dask: a client, a scheduler's address, or "local".
    lines
        Make each line of a text file a document. By default a text file is one document.
    encoding
        The encoding of text, CSV and JSON Lines files. By default, UTF-8.
    delimiter, quoting
        For CSV and TSV: the character between fields ("tab" for a tab), and whether `"` quotes a field.
    input_format
        The format of the files, where their names do not tell it.
    on_error
        "stop" at a bad row, or "skip" it and list it in the result.

    Examples
    --------
    >>> import pyarrow.parquet as pq
    >>> tokenizer = fastbpe_nb.train(texts=["low lower"], preset="words", merges=2)
    >>> done = fastbpe_nb.tokenize_dataset(None, "tokens", tokenizer, texts=["low", "lower low"])
    >>> done.rows, done.tokens
    (2, 5)
    >>> [len(ids) for ids in pq.read_table("tokens")["input_ids"]]
    [1, 4]
    """
    require_known_keywords(tokenize_dataset, reading, ReadingOptions)
    if not isinstance(tokenizer, Tokenizer):
        raise TokenizerError(f"tokenizer must be a Tokenizer from load or train, not {type(tokenizer).__name__}.")
    place, threads = locate(dest), thread_count(threads)
    size = None if shard_size is None else byte_count("shard_size", shard_size)
    others = kept_names(keep, format in TABLE_FORMATS and pack is None)
    chunk_bytes = None if size is None else max(size // 2, 16)
    how = reading_from(column, dict(reading), others=others, object_lists=CONVERSATIONS, chunk_bytes=chunk_bytes)
    opened = open_source(source, texts, as_planned_in(place, how), place)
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
        prepend_bos=prepend_bos,
        fim_rate=fim_rate,
        fim_tokens=fim_tokens,
    )
    size = size or default_task_size(opened)
    with claimed(place, TOKEN_DATASET) as folder:
        if sampling is not None and seed is None:
            drawn = folder.earlier.get("options", {}).get("seed")
            layout = replace(layout, seed=drawn if isinstance(drawn, int) else secrets.randbits(53))
        options = layout.describe() | how.user_options() | {"keep": others, "shard_size": size}
        del options["on_error"]  # Finished shards stay right if a job that met a bad row resumes with "skip".
        described = describe_tokenizer(tokenizer)
        if not folder.earlier or "vocabulary" in folder.earlier.get("tokenizer", ()):
            described |= describe_vocabulary(tokenizer)  # A job of the first release keeps its manifest as it was.
        identity = {"tokenizer": described, "inputs": describe_inputs(opened)}
        folder.begin(TOKEN_DATASET, identity | {"options": {"fingerprint": fingerprint(options)} | options})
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
    if layout.format == "llmc":
        _warn_of_short_shards(receipts)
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
    survey = Survey(source.reading, rows_needed=layout.is_random)
    found = _surveyed(source, survey, size, workers, progress)
    surveyed_rows = {surveyed.task: surveyed.rows for surveyed in found}
    surveyed_types, as_json = surveyed_columns(found, layout.format)
    kept = kept_schema(source, surveyed_types, layout.format)
    layout.schema(kept)  # Refuses a kept column that has the name of one of ours.
    job = Tokenizing(tokenizer, replace(source.reading, as_json=as_json), layout, kept, size, folder.place)
    tasks = folder.resumed(numbered(plan_tasks(source, size), surveyed_rows))
    with progress_bar(progress, "Tokenizing", total=source.size, unit="B") as advance:
        receipts = [receipt for some in workers.map(job, tasks, advance) for receipt in some]
    if not any(receipt["files"] for receipt in receipts):
        names = ", ".join(file.name for file in source.files[:3]) or "the source"
        raise TokenizerError(f"The corpus is empty: there is no text in {names}. Check the source and its column.")
    return sorted(receipts, key=lambda receipt: receipt["name"])


def _surveyed(source: Source, survey: Survey, size: int, workers: Runner, progress: bool | None) -> list[Surveyed]:
    """Read the files that do not state what the job must know."""
    files = replace(source, pieces=[piece for piece in source.pieces if isinstance(piece, Part)])
    tasks = [task for task in plan_tasks(files, size) if any(map(survey.wants, task.parts))]
    if not tasks:
        return []
    with progress_bar(progress, "Surveying", total=sum(task.size for task in tasks), unit="B") as advance:
        return workers.map(survey, tasks, advance)


def _warn_of_short_shards(receipts: list[Receipt]) -> None:
    """llm.c's loader asserts that each shard holds a whole step: batch size × length × processes + 1 tokens."""
    sizes = [(receipt["tokens"], file["name"]) for receipt in receipts for file in receipt["files"]]
    tokens, name = min(sizes)
    if tokens <= (_LLMC_USUAL_STEP if len(sizes) > 1 else _LLMC_DEFAULT_STEP):
        way_out = "A larger shard_size joins small inputs." if len(sizes) > 1 else "Tokenize more text."
        warn(
            f"{name} holds only {tokens:,} tokens, and llm.c aborts on a shard that does not hold more than "
            f"batch size × sequence length × processes. {way_out}"
        )


def _leave_nothing_small(folder: JobFolder, error: TokenizerError) -> None:
    """After bad input, a folder of some shards could pass for the dataset. Only real work is worth that risk."""
    if folder.earlier:
        return
    if sum(receipt["text_bytes"] for receipt in folder.receipts()) < _WORTH_KEEPING:
        folder.undo()
    else:
        error.add_note(f"The finished shards stay in {folder.place.name}, and a second run resumes after them.")
