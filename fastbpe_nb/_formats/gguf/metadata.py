"""The metadata at the start of a `.gguf`, through the gguf package. The weights behind it are never read."""

import struct
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import TokenizerError, import_extra
from ..reading import MAX_ENTRIES, MAX_FILE_BYTES

_DAMAGED = "the GGUF metadata is cut off or damaged. Download the file again."
_MAX_KEYS = 1 << 14


def read_metadata(path: Path) -> dict[str, Any]:
    """Each key with its value. An array is a list."""
    reader_class = _reader_class()
    try:
        reader = reader_class(path)
        return {key: reader.value_of(field) for key, field in reader.fields.items()}
    except TokenizerError:
        raise
    except (ValueError, KeyError, IndexError, OverflowError, struct.error) as error:
        if "appears to be version" in str(error):
            raise TokenizerError("the gguf package does not read this version of GGUF. A newer one may.") from None
        raise TokenizerError(_DAMAGED) from None


@cache
def _reader_class() -> Any:
    gguf = import_extra("gguf", "gguf")
    kinds = gguf.GGUFValueType

    class MetadataReader(gguf.GGUFReader):  # type: ignore[name-defined]
        """The package's reader makes NumPy arrays of each single token, and trusts every length. This one does not."""

        def value_of(self, field: Any) -> Any:
            if field.types == [kinds.ARRAY]:
                return field.parts[-1][0]
            return field.contents()

        def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
            self._require_inside(offset + int(count) * np.dtype(dtype).itemsize)
            return super()._get(offset, dtype, count, override_order)

        def _require_inside(self, end: int) -> None:
            if end > min(len(self.data), MAX_FILE_BYTES):
                raise TokenizerError(_DAMAGED)

        def _build_fields(self, offset: int, count: int) -> Any:
            if count > _MAX_KEYS:
                raise TokenizerError(_DAMAGED)
            return super()._build_fields(offset, count)

        def _build_tensor_info(self, offset: int, count: int) -> tuple[int, list[Any]]:
            return offset, []

        def _get_field_parts(self, offset: int, kind: int) -> Any:
            if kind != kinds.ARRAY:
                return super()._get_field_parts(offset, kind)
            item_kind, count = int(self._get(offset, np.uint32)[0]), int(self._get(offset + 4, np.uint64)[0])
            if count > MAX_ENTRIES:
                raise TokenizerError(_DAMAGED)
            boxed = np.empty(1, object)  # The package takes only arrays as the parts of a field.
            if item_kind == kinds.STRING:
                boxed[0], end = self._strings(offset + 12, count)
            else:
                numbers = self._get(offset + 12, self.gguf_scalar_to_np[item_kind], count)
                boxed[0], end = numbers.tolist(), offset + 12 + numbers.nbytes
            return end - offset, [boxed], [0], [kinds.ARRAY]

        def _strings(self, offset: int, count: int) -> tuple[list[str], int]:
            """Each string follows its length. Return them, and where they end."""
            is_little_endian = self.endianess == gguf.GGUFEndian.LITTLE
            length_at = struct.Struct("<Q" if is_little_endian else ">Q").unpack_from
            data, strings = memoryview(self.data)[:MAX_FILE_BYTES], []
            for _ in range(count):
                start = offset + 8
                offset = start + length_at(data, offset)[0]
                strings.append(str(data[start:offset], "utf-8"))
            self._require_inside(offset)
            return strings, offset

    return MetadataReader
