"""Seeded calls give the same results from `to_transformers()` as from `AutoTokenizer`."""

import os
import random

import numpy as np
import pytest
import samples

MODELS = ["bert-base-uncased", "roberta-base", "t5-small", "xlm-roberta-base", "gpt2", "SmolLM2-135M-Instruct"]
ROUNDS = int(os.environ.get("STAND_IN_ROUNDS", "120"))
WORDS = [word for sentence in samples.SENTENCES for word in sentence.split()]
ODD_WORDS = ["🦊", "ﬁx", "e\u0301", "1234", "don't", "n't", ".", "中文", "\n", "", "\u3000", "x" * 120, "①", "𐍈a"]
each_model = pytest.mark.parametrize("name", MODELS)

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {% if m.role == 'assistant' %}{% generation %}{{ m.content }}"
    "{{ pad_token }}{% endgeneration %}{% else %}{{ m.content }}{% endif %}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def random_words(rng, stock):
    kinds = [WORDS, ODD_WORDS, stock.all_special_tokens]
    return [rng.choice(kind) for kind in rng.choices(kinds, [12, 3, 1], k=rng.choice([0, 1, 3, 8, 25]))]


def random_text(rng, stock):
    return "".join(word + rng.choice([" ", " ", " ", "", "  "]) for word in random_words(rng, stock))


def random_call(rng, stock):
    """The arguments and the options of one `__call__`."""
    split, rows = rng.random() < 0.25, rng.choice([None, None, 1, 2, 5])
    make = random_words if split else random_text
    columns = [[make(rng, stock) for _ in range(rows or 1)] for _ in range(rng.choice([1, 2]))]
    if rows is None:
        arguments = [column[0] for column in columns]
    elif len(columns) == 2 and rng.random() < 0.3 and not split:
        arguments = [list(zip(*columns, strict=True))]
    else:
        arguments = columns
    choices = {
        "add_special_tokens": [False],
        "padding": [True, "max_length"],
        "padding_side": ["left"],
        "pad_to_multiple_of": [4],
        "return_tensors": ["np"],
        "return_token_type_ids": [True, False],
        "return_attention_mask": [False],
        "return_overflowing_tokens": [True],
        "return_special_tokens_mask": [True],
        "return_offsets_mapping": [True],
        "return_length": [True],
        "split_special_tokens": [True],
    }
    options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.4}
    options["truncation"] = rng.choice([False, True, True, "only_first", "only_second"])
    if options["truncation"]:
        options["stride"] = rng.choice([0, 0, 1, 3])
    if options["truncation"] or options.get("padding") == "max_length":
        options["max_length"] = rng.choice([12, 16, 32])
    return arguments, options | {"is_split_into_words": split}


def plain(value):
    if isinstance(value, np.ndarray):
        return [plain(row) for row in value] if value.dtype == object else value.tolist()
    return value


def looked_up(result, row, rng):
    """What each method of a BatchEncoding says of one row."""
    encoding, found = result[row], {}
    for name in ("ids", "type_ids", "offsets", "attention_mask", "special_tokens_mask", "n_sequences"):
        found[name] = getattr(encoding, name)
    for name in ("tokens", "word_ids", "sequence_ids"):
        found[name] = getattr(result, name)(row)
    for name in ("token_to_sequence", "token_to_word", "token_to_chars"):
        found[name] = [getattr(result, name)(row, token) for token in range(len(encoding))]
    for sequence in range(result.n_sequences):
        for name in ("char_to_token", "char_to_word", "word_to_tokens"):
            found[name, sequence] = [getattr(result, name)(row, at, sequence) for at in rng.sample(range(40), 8)]
        words = {word for word, of in zip(encoding.word_ids, encoding.sequence_ids, strict=True) if of == sequence}
        found["word_to_chars", sequence] = [
            result.word_to_chars(row, word, sequence) for word in sorted(words - {None})
        ]
    return found


@each_model
def test_calls_and_their_look_ups(both, name, monkeypatch):
    ours, stock = both(name)
    rng, compared = random.Random(name), 0
    for _ in range(ROUNDS):
        arguments, options = random_call(rng, stock)
        side = rng.choice(["right", "left"])
        for each in (ours, stock):
            monkeypatch.setattr(each, "truncation_side", side)
        context = (arguments, options, side)
        try:
            expected = stock(*arguments, **options)
        except BaseException as error:
            if "`stride` must be" in str(error) and not options.get("return_overflowing_tokens"):
                continue  # tokenizers panics at a stride that it does not need.
            with pytest.raises(ValueError, match=r"no room|no second text|would not advance"):
                ours(*arguments, **options)
            continue
        result = ours(*arguments, **options)
        assert list(result) == list(expected), context
        for key in expected:
            assert plain(result[key]) == plain(expected[key]), (key, *context)
        assert (result.is_fast, result.n_sequences) == (True, expected.n_sequences)
        assert len(result.encodings) == len(expected.encodings)
        for row in rng.sample(range(len(expected.encodings)), min(3, len(expected.encodings))):
            found, wanted = looked_up(result, row, random.Random(row)), looked_up(expected, row, random.Random(row))
            for key in wanted:
                assert found[key] == wanted[key], (key, row, *context)
        compared += 1
    assert compared > ROUNDS // 2


@each_model
def test_decoding(both, name):
    ours, stock = both(name)
    rng = random.Random(name)
    for _ in range(ROUNDS):
        rows = stock([random_text(rng, stock) for _ in range(2)])["input_ids"]
        rows.append(rng.choices(range(len(stock) + 2000), k=6))  # A model can write ids past the vocabulary.
        options = {"skip_special_tokens": rng.random() < 0.5, "clean_up_tokenization_spaces": rng.choice([None, True])}
        assert ours.batch_decode(rows, **options) == stock.batch_decode(rows, **options)
        assert ours.decode(np.array(rows[2]), **options) == stock.decode(np.array(rows[2]), **options)
        assert ours.decode(rows[2][0]) == stock.decode(rows[2][0])
        assert ours.convert_ids_to_tokens(rows[2]) == stock.convert_ids_to_tokens(rows[2])
        tokens = stock.convert_ids_to_tokens(rows[0])
        assert ours.convert_tokens_to_string(tokens) == stock.convert_tokens_to_string(tokens)
        assert ours.convert_tokens_to_ids([*tokens, "no such"]) == stock.convert_tokens_to_ids([*tokens, "no such"])


@each_model
def test_chat_templates(both, name):
    ours, stock = both(name)
    rng = random.Random(name)
    for _ in range(ROUNDS // 4):
        roles = ["user", "assistant"] * rng.choice([1, 2])
        chats = [[{"role": role, "content": random_text(rng, stock)} for role in roles] for _ in range(2)]
        options = rng.choice([{"return_assistant_tokens_mask": True}, {"add_generation_prompt": True}, {}])
        options |= rng.choice([{}, {"padding": True, "truncation": True, "max_length": 24}, {"tokenize": True}])
        if not stock.chat_template or "return_assistant_tokens_mask" in options:
            options["chat_template"] = TEMPLATE
        given = rng.choice([chats, chats[0]])
        assert dict(ours.apply_chat_template(given, **options)) == dict(stock.apply_chat_template(given, **options))


@each_model
def test_attributes(both, name):
    ours, stock = both(name)
    names = "is_fast vocab_size model_max_length model_input_names padding_side truncation_side special_tokens_map"
    names += " all_special_ids added_tokens_decoder chat_template clean_up_tokenization_spaces max_len_sentences_pair"
    assert {name: getattr(ours, name) for name in names.split()} == {
        name: getattr(stock, name) for name in names.split()
    }
    assert (len(ours), ours.get_vocab()) == (len(stock), stock.get_vocab())
    text = f"a {stock.all_special_tokens[-1]} 🦊 b"
    assert (ours.encode(text), ours.tokenize(text)) == (stock.encode(text), stock.tokenize(text))
