"""Three independent readers check the pages that we encode ourselves."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastbpe_nb._arrow import parquet_ids, parquet_pages, thrift
from fastbpe_nb._arrow.parquet_id_reader import read_id_column
from fastbpe_nb._dataset.table_files import opened_table
from fastbpe_nb._kernels.corpus.id_pages import read_levels
from fastbpe_nb._storage.locations import locate

pytestmark = pytest.mark.kernel


def as_lists(rows):
    ids = np.array([token for row in rows for token in row or ()], np.int32)
    valid = np.array([row is not None for row in rows]) if None in rows else None
    return parquet_pages.IdLists(ids, np.cumsum([0, *(len(row or ()) for row in rows)]), valid)


def check(path, batches, kind="int32"):
    import duckdb
    import polars

    rows = [row for batch in batches for row in batch]
    others = [{"n": number, "tags": ["a"] * (number % 3)} for number in range(len(rows))]
    schema = pa.schema({"meta": pa.struct({"n": pa.int64(), "tags": pa.list_(pa.string())})})
    schema = schema.append(pa.field("input_ids", pa.large_list(pa.type_for_alias(kind)))).append(
        pa.field("last", "bool")
    )
    table = pa.table({"meta": others, "input_ids": rows, "last": [True] * len(rows)}, schema)
    parts = [
        table[end - len(rows) : end] for rows, end in zip(batches, np.cumsum(list(map(len, batches))), strict=True)
    ]
    columns = (
        [part["meta"].chunk(0), as_lists(rows), part["last"].chunk(0)]
        for part, rows in zip(parts, batches, strict=True)
    )
    with path.open("wb") as file:
        parquet_ids.write_parquet(file, schema, columns, ["input_ids"])
    assert pq.read_table(path) == table
    assert polars.read_parquet(path).to_dicts() == table.to_pylist()
    assert duckdb.read_parquet(str(path)).fetchall() == [tuple(row.values()) for row in table.to_pylist()]


LISTS = st.none() | st.lists(st.integers(0, 3) | st.integers(0, 2**16 - 1), max_size=20) | st.just([7] * 200)


@settings(max_examples=60)
@given(
    st.lists(st.lists(LISTS, min_size=1, max_size=6), min_size=1, max_size=4),
    st.sampled_from(["int32", "uint16", "uint32", "int64"]),
    st.sampled_from([1, 300, 10**6]),
)
def test_any_lists_come_back(tmp_path_factory, batches, kind, row_group_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet_pages, "_SMALL_PAGE", 20)
        patch.setattr(parquet_ids, "_ROW_GROUP_BYTES", row_group_bytes)
        check(tmp_path_factory.mktemp("ids") / "a.parquet", batches, kind)


@pytest.mark.parametrize("distinct", [256, 257, 2**16, 2**16 + 1])
def test_codes_of_every_width(distinct, tmp_path):
    check(tmp_path / "a.parquet", [[list(range(2**22 - distinct, 2**22)), [2**22 - 1]]])


@pytest.mark.parametrize("sizes", [(200, 300), (200, 2**16 + 1), (300, 2**16 + 1, 5)])
def test_the_dictionary_grows_from_page_to_page(sizes, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_pages, "_SMALL_PAGE", 1)
    batches = [[list(range(size, 0, -1)), None] for size in sizes]
    check(tmp_path / "a.parquet", batches)
    with opened_table(locate(tmp_path / "a.parquet"), "parquet") as table:
        read = [table.lists(block, "input_ids")[0].ids.tolist() for block in range(len(table))]
    assert len(read) == len(sizes) - 1  # A dictionary that has outgrown two bytes ends its row group.
    assert [token for ids in read for token in ids] == [token for batch in batches for token in batch[0]]


def test_ids_that_the_sample_passes_over_get_codes_too(tmp_path):
    ids = np.random.default_rng(0).zipf(1.2, 500_000) % 90_000
    check(tmp_path / "a.parquet", [[ids.tolist()]])


@pytest.mark.parametrize("kind", ["int32", "int64"])
def test_labels_come_back(kind, tmp_path):
    check(tmp_path / "a.parquet", [[[-100, -100, 0, 70_000], None], [[-100]]], kind)


def test_many_row_groups_and_a_row_too_large_for_one_page(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_ids, "_ROW_GROUP_BYTES", 1)
    check(tmp_path / "a.parquet", [[[number]] for number in range(20)])
    assert pq.read_metadata(tmp_path / "a.parquet").num_row_groups == 20
    monkeypatch.setattr(parquet_ids, "_MAX_PAGE_IDS", 3)
    check(tmp_path / "b.parquet", [[[1, 2, 3, 4]], [[5]]])


def test_a_footer_is_written_back_as_it_was_read():
    columns = {f"c{number}": [-number, None] for number in range(20)} | {"day": pa.array([1, 2], pa.timestamp("ms"))}
    data, footer = parquet_ids.written_by_arrow(pa.table(columns | {"small": pa.array([1, 2], pa.uint8())}))
    written = thrift.write(footer)
    assert bytes(data[-8 - len(written) : -4]) == written + len(written).to_bytes(4, "little")
    far_apart = {1: (thrift.I64, -(2**63)), 40: (thrift.TRUE, None)}
    assert thrift.read(io.BytesIO(thrift.write(far_apart))) == far_apart


@pytest.mark.kernel
@given(
    st.lists(
        st.lists(st.none() | st.lists(st.sampled_from([-100, 0, 7, 70_000]), max_size=200), min_size=1, max_size=6),
        min_size=1,
        max_size=3,
    )
)
def test_our_reader_gives_what_arrow_reads(pages):
    schema, sink = pa.schema({"ids": pa.large_list(pa.int32())}), io.BytesIO()
    parquet_ids.write_parquet(sink, schema, [[as_lists(rows)] for rows in pages], ["ids"])
    file, expected = pq.ParquetFile(pa.BufferReader(sink.getvalue())), [row for rows in pages for row in rows]
    column = file.metadata.row_group(0).column(0)
    ids, lengths = read_id_column(pa.BufferReader(sink.getvalue()), column, len(expected), np.int32)
    assert file.read()["ids"].to_pylist() == expected
    assert lengths.tolist() == [-1 if row is None else len(row) for row in expected]
    assert ids.tolist() == [token for row in expected for token in row or ()]


@pytest.mark.kernel
@given(st.binary(max_size=12), st.lists(st.sampled_from([0, 1, 2, 3, 4, 255]), max_size=12).map(bytes), st.booleans())
def test_any_levels_give_lengths_or_a_refusal(one, other, swapped):
    levels, lengths = [np.frombuffer(each, np.uint8) for each in (one, other)], np.full(4, -9)
    count = read_levels(*levels[:: -1 if swapped else 1], lengths[:3])
    assert -1 <= count <= 3 and lengths[3] == -9 and lengths[: max(count, 0)].min(initial=0) >= -1


def test_a_column_that_arrow_wrote_is_left_to_arrow(tmp_path):
    pq.write_table(
        pa.table({"ids": pa.array([list(range(200))] * 9, pa.list_(pa.int32()))}), tmp_path / "a", compression="zstd"
    )
    with opened_table(locate(tmp_path / "a"), "parquet") as table:
        assert table.lists(0, "ids")[0].ids.tolist() == list(range(200)) * 9
