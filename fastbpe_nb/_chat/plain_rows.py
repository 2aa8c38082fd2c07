"""Rows whose messages have just a role and a content never become Python's objects: Arrow fills their forms."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._arrow.buffers import as_text, is_text, text_buffers, value_offsets
from .._errors import RowError
from .._kernels.jit import Bytes, Int64s
from .draft import WHITESPACE, Blank
from .forms import MAX_VALUE_CHARS, Form, Forms
from .messages import SHAREGPT_TOOL_SPEAKERS
from .outline import outline_of_roles

Flags = NDArray[np.bool_]
_USUAL_FIELDS, _SHAREGPT_FIELDS = ("role", "content"), ("from", "value")


class Filled(NamedTuple):
    """Rows that share a form. Row rows[r] is made of the pool's texts at places[r]."""

    rows: Int64s
    places: Int64s
    flags: Bytes


class Pool:
    """Arrays of text, numbered as if they stood end to end."""

    def __init__(self) -> None:
        self.arrays, self._size = [pa.array([], pa.large_string())], 0

    def add(self, texts: pa.Array) -> int:
        self.arrays.append(texts)
        self._size += len(texts)
        return self._size - len(texts)


class PlainRows:
    """The rows of a column whose messages have a role and a content in text, and nothing else."""

    def __init__(self, column: pa.Array, names: tuple[str, str], pool: Pool) -> None:
        self._pool, self._offsets = pool, value_offsets(column).astype(np.int64)
        messages = column.values[self._offsets[0] : self._offsets[-1]]
        self._offsets -= self._offsets[0]
        fields = dict(zip(messages.type.names, messages.flatten(), strict=True))
        roles, contents = (as_text(fields.pop(name)) for name in names)
        text_buffers(roles), text_buffers(contents)  # Checks their UTF-8.
        self._roles = roles.cast(pa.large_string()).fill_null("").dictionary_encode()
        self._contents = contents.cast(pa.large_string()).fill_null("")
        self._stripped: dict[tuple[frozenset[str], frozenset[str]], int] = {}
        self._holding: dict[str, Flags] = {}
        filled = pc.binary_length(pc.utf8_ltrim(self._contents, "".join(WHITESPACE))).to_numpy()
        odd = filled == 0
        for other in fields.values():
            odd |= other.is_valid().to_numpy(zero_copy_only=False)
        sizes = np.diff(value_offsets(self._contents)[self._offsets])
        self._plain = ~self._any_in_row(odd) & (sizes > 0) & (sizes < MAX_VALUE_CHARS)
        self._plain &= column.is_valid().to_numpy(zero_copy_only=False)

    def _any_in_row(self, of_messages: Flags) -> Flags:
        return np.diff(np.append(0, np.cumsum(of_messages))[self._offsets]) > 0

    def by_roles(self) -> Iterator[tuple[list[str], Int64s]]:
        """Each sequence of roles that several rows share, and those rows."""
        codes, names = self._roles.indices.to_numpy(), self._roles.dictionary.to_pylist()
        buffers = [None, pa.py_buffer(self._offsets * codes.itemsize), pa.py_buffer(codes)]
        sequences = pa.Array.from_buffers(pa.large_binary(), len(self._plain), buffers).dictionary_encode()
        kinds = sequences.indices.to_numpy()
        rows = np.flatnonzero(self._plain)
        rows = rows[np.argsort(kinds[rows], kind="stable")]
        for group in np.split(rows, np.flatnonzero(np.diff(kinds[rows])) + 1):
            if len(group) > 1:
                roles = [names[code] for code in codes[self._offsets[group[0]] : self._offsets[group[0] + 1]]]
                if all(roles):
                    yield roles, group

    def fill(self, form: Form, rows: Int64s) -> Filled:
        """Fill the form for those of the rows for which it holds."""
        for text in form.absent:
            if text not in self._holding:
                found = pc.match_substring(self._contents, text).to_numpy(zero_copy_only=False)
                self._holding[text] = self._any_in_row(found)
            rows = rows[~self._holding[text][rows]]
        first = self._pool.add(
            pa.array([part if isinstance(part, str) else "" for part in form.parts], pa.large_string())
        )
        bases = [first + n if isinstance(part, str) else self._place(part) for n, part in enumerate(form.parts)]
        is_blank = np.array([isinstance(part, Blank) for part in form.parts], np.int64)
        places = np.array(bases, np.int64) + self._offsets[rows, None] * is_blank
        return Filled(rows, places, np.array(form.flags, np.uint8))

    def _place(self, blank: Blank) -> int:
        """Where in the pool the blank's text stands for the first row."""
        key = blank.left, blank.right
        if key not in self._stripped:
            texts = pc.utf8_ltrim(self._contents, "".join(blank.left)) if blank.left else self._contents
            self._stripped[key] = self._pool.add(pc.utf8_rtrim(texts, "".join(blank.right)) if blank.right else texts)
        return self._stripped[key] + blank.value


def _plain_column(rows: list[Any]) -> pa.Array:
    """Python's rows in Arrow, with a null for each that has more than roles and contents."""

    def is_plain(row: Any) -> bool:
        return type(row) is list and all(
            type(each) is dict and len(each) == 2 and type(each.get("role")) is type(each.get("content")) is str
            for each in row
        )

    kind = pa.large_list(pa.struct({"role": pa.large_string(), "content": pa.large_string()}))
    try:
        return pa.array([row if is_plain(row) else None for row in rows], kind)
    except UnicodeError:
        return pa.nulls(len(rows))


def fill_plain_rows(forms: Forms, column: pa.Array | list[Any], pool: Pool) -> Iterator[Filled]:
    """Yield the rows that Arrow can serve."""
    column = column if isinstance(column, pa.Array) else _plain_column(column)
    if not (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
        return
    kind = column.type.value_type
    texts = [field.name for field in kind if is_text(field.type)] if pa.types.is_struct(kind) else []
    names = _USUAL_FIELDS if "role" in texts else _SHAREGPT_FIELDS
    if any(texts.count(name) != 1 for name in names):
        return
    try:
        plain = PlainRows(column, names, pool)
    except RowError:
        return
    for roles, rows in plain.by_roles():
        if names == _SHAREGPT_FIELDS and not SHAREGPT_TOOL_SPEAKERS.isdisjoint(roles):
            continue
        form = forms.of(outline_of_roles(roles))
        if form and not any(isinstance(part, Blank) and part.as_json for part in form.parts):
            yield plain.fill(form, rows)
