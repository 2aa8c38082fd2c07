import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastbpe_nb import TokenizerError
from fastbpe_nb._cli.rows import flat_ids, id_lines, id_rows

pytestmark = pytest.mark.kernel
IDS = st.integers(0, 999_999_999) | st.sampled_from([10**power + step for power in range(9) for step in (-1, 0)])


@given(rows=st.lists(st.lists(IDS, max_size=5), min_size=1, max_size=5))
def test_lines_of_ids_are_those_of_str_and_int(rows):
    text = "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()
    assert id_rows(text).to_pylist() == rows
    assert id_lines(*flat_ids(id_rows(text))) == text


@given(text=st.text("0019 \n\r\t,[]-x", max_size=30))
def test_any_line_is_read_as_by_split_or_refused(text):
    rows = [line.translate(dict.fromkeys(b",[]", " ")).split() for line in text.split("\n")]
    if all(word.isdigit() and len(word) <= 9 for row in rows for word in row):
        assert id_rows(f"{text}\n".encode()).to_pylist() == [list(map(int, row)) for row in rows]
    else:
        with pytest.raises(TokenizerError, match="is not an id"):
            id_rows(f"{text}\n".encode())
