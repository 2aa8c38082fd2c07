"""The quicker routes give the ids of tokenizers, and the tokenizers that they are meant for really take them."""

import json
import random

import pyarrow as pa
import pytest
import tokenizers
from samples import documents

import fastbpe_nb
from fastbpe_nb import Tokenizer
from fastbpe_nb._formats.tokenizer_json.document import dumps, from_document
from fastbpe_nb._spec import BYTE_PIECES, BYTE_SPELLINGS
from fastbpe_nb._text import program
from fastbpe_nb._tokenizer import encoder_of, spec_of

MARKING = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}


def split(pattern):
    return {"type": "Split", "pattern": pattern, "behavior": "MergedWithPrevious", "invert": False}


MARKED_PIPELINES = {
    "Llama 2": ({"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, MARKING]}, None),
    "Mistral": (None, {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}),
    "Gemma": (MARKING, split({"String": " "})),
    "lines": (MARKING, split({"Regex": r"\n+"})),
    "a pattern that tells a space from a mark": (MARKING, split({"Regex": r"\s"})),
}


def both(tokens, merges, **parts):
    vocab = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
    model = {"type": "BPE", "vocab": vocab, "merges": merges} | parts.pop("model", {})
    document = {"version": "1.0", "added_tokens": [], "model": model, **parts}
    return Tokenizer(from_document(document)), tokenizers.Tokenizer.from_str(json.dumps(document))


def random_merges(rng, tokens, count, is_allowed=lambda token: True):
    """Short tokens are likelier parts. `tokens` grows, and a token may be made in several ways."""
    merges = []
    while len(merges) < count:
        pair = rng.choices(tokens, [len(token) ** -2 for token in tokens], k=2)
        if is_allowed("".join(pair)) and pair not in merges:
            merges.append(pair)
            tokens.append("".join(pair))
    return merges


def texts_of(rng, fragments):
    return ["".join(rng.choices(fragments, k=rng.choice([0, 3, 20, 90]))) for _ in range(12)]


def route_of(tokenizer):
    return encoder_of(tokenizer).pipeline.route(None, sampled=False)


@pytest.mark.kernel
@pytest.mark.parametrize("pipeline", MARKED_PIPELINES)
def test_text_that_keeps_its_spaces_gives_the_same_ids_and_spans(pipeline):
    normalizer, pre_tokenizer = MARKED_PIPELINES[pipeline]
    for seed in range(25):
        rng, tokens = random.Random(seed), [*"ab▁▁с—"]  # Like ▁, с ends in the byte 0x81 and — starts with 0xE2.
        merges, fallback = random_merges(rng, tokens, rng.randrange(20)), rng.random() < 0.5
        model = {"unk_token": "<unk>", "byte_fallback": fallback, "fuse_unk": True}
        tokens += ["<unk>", "a b", *BYTE_PIECES * fallback]
        ours, theirs = both(tokens, merges, normalizer=normalizer, pre_tokenizer=pre_tokenizer, model=model)
        added, strips = rng.choice(["x", "x a", "x▁b"]), rng.random() < 0.2
        if seed % 2:  # Under Llama 2's normalizer the two add a token in different ways.
            ours = ours.add_tokens(added, lstrip=strips)
            theirs = tokenizers.Tokenizer.from_str(dumps(spec_of(ours)).decode())
        else:
            theirs.add_tokens([tokenizers.AddedToken(added, lstrip=strips)])
            ours = Tokenizer(from_document(json.loads(theirs.to_str())))
        texts = texts_of(rng, "aab   ▁с—\nx🦊")
        expected = theirs.encode_batch(texts)
        assert ours.encode_batch(texts).to_pylist() == [each.ids for each in expected], seed
        assert list(map(ours.offsets, texts)) == [each.offsets for each in expected], seed


@pytest.mark.kernel
@pytest.mark.parametrize("pattern", [r"[^.]+|\.", r" ?\p{L}+(?: \p{L}+)*|\s+|."])
def test_merging_in_two_stages_gives_the_ids_of_one(pattern):
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    steps = [split({"Regex": pattern}) | {"behavior": "Isolated"}, byte_level]
    staged = 0
    for seed in range(60):
        rng, tokens = random.Random(seed), [*"abĠĠ.Ã©"]
        merges = random_merges(rng, tokens, 12, lambda token: "Ġ" not in token[1:])
        merges += [pair for pair in random_merges(rng, tokens, rng.randrange(30)) if pair not in merges]
        ours, theirs = both(
            [*BYTE_SPELLINGS, *tokens], merges, pre_tokenizer={"type": "Sequence", "pretokenizers": steps}
        )
        texts = [*texts_of(rng, "aab  .é🦊"), "a " * 700, "".join(rng.choices("ab ", k=5000))]
        expected = [each.ids for each in theirs.encode_batch(texts)]
        assert ours.encode_batch(texts).to_pylist() == expected == list(map(ours.encode, texts)), seed
        staged += bool(route_of(ours).more_merging)
    assert staged > 30


@pytest.mark.kernel
def test_a_cluster_of_any_length_merges():
    tokens, merges = [*BYTE_SPELLINGS, "Ġa", "ĠaĠa", "ĠaĠaĠa"], [["Ġ", "a"], ["Ġa", "Ġa"], ["ĠaĠa", "Ġa"]]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    ours, theirs = both(tokens, merges, pre_tokenizer=byte_level)
    texts = [" a" * count + "!" + " a" * 3 for count in (1, 2, 254, 255, 256, 257, 3001)]
    assert route_of(ours).more_merging
    assert ours.encode_batch(texts).to_pylist() == [each.ids for each in theirs.encode_batch(texts)]


@pytest.mark.kernel
def test_long_words_are_cut_only_where_no_token_holds_a_part_of_both_characters():
    text_bytes = "".join(dict.fromkeys(BYTE_SPELLINGS[byte] for byte in "é中文a".encode()))
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    for seed in range(60):
        rng = random.Random(seed)
        texts, tokens = texts_of(rng, "é中文a"), [*text_bytes]
        spelled = "".join(BYTE_SPELLINGS[byte] for byte in "".join(texts).encode())
        merges = random_merges(rng, tokens, 12, spelled.__contains__)
        ours, theirs = both([*BYTE_SPELLINGS, *tokens], merges, pre_tokenizer=byte_level)
        assert ours.encode_batch(texts).to_pylist() == [each.ids for each in theirs.encode_batch(texts)], seed


@pytest.mark.parametrize("pattern", ["words", "loose"])
def test_trained_superwords_take_two_stages(pattern):
    tokenizer = fastbpe_nb.train(texts=documents(), vocab_size=600, superwords=0.2, superword_pattern=pattern)
    assert route_of(tokenizer).more_merging
    assert not route_of(fastbpe_nb.train(texts=documents(), vocab_size=600)).more_merging


HUB = ["gpt2", "roberta-base", "SmolLM2-135M-Instruct", "bert-base-uncased", "t5-small", "xlm-roberta-base"]
MAKERS = {
    "llama3/tokenizer.model": {"preset": "llama3"},
    "qwen/qwen.tiktoken": {"preset": "qwen"},
    "deepseek/deepseek_tokenizer.json": {},
    "mistral/tekken_240911.json": {},
    "mistral/tokenizer.model.v1": {},
    "mistral/mistral_instruct_tokenizer_240323.model.v3": {},
    **{f"gguf/ggml-vocab-{name}.gguf": {} for name in ("llama-spm", "gemma-4", "gpt-neox", "falcon")},
}


@pytest.mark.parametrize("name", [*HUB, *MAKERS])
def test_no_python_runs_between_the_steps_and_the_model_sees_only_short_words(name, pretrained, modern, monkeypatch):
    folder, _, file = name.partition("/")
    tokenizer = fastbpe_nb.load(modern(folder) / file, **MAKERS[name]) if file else fastbpe_nb.load(pretrained(name))
    special = next(iter(tokenizer.special_tokens), "")
    sentence = f"The fox ran,  in 2024:{special} über den Fluss\n\tи дальше."
    chunk = pa.array([sentence] * 1500)  # three tiles

    def encode():
        return tokenizer.encode(sentence, parse_special=True), tokenizer.encode_batch(chunk, threads=1)

    expected = encode(), encode()  # Tables grow to their size.
    calls = []
    for name in ("run_rows", "run_steps"):
        run = getattr(program, name)
        monkeypatch.setattr(program, name, lambda table, *more, run=run: calls.append(table) or run(table, *more))
    assert tokenizer.encode(sentence, parse_special=True) == expected[0][0]
    assert calls == []
    assert tokenizer.encode_batch(chunk, threads=1) == expected[0][1]
    assert len(calls) == 1
    assert len(calls[-1].work.begins) >= 10 * (len(calls[-1].work.row_starts) - 1)  # words, and rows
