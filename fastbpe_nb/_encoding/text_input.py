"""The texts of a batch, as chunks of Arrow text."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import pyarrow as pa

from .._arrow.buffers import CHUNK_BYTES, as_text, cut_rows, text_array, value_offsets
from .._errors import RowError, TokenizerError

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
        self._texts = texts if isinstance(texts, pa.Array | pa.ChunkedArray | list) else list(texts)

    def __len__(self) -> int:
        return len(self._texts)

    @cached_property
    def size(self) -> int:
        """Roughly, in bytes."""
        if not isinstance(self._texts, list):
            return self._texts.nbytes
        sample = self._texts[:: len(self) // 256 + 1]
        return 2 * len(self) * sum(len(text) + 1 for text in sample if isinstance(text, str)) // max(len(sample), 1)

    def chunks(self, size: int) -> Iterator[tuple[int, pa.Array]]:
        """Slices of about `size` bytes, each with the number of its first row."""
        first_row = 0
        for array in self._converted(size) if isinstance(self._texts, list) else self._arrays():
            is_small = array.nbytes <= size * 5 // 4
            for low, high in [(0, len(array))] if is_small else cut_rows(value_offsets(array), size):
                yield first_row + low, array[low:high]
            first_row += len(array)

    def _arrays(self) -> list[pa.Array]:
        arrays = list(map(as_text, self._texts.chunks if isinstance(self._texts, pa.ChunkedArray) else [self._texts]))
        if len(arrays) > 1 and self.size < len(arrays) * CHUNK_BYTES // 8:
            return [pa.concat_arrays([array.cast(pa.large_binary()) for array in arrays])]
        return arrays

    def _converted(self, size: int) -> Iterator[pa.Array]:
        """A chunk at a time, so that converting overlaps with encoding."""
        texts, done, count = iter(self._texts), 0, _FIRST_ROWS
        while some := list(islice(texts, count)):
            try:
                array = text_array(some)
            except RowError as error:
                raise error.located(done) from None
            yield array
            done, count = done + count, min(16 * count, count * size // array.nbytes + 1)
