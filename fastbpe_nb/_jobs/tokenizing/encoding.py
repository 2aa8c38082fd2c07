"""From a chunk of a source to the ids of its documents."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._arrow.buffers import is_text, valid_rows
from ..._arrow.id_rows import IdRows
from ..._arrow.parts import Rows
from ..._arrow.reading import Reading
from ..._encoding.batch import TextInput, encode_rows
from ..._tokenizer import Tokenizer, encoder_of
from .fim import rearranged
from .kept_columns import require_sound_columns
from .layout import Layout
from .packing import only, with_bos, with_eos


class EncodedChunk(NamedTuple):
    rows: Rows
    documents: IdRows  # one for each row
    valid: NDArray[np.bool_]  # false for a null, and for a bad row that is skipped


@dataclass(frozen=True)
class ChunkEncoder:
    tokenizer: Tokenizer
    reading: Reading
    layout: Layout

    def encode(self, rows: Rows, first_row: int, threads: int) -> EncodedChunk:
        """`first_row` counts from the start of the whole source, so that random choices do not depend on shards."""
        layout = self.layout
        rows.attempt(require_sound_columns, self.reading)
        encode = self._conversations if layout.conversations else self._texts
        documents = rows.attempt(partial(encode, first_row, threads), self.reading)
        valid = valid_rows(rows.text)
        if valid is None:
            valid = np.ones(len(rows.text), bool)
        written = valid
        if layout.format == "megatron":  # There an empty document has no sequence at all.
            written = np.diff(documents.offsets) > layout.template_tokens
            documents = only(documents, written)
        if layout.bos is not None:
            documents = with_bos(documents, layout.bos, written)
        if layout.eos is not None:
            documents = with_eos(documents, layout.eos, written)
        return EncodedChunk(rows, documents, valid)

    def _texts(self, first_row: int, threads: int, rows: Rows) -> IdRows:
        layout, encoder = self.layout, encoder_of(self.tokenizer)
        options = encoder.options(layout.parse_special, layout.sampling, layout.seed)

        def encode_parts(parts: pa.Array) -> IdRows:
            return encode_rows(encoder, TextInput(parts), options, 3 * first_row, threads, None)[0]

        if layout.fim:
            encoded = rearranged(rows.text, layout.fim, layout.seed or 0, first_row, encode_parts)
            return encoder.finish([encoded], layout.add_special_tokens, valid_rows(rows.text))
        encoded, _ = encode_rows(encoder, TextInput(rows.text), options, first_row, threads, layout.add_special_tokens)
        return IdRows(encoded.ids, encoded.offsets)

    def _conversations(self, first_row: int, threads: int, rows: Rows) -> IdRows:
        from ..._chat.batch import encode_conversations

        layout, column = self.layout, rows.text
        if is_text(column.type):  # JSON, from a file whose messages have more than the usual fields
            column = [row and json.loads(row) for row in column.to_pylist()]
        options: dict[str, Any] = {"sampling": layout.sampling, "seed": layout.seed, "first_row": first_row}
        options |= {"variables": layout.variables, "mask": not layout.counts_only}
        ids, offsets, _, mask = encode_conversations(self.tokenizer, column, **options)
        return IdRows(ids[: offsets[-1]], offsets, mask=None if mask is None else mask[: offsets[-1]])
