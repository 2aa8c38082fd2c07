import pytest

from fastbpe_nb import count_words, evaluate, tokenize_dataset, train


@pytest.mark.parametrize(
    ("function", "arguments", "typed", "meant"),
    [
        (train, (), "tiez", "ties"),
        (train, (), "vocabsize", "vocab_size"),
        (train, (), "workdir", "work_dir"),
        (count_words, (), "encodng", "encoding"),
        (evaluate, (None,), "refrence", "reference"),
        (tokenize_dataset, (None, None, None), "shardsize", "shard_size"),
    ],
)
def test_a_misspelled_keyword_gets_the_nearest_right_one(function, arguments, typed, meant):
    with pytest.raises(TypeError, match=rf"{function.__name__}\(\) .* '{typed}'. Did you mean '{meant}'\?"):
        function(*arguments, **{typed: 1})


def test_a_keyword_of_inner_code_is_as_unknown_as_any():
    with pytest.raises(TypeError, match="unexpected keyword argument 'chunk_bytes'"):
        count_words(texts=["a"], chunk_bytes=1)
