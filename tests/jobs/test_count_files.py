"""Word counts as people save them: they are read as counts or refused, and never taken for text."""

import pyarrow as pa
import pytest
from jobs.job_helpers import as_dict

from fastbpe_nb import TokenizerError, count_words, tokenize_dataset

COUNTS = {"low": 5, "text": 2000}


@pytest.fixture
def counted(tmp_path):
    def run(name, data, **options):
        (tmp_path / name).write_bytes(data.encode())
        return as_dict(count_words(tmp_path / name, preset="words", **options))

    return run


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("name", ["c.csv", "c.tsv", "c.jsonl", "c.csv.gz"])
def test_our_table_exported_by_pandas_gives_the_same_counts(name, tmp_path):
    table = count_words(texts=['NA null 007, "a"\tb;\n\n  =c é\r\n', *(f"w{'x' * n}" for n in range(100))])
    if name == "c.jsonl":
        table.to_pandas().to_json(tmp_path / name, orient="records", lines=True)
    else:
        table.to_pandas().to_csv(tmp_path / name, sep="\t" if name == "c.tsv" else ",")
    assert count_words(tmp_path / name) == table


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("c.csv", "\ufeffCount;Word\r\n5;low\r\n;\r\n2000,00;text\r\n", {}),
        ("c.csv", "word, count\nlow, 2\ntext, 2000.0\nlow, 3 \nnever, 0", {}),
        ("c.csv", "word,count\nlow,5\ntext,2000\n", {"column": "word"}),
        ("c.txt", "word count\nlow 5\ntext 2000\n", {"input_format": "csv", "delimiter": " "}),
        ("c.jsonl", '{"count": 5.0, "word": "low"}\n\n{"word": "text", "count": 2000, "n": 1}', {}),
        ("c.jsonl", '{"word": "low", "count": "5"}\n{"word": "text", "count": "2000"}', {"column": "word"}),
    ],
)
def test_counts_as_typed(counted, name, data, options):
    assert counted(name, data, **options) == COUNTS


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("c.csv", "word;count\nlow;5\ntext;2.000", r"c\.csv, row 1 .*'2.000'.*plain digits"),
        ("c.csv", 'word,count\ntext,"2,000"', "row 0 .*'2,000'"),
        ("c.csv", "word,count\ntext,2E+09", r"'2E\+09'"),
        ("c.csv", "word,count\ntext,-2", "'-2'"),
        ("c.csv", "word,count\ntext,", "the count is ''"),
        ("c.csv", f"word,count\ntext,{2**63}", r"below 2\*\*63"),
        ("c.csv", "word,count,count\ntext,1,2", "several columns named 'count'"),
        ("c.csv", "token,frequency\nlow,5", "need the columns 'word' and 'count'"),
        ("c.tsv", "low\t5\ntext\t2000", "header.*need the columns 'word' and 'count'"),
        ("c.json", '{"low": 5, "lower": 2}', "need the columns 'word' and 'count'"),
        ("c.jsonl", '{"word": "a", "count": 1}\n{"word": "b", "count": 1.5}', "row 1 .*'1.5'"),
        ("c.jsonl", '{"word": "a", "count": 1}\n{"word": "b"}', "row 1 .*missing"),
        ("c.jsonl", '{"word": "a", "count": 1}\n{"word": "b", "count": "n/a"}', "row 1 .*'n/a'"),
        ("c.jsonl", '{"word": "a", "count": [1]}', "row 0 .*not a number"),
        ("c.jsonl", '{"word": "a", "count": 1}\n{"word": 7, "count": 1}', "row 1 .*'word' is a number"),
        ("c.txt", "low 5\ntext 2000\n", 'list of word counts.*header.*input_format="text"'),
        ("c.txt", "\ufeffWord counts\r\n\r\nlow\t5\r\ntext\t2000\r\n", "list of word counts"),
        ("c.txt", 'word\tcount\n"\n"\t5\n', "list of word counts"),
        ("vocab.en", "      5 low\n   2000 text\n", "list of word counts"),
    ],
)
def test_counts_that_would_be_misread_are_refused(counted, name, data, message):
    with pytest.raises(TokenizerError, match=message):
        counted(name, data)


def test_text_with_numbers_is_still_text(counted):
    assert counted("c.txt", "line 1\nline 2\n") == {"1": 1, "2": 1, "line": 2}
    assert counted("c.txt", "1,000\n2,000\n") == {"1,000": 1, "2,000": 1}
    assert counted("c.txt", "a 1\nb 1\n", input_format="text") == {"1": 2, "a": 1, "b": 1}
    assert counted("c.csv", "word,count,text\na,5,b\n") == {"b": 1}


def test_a_bad_count_can_be_skipped(counted):
    with pytest.warns(UserWarning, match="Skipped 3 bad rows"):
        assert counted("c.csv", "word,count\nlow,5\na,many\nb\n,1\ntext,2000", on_error="skip") == COUNTS


def test_only_counting_takes_counts(tmp_path, gpt2):
    (tmp_path / "c.csv").write_text("word,count\nlow,5\n")
    with pytest.raises(TokenizerError, match="no column 'text'"):
        tokenize_dataset(tmp_path / "c.csv", tmp_path / "out", gpt2)
    with pytest.raises(TokenizerError, match="need the columns 'word' and 'count'"):
        count_words(pa.table({"token": ["low"], "frequency": [5]}))
