import array

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from text.decoding import make_spec

from fastbpe_nb import TokenizerError
from fastbpe_nb import _spec as spec
from fastbpe_nb._decoding.decoder import Decoder, decode_batch
from fastbpe_nb._decoding.ids import checked_ids

pytestmark = pytest.mark.kernel

GAPPED = ["<s>", "</s>", "a", None, "b"]
DECODER = Decoder(make_spec((spec.Fuse(),), GAPPED))
UNPLANNED = Decoder(make_spec((spec.Fuse(), spec.Replace("x", "y")), GAPPED))


@pytest.mark.parametrize("decoder", [DECODER, UNPLANNED], ids=["planned", "unplanned"])
@pytest.mark.parametrize("bad", [3, 5, -1, -100, 2**31 - 1, -(2**31), 2**32 + 2, 2**64 + 2])
def test_an_unknown_id_is_named(decoder, bad):
    row = [2] * 20 + [bad] + [2] * 20
    forms = [row, np.array(row), pa.array(row)] if bad < 2**63 else [row]
    for ids in forms:
        for call in (decoder.decode, decoder.decode_bytes, lambda ids: checked_ids(decoder.spec, ids)):
            with pytest.raises(TokenizerError, match=f"the id {bad}:"):
                call(ids)
    for batch in [[[2], row], *([np.array([[2] * 41, row]), pa.array([None, row])] if forms[1:] else [])]:
        with pytest.raises(TokenizerError, match=f"Row 1 .*the id {bad}:"):
            decode_batch(decoder, batch, skip_special_tokens=True)
    with pytest.raises(TokenizerError, match=f"the id {bad}:"):
        decoder.stream().step(bad)


@pytest.mark.parametrize(
    "ids",
    [
        *[[2, 4], (2, 4), range(2, 5, 2), iter([2, 4]), [np.int64(2), np.uint8(4)], array.array("H", [2, 4])],
        *[np.array([2, 4], kind) for kind in ("u1", "i2", ">i4", "u8", object)],
        *[np.arange(2, 5, dtype=np.int32)[::2], pa.array([2, 4]), pa.array([[2, 4]])[0], pd.Series([2, 4])],
    ],
    ids=lambda ids: type(ids).__name__,
)
def test_any_row_of_whole_numbers_decodes(ids):
    assert DECODER.decode(ids) == "ab"


@pytest.mark.parametrize(
    "ids",
    [
        *[[2.0], [True], ["2"], [None], [[2]], "24", b"\x02", 2, None, {2}, {"input_ids": [2]}, [10**5000]],
        *[np.array([2.0]), np.array([True]), np.array([[2]]), np.int64(2), pa.array([2, None])],
    ],
    ids=lambda ids: type(ids).__name__,
)
def test_anything_else_is_refused(ids):
    with pytest.raises(TokenizerError):
        DECODER.decode(ids)


ROWS = [[2], None, [], [4, 2]]


@pytest.mark.parametrize(
    "batch",
    [
        *[ROWS, pd.Series(ROWS), pl.Series(ROWS), pa.chunked_array([ROWS[:1], ROWS[1:]]), pa.array([[4], *ROWS])[1:]],
        *[pa.array(ROWS, kind(pa.uint16())) for kind in (pa.list_, pa.large_list, pa.list_view)],
        pa.ListArray.from_arrays([0, 1, 2, 2, 4], [2, -7, 4, 2], mask=pa.array([False, True, False, False])),
    ],
    ids=lambda batch: type(batch).__name__,
)
def test_any_batch_decodes_and_a_null_stays_null(batch):
    result = decode_batch(DECODER, batch)
    result.validate(full=True)
    assert (result.type, result.to_pylist()) == (pa.large_string(), ["a", None, "", "ba"])


def test_matrices_and_empty_batches():
    for batch in (np.array([[2, 4], [4, 2]]).T, pa.array([[2, 4], [4, 2]], pa.list_(pa.int64(), 2))):
        assert decode_batch(DECODER, batch).to_pylist() == ["ab", "ba"]
    for batch in ([], pa.array([]), pa.chunked_array([], pa.list_(pa.int32())), np.empty((0, 3), int)):
        assert decode_batch(DECODER, batch).to_pylist() == []
    for batch in ([[], []], pa.array([[], []]), np.empty((2, 0), int)):
        assert decode_batch(DECODER, batch).to_pylist() == ["", ""]
    assert DECODER.decode(np.array([])) == ""


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([2, 4], "Row 0 .*not int"),
        (np.int64(2), "rows of ids"),
        (pa.array(["a"]), "type string"),
        (pa.array([[2.0]]), "double"),
        (pa.table({"input_ids": [[2]]}), "Pick the column"),
        (pa.array([[2], [None]]), "Row 1 .*null"),
    ],
)
def test_a_bad_batch_is_refused(batch, message):
    with pytest.raises(TokenizerError, match=message):
        decode_batch(DECODER, batch)
