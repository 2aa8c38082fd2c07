"""The texts of a batch, as chunks of Arrow text."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from types import NoneType
from typing import Any

import pyarrow as pa

from .._arrow.buffers import CHUNK_BYTES, as_text, byte_size, text_batches, text_chunks
from .._errors import TokenizerError

_FIRST_ROWS = 64


class TextInput:
    """Arrow text, anything that exports it, or Python strings."""

    def __init__(self, texts: Any) -> None:
        if isinstance(texts, pa.Table | pa.RecordBatch | dict) or getattr(texts, "columns", None) is not None:
            raise TokenizerError("Expected one column of texts, not a table. Pick the column, as in table['text'].")
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise TokenizerError(f"Expected a list or an Arrow array of texts, not {type(texts).__name__}.")
        if not isinstance(texts, pa.Array | pa.ChunkedArray) and hasattr(texts, "__arrow_c_stream__"):
            texts = pa.chunked_array(texts)
        self.texts = texts if isinstance(texts, pa.Array | pa.ChunkedArray | list) else list(texts)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def has_nulls(self) -> bool:
        if isinstance(self.texts, list):
            return NoneType in map(type, self.texts)
        return any(array.null_count for array in self._arrays)

    @cached_property
    def size(self) -> int:
        """Roughly, in bytes."""
        if not isinstance(self.texts, list):
            return byte_size(self.texts)
        sample = self.texts[:: len(self) // 256 + 1]
        return 2 * len(self) * sum(len(text) + 1 for text in sample if isinstance(text, str)) // max(len(sample), 1)

    def chunks(self, size: int) -> Iterator[tuple[int, pa.Array]]:
        """Slices of about `size` bytes, each with the number of its first row."""
        first_row = 0
        is_list = isinstance(self.texts, list)
        for array in text_batches(self.texts, size, first=_FIRST_ROWS, growth=16) if is_list else self._arrays:
            for low, chunk in text_chunks(array, size):
                yield first_row + low, chunk
            first_row += len(array)

    @cached_property
    def _arrays(self) -> list[pa.Array]:
        arrays = list(map(as_text, self.texts.chunks if isinstance(self.texts, pa.ChunkedArray) else [self.texts]))
        if len(arrays) > 1 and self.size < len(arrays) * CHUNK_BYTES // 8:
            return [pa.concat_arrays([array.cast(pa.large_binary()) for array in arrays])]
        return arrays
