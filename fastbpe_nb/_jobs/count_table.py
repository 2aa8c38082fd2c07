"""The table that `count_words` makes: how it is marked, recognized, checked and written."""

import json
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from .. import _presets
from .. import _spec as spec
from .._arrow.buffers import is_text, value_offsets
from .._arrow.locations import Location
from .._arrow.parts import Rows
from .._arrow.store import draft, parent, publish
from .._errors import RowError, TokenizerError
from .._kernels.jit import Int64s
from .._presets import Preset

VERSION = 1
_KEY = b"fastbpe_nb.counts"
_ROW_GROUP_WORDS = 1 << 18

Steps = tuple[tuple[spec.Normalizer, ...], tuple[spec.PreTokenizer, ...]]


def steps_of(preset: Preset | Steps) -> Steps:
    return (_presets.normalizers(preset), _presets.pre_tokenizers(preset)) if isinstance(preset, Preset) else preset


def marked(schema: pa.Schema, preset: Preset) -> pa.Schema:
    return schema.with_metadata({_KEY: json.dumps({"version": VERSION, "preset": asdict(preset)})})


def holds_counts(schema: pa.Schema, column: str) -> bool:
    """A table that has been through a data frame has lost its mark, so its two columns are enough."""
    if not {"word", "count"} <= set(schema.names):
        return False
    return column not in schema.names or (column == "word" and _KEY in (schema.metadata or {}))


def recorded_preset(schema: pa.Schema, name: str) -> Preset | None:
    """Check a count table's columns and its mark."""
    name = name or "The count table"
    words, counts = schema.field("word").type, schema.field("count").type
    if not is_text(words) or not pa.types.is_integer(counts):
        raise TokenizerError(f"{name} needs text in 'word' and integers in 'count', but has {words} and {counts}.")
    if _KEY not in (schema.metadata or {}):
        return None
    try:
        mark = json.loads(schema.metadata[_KEY])
        if mark["version"] <= VERSION:
            return Preset(**mark["preset"])
    except (ValueError, KeyError, TypeError):
        raise TokenizerError(f"{name} has a damaged record of its preset. Count the corpus again.") from None
    raise TokenizerError(f"{name} has format version {mark['version']}, from a newer fastbpe-nb. Upgrade to read it.")


def settle_preset(asked: Preset | None, default: Preset | Steps, recorded: dict[Preset, str]) -> Preset | Steps:
    """Inherit the preset of count tables, and refuse to mix words that were split in different ways."""
    chosen = asked or (next(iter(recorded), default) if isinstance(default, Preset) else default)
    for preset, name in recorded.items():
        same_base = not isinstance(chosen, Preset) or chosen.base == preset.base
        if not same_base or _splitting(preset) != _splitting(chosen):
            wanted = f"the preset {_shown(chosen)}" if isinstance(chosen, Preset) else "the base tokenizer's splitting"
            raise TokenizerError(
                f"{name or 'The count table'} was counted with the preset {_shown(preset)}, which does not go with "
                f"{wanted}. {'Leave preset out, or count' if asked else 'Count'} the corpus again."
            )
    return chosen


def _splitting(preset: Preset | Steps) -> Steps:
    normalizers, steps = steps_of(preset)
    return normalizers, tuple(replace(s, trim_offsets=True) if isinstance(s, spec.ByteLevel) else s for s in steps)


def _shown(preset: Preset) -> str:
    return repr(preset.base if preset == Preset(preset.base) else preset)


def checked_counts(rows: Rows, words: pa.Array) -> Int64s:
    """Return the counts of a count table's rows. A row that was already refused counts 0."""
    column = rows.others["count"]
    stored = np.frombuffer(column.buffers()[1], column.type.to_pandas_dtype(), column.offset + len(column))
    counts = stored[column.offset :].astype(np.int64)
    missing: Any = np.zeros(len(column), bool)
    for array in (words, column):
        if array.null_count:
            missing |= array.is_null().to_numpy(zero_copy_only=False)
    wrong = missing | (counts < 0) | (np.diff(value_offsets(words)) == 0)
    wrong[rows.refused], counts[rows.refused] = False, 0
    if wrong.any():
        at = int(wrong.argmax())
        if missing[at] or counts[at] >= 0:
            raise RowError(at, "a word or its count is missing or empty. Remove the row.")
        problem = "Counts cannot be negative" if stored[column.offset + at] < 0 else "Counts must be below 2**63"
        raise RowError(at, f"the count is {column[at]}. {problem}. Correct the row, or count the corpus again.")
    return counts


def write_counts(batches: Iterable[pa.RecordBatch], schema: pa.Schema, target: Location) -> None:
    """Write Parquet, or an Arrow file if the name says so."""
    import pyarrow.parquet as pq

    with draft(parent(target)) as path:
        if target.path.lower().endswith((".arrow", ".feather")):
            writer = pa.ipc.new_file(str(path), schema)
        else:
            options = {"use_dictionary": False, "column_encoding": {"word": "DELTA_BYTE_ARRAY"}}
            writer = pq.ParquetWriter(path, schema, compression="zstd", write_page_checksum=True, **options)
        with writer:
            for table in _row_groups(batches, schema):
                writer.write_table(table)
        publish(path, target)


def _row_groups(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterable[pa.Table]:
    """Tables of one size, so that the file does not depend on how the counting was shared out."""
    held = schema.empty_table()
    for batch in batches:
        held = pa.concat_tables([held, pa.Table.from_batches([batch], schema)])
        while len(held) >= _ROW_GROUP_WORDS:
            yield held[:_ROW_GROUP_WORDS].combine_chunks()
            held = held[_ROW_GROUP_WORDS:]
    if len(held):
        yield held.combine_chunks()
