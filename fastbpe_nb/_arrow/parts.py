"""What all sources have in common.

A source is a sequence of parts, which any thread or worker can read on its own. A part is a sequence of
chunks. Getting the next chunk is the work that must be done in order, such as decompressing. Loading the
chunk does the rest, such as parsing, on any thread, and gives `Rows`.
"""

import codecs
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from itertools import chain
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from .._errors import RowError, TokenizerError, require_choice
from .._storage.locations import FORMATS, File
from .buffers import as_text, is_text, number_array, value_offsets
from .columns import column_names, column_path, column_type, find_column, missing_column, nested_column, without_views

READ_BYTES = 2 << 20
MAX_CHUNK_ROWS = 1 << 15
MAX_PARTS_PER_FILE = 1024
WORD, COUNT = "word", "count"  # the columns of a count table
TOOLS = "tools"  # the column beside conversations that holds their tools
_FIRST_STRETCH = 32
_SKIP_HINT = ' on_error="skip" leaves such rows out and lists them.'
_COUNTS_HINT = f" Word counts need the columns {WORD!r} and {COUNT!r}."

Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a source: the user's options, then those that a job sets."""

    column: str = "text"
    lines: bool = False
    encoding: str | None = None
    delimiter: str | None = None
    quoting: bool = True
    input_format: str | None = None
    on_error: str = "stop"

    others: tuple[str, ...] | None = ()  # further columns to read; None means all
    conversations: bool = False  # the column may hold lists of messages
    counts: bool = False  # a count table may stand in for text
    chunk_bytes: int = READ_BYTES
    cut: Callable[[Any, int], tuple[int, int] | None] | None = None  # lets a text file come in pieces

    def __post_init__(self) -> None:
        if not isinstance(self.column, str):
            raise TokenizerError(f"column must be a column's name, not {self.column!r}.")
        require_choice("on_error", self.on_error, ("stop", "skip"))
        if self.input_format is not None:
            require_choice("input_format", self.input_format, tuple(FORMATS))
        if self.delimiter in ("\\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and self.delimiter not in set(map(chr, range(1, 128))) - set('"\r\n'):
            raise TokenizerError(f"delimiter must be one ASCII character, such as ';', not {self.delimiter!r}.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError):
                raise TokenizerError(f"encoding={self.encoding!r} is not a text encoding that Python knows.") from None
            name = codecs.lookup(self.encoding).name
            object.__setattr__(self, "encoding", None if name.startswith("utf-8") else name)

    def user_options(self) -> dict[str, Any]:
        names = [option.name for option in fields(self)]
        return {name: getattr(self, name) for name in names[: names.index("others")]}

    def holds_counts(self, names: Collection[str]) -> bool:
        """A count table loses its mark in a data frame or a CSV file, so its two columns are enough."""
        return self.counts and WORD in names and COUNT in names and (self.column == WORD or self.column not in names)

    def missing_text(self, names: Sequence[str], source: str, hint: str = "") -> TokenizerError:
        error = missing_column(self.column, names, source, hint)
        return TokenizerError(f"{error}{_COUNTS_HINT * self.counts}")


class BadRow(NamedTuple):
    file: str
    row: int
    problem: str


@dataclass
class Rows:
    """A few megabytes of a source."""

    text: pa.Array
    others: dict[str, pa.Array]
    name: str
    place: Callable[[int], int]  # a row's number in its file; it may be slow
    utf8_hint: str = ""
    names: Sequence[str] = ()  # of each row's file, if they come from several
    bad: list[BadRow] = field(default_factory=list)
    refused: list[int] = field(default_factory=list)  # bad rows and blank lines, which stand in `text` as nulls

    def attempt(self, function: Callable[["Rows"], Result], reading: Reading) -> Result:
        """Call a function on the rows. One that it refuses stops the job, or becomes a null and is listed.

        To skip rows, the function is called again, and also on stretches of them.
        """
        while True:
            try:
                return function(self)
            except RowError as first:
                good = np.ones(len(self.text), bool)
                for error in chain([first], self._errors_after(first.row, function)):
                    problem = error.problem + (self.utf8_hint if "UTF-8" in error.problem else "")
                    name = self.names[error.row] if self.names else self.name
                    self.bad.append(bad_row(name, self.place(error.row), problem, reading))
                    self.refused.append(error.row)
                    good[error.row] = False
                rest = number_array(np.arange(len(good)), good)
                self.text = self.text.take(rest)
                self.others = {name: values.take(rest) for name, values in self.others.items()}

    def _errors_after(self, row: int, function: Callable[["Rows"], Any]) -> Iterator[RowError]:
        """Try stretches that double while they are good, so that a bad row costs about the rows since the last."""
        known, start, length = set(self.refused), row + 1, _FIRST_STRETCH
        while start < len(self.text):
            others = {name: values.slice(start, length) for name, values in self.others.items()}
            try:
                function(replace(self, text=self.text.slice(start, length), others=others, refused=[]))
                start, length = start + length, 2 * length
            except RowError as error:
                if start + error.row not in known:
                    yield error.located(start)
                start, length = start + error.row + 1, _FIRST_STRETCH


class Chunk(NamedTuple):
    load: Callable[[], Rows]
    rows: int
    size: int  # bytes of text
    work: int  # its share of its part's `size`, for a progress bar


@dataclass(frozen=True, kw_only=True)
class Part:
    """A stretch of one source, from `start` to `stop` in its format's own units."""

    file: File | None
    size: int  # about its bytes of text
    start: int = 0
    stop: int = 0
    first_row: int = 0  # in its file, where `rows` is known
    rows: int | None = None  # None where only reading tells
    schema: pa.Schema
    typed: bool = True  # False if the schema is only that of the first row
    origin: int = 0  # which of the user's sources it comes from
    utf8_hint: ClassVar[str] = ""

    @property
    def name(self) -> str:
        return self.file.name if self.file else ""

    def chunks(self, reading: Reading) -> Iterator[Chunk]:
        raise NotImplementedError

    def chunk_of(self, batch: pa.RecordBatch, reading: Reading, place: Callable[[int], int], work: int) -> Chunk:
        rows = self.select(batch, reading, place)
        return Chunk(lambda: rows, len(batch), text_bytes(rows.text) + len(batch), work)

    def select(self, batch: pa.RecordBatch, reading: Reading, place: Callable[[int], int]) -> Rows:
        """Pick the columns that a job wants from a batch, and from the names of the folders above the file."""
        partition = dict(self.file.partition if self.file else ())
        path = column_path(batch.schema, reading.column, self.name)
        text = nested_column(batch, path)
        if reading.conversations and TOOLS in batch.schema.names and hasattr(text.type, "value_field"):
            text = _with_tools(text, batch.column(TOOLS))
        others = {}
        names = [name for name in (*batch.schema.names, *partition) if name != reading.column]
        for name in names if reading.others is None else reading.others:
            if steps := find_column(batch.schema, name):
                others[name] = nested_column(batch, steps)
            elif name in partition:
                others[name] = pa.repeat(partition[name], len(batch))
        others = {name: without_views(values) for name, values in others.items()}
        return Rows(as_text(text) if is_text(text.type) else text, others, self.name, place, self.utf8_hint)


def bad_row(name: str, row: int, problem: str, reading: Reading) -> BadRow:
    if reading.on_error == "stop":
        raise RowError(row, problem + _SKIP_HINT, name)
    return BadRow(name, row, problem)


def part_bytes(file_bytes: int, reading: Reading) -> int:
    """Parts are small, so that threads end together, but a huge file does not give a huge plan."""
    return max(reading.chunk_bytes, min(file_bytes // MAX_PARTS_PER_FILE, 32 * reading.chunk_bytes))


def _with_tools(messages: pa.Array, tools: pa.Array) -> pa.Array:
    if is_text(tools.type):  # Tools differ too much for one Arrow type, so datasets often hold them as JSON.
        tools = pa.ExtensionArray.from_storage(pa.json_(pa.large_string()), tools.cast(pa.large_string()))
    return pa.StructArray.from_arrays([messages, tools], ["messages", TOOLS], mask=messages.is_null())


def require_text(schema: pa.Schema, reading: Reading, source: str) -> None:
    if not find_column(schema, reading.column):
        raise reading.missing_text(column_names(schema), source)
    kind = column_type(schema, reading.column, source)
    if not is_text(kind):
        texts = [name for name in column_names(schema) if is_text(column_type(schema, name, source))]
        way_out = f"Name a text column with column=: {', '.join(map(repr, texts))}." if texts else "Cast it to strings."
        raise TokenizerError(
            f"{source or 'The data'}: the column {reading.column!r} holds {kind!s:.80}, not text. {way_out}"
        )


def text_bytes(text: pa.Array) -> int:
    if not is_text(text.type):
        return text.nbytes
    offsets = value_offsets(as_text(text))
    return int(offsets[-1] - offsets[0])


@contextmanager
def reading_errors(file: File, kind: str) -> Iterator[None]:
    """Explain a reader's complaint about a file. A fault of the disk or the network stays what it is."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) or "AWS Error" in str(error):
            raise
        reason = " ".join(str(error).split()).rstrip(".")
        raise TokenizerError(
            f"{file.name} cannot be read as {kind}: {reason:.300}. If it is cut off or damaged, copy it again; "
            "if it is of another kind, say which with input_format=."
        ) from None
