"""Save the comparison table."""

import csv
import io
import os
from pathlib import Path

import pyarrow as pa

from .._errors import TokenizerError
from .._storage.atomic import atomic_path, write_atomically
from .escaping import inert_cell


def require_table_path(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".csv", ".parquet"):
        raise TokenizerError(f"{path}: the table is saved as .csv or .parquet. Give it such a name.")


def save_table(table: pa.Table, path: str | os.PathLike[str]) -> None:
    """Parquet keeps every name as it is. CSV is for spreadsheets, which must not run a name as a formula."""
    require_table_path(path)
    if Path(path).suffix.lower() == ".parquet":
        import pyarrow.parquet as pq

        with atomic_path(path) as partial:
            pq.write_table(table, partial)
        return
    text = io.StringIO()
    rows = [table.column_names, *(row.values() for row in table.to_pylist())]
    csv.writer(text).writerows(
        [cell if isinstance(cell, int | float | None) else inert_cell(str(cell)) for cell in row] for row in rows
    )
    write_atomically(path, text.getvalue().encode())
