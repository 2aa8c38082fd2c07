"""Small tokenizers with the pipelines of today's large models, trained by tokenizers."""

import json
from functools import cache

import pytest
from formats.format_helpers import ROWS, ids_of, oracle_at, oracle_ids, training_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import SENTENCES, texts
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from fastbpe_nb import TokenizerError, load, train

# The slow path announces itself with a warning.
pytestmark = pytest.mark.filterwarnings("error")

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
DEEPSEEK_V3 = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
    "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
]
DEEPSEEK_CODER = ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥ࠀ-一가-\ud7ff]+"]
SPECIAL = ["<unk>", "<s>", "</s>"]
STARTED = processors.TemplateProcessing(single="<s> $A", pair="<s> $A <s>:1 $B:1", special_tokens=[("<s>", 1)])
MARKED_ROWS = [*ROWS, "<s>a <s> b</s></s>\n<think> c<think>", " <think>"]


def trained(tokenizer, **options):
    trainer = trainers.BpeTrainer(vocab_size=700, special_tokens=SPECIAL, show_progress=False, **options)
    tokenizer.train_from_iterator([f"{line}\n" for line in training_lines()], trainer)
    return tokenizer


def byte_level(patterns, *, more=(), normalizer=None, started=False, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.normalizer = normalizer
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, *more, as_bytes])
    untrimmed = processors.ByteLevel(trim_offsets=False)
    tokenizer.post_processor = processors.Sequence([untrimmed, STARTED]) if started else untrimmed
    tokenizer.decoder = decoders.ByteLevel()
    return trained(tokenizer, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())


def falcon():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Punctuation("contiguous"),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
            pre_tokenizers.Digits(individual_digits=False),
            pre_tokenizers.Split(Regex("[0-9][0-9][0-9]"), "isolated"),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return trained(tokenizer, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())


def with_byte_fallback(normalizer, pre_tokenizer, strips):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("▁+[^▁]*"), "isolated")
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    document = json.loads(trained(tokenizer, limit_alphabet=100).to_str())
    vocab = document["model"]["vocab"]
    vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.post_processor = normalizer, pre_tokenizer, STARTED
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)] if strips else steps)
    return tokenizer


LAYOUTS = {
    "llama 2": lambda: with_byte_fallback(
        normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]), None, strips=True
    ),
    "mistral": lambda: with_byte_fallback(None, pre_tokenizers.Metaspace("▁", "first", split=False), strips=True),
    "gemma": lambda: with_byte_fallback(
        normalizers.Replace(" ", "▁"), pre_tokenizers.Split(" ", "merged_with_previous"), strips=False
    ),
    "falcon": falcon,
    "llama 3": lambda: byte_level([LLAMA3], started=True, ignore_merges=True),
    "qwen": lambda: byte_level([LLAMA3.replace("{1,3}", "")], normalizer=normalizers.NFC()),
    "deepseek v3": lambda: byte_level(DEEPSEEK_V3, normalizer=normalizers.Sequence([])),
    "deepseek coder": lambda: byte_level(DEEPSEEK_CODER, more=[pre_tokenizers.Digits(individual_digits=True)]),
}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    @cache
    def build(name):
        oracle, path = LAYOUTS[name](), tmp_path_factory.mktemp("layout") / "tokenizer.json"
        oracle.add_tokens(["<think>"])
        oracle.save(str(path))
        return load(path), oracle

    return build


@pytest.mark.parametrize("name", LAYOUTS)
def test_ids_text_and_offsets_equal_tokenizers(both, name):
    ours, oracle = both(name)
    expected = oracle_ids(oracle, MARKED_ROWS)
    assert ids_of(ours, MARKED_ROWS, parse_special=True) == expected
    for skip in (False, True):
        decoded = ours.decode_batch(expected, skip_special_tokens=skip).to_pylist()
        assert decoded == oracle.decode_batch(expected, skip_special_tokens=skip)
    for row in SENTENCES[:7]:
        assert ours.offsets(row) == oracle.encode(row, add_special_tokens=False).offsets, row


@pytest.mark.parametrize("name", LAYOUTS)
@given(rows=st.lists(texts, min_size=8, max_size=8))
@settings(max_examples=10)
def test_any_text_equals_tokenizers(both, name, rows):
    ours, oracle = both(name)
    assert ids_of(ours, rows, parse_special=True) == oracle_ids(oracle, rows)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_saved_layout_is_the_same_in_tokenizers(both, name, tmp_path):
    ours, oracle = both(name)
    ours.save(tmp_path / "a.json")
    again = oracle_at(tmp_path / "a.json")
    expected = oracle_ids(oracle, MARKED_ROWS)
    assert oracle_ids(again, MARKED_ROWS) == expected
    assert again.decode_batch(expected) == oracle.decode_batch(expected)
    assert again.encode("a", "b").type_ids == oracle.encode("a", "b").type_ids


def test_steps_after_byte_level_cut_inside_characters(both):
    ours, oracle = both("falcon")
    rows = ["новый мир 12345 ²", "中" * 50 + "乲" + "中" * 50]
    assert ids_of(ours, rows) == oracle_ids(oracle, rows)
    assert ours.tokenize("в") == ["Ð", "²"]
    with pytest.raises(TokenizerError, match="after ByteLevel"):
        train(texts=rows, base=ours, merges=1)
