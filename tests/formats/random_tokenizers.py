"""Well-formed tokenizers of every shape, over so few characters that their parts get in each other's way."""

from fastbpe_nb._formats.sentencepiece.schema import Algorithm, Kind, model_class
from fastbpe_nb._spec import BYTE_PIECES, BYTE_SPELLINGS

LETTERS = "ab1▁é"
FRAGMENTS = [*LETTERS, *"aab   A.\n\t²ж中🦊ﬁ", "e\u0301", "<s>", "<x>", "##", "</w>", "123", "'s"]
PATTERNS = [r"\s+", r"\d{1,3}", r"a|b+", r"^A", r" ?\p{Lu}+", r"(?i)a(?=b)", r"(.)\1"]
# Not for normalizers: tokenizers misplaces text, or panics, where one replaces an empty match.
SPLITTING_PATTERNS = [*PATTERNS, r"[^a]", r"a*", r"\b", r"\s*$"]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


def text(rng, most=12, fragments=FRAGMENTS):
    return "".join(rng.choices(fragments, k=rng.randint(1, most)))


def flags(rng, *names):
    return {name: rng.random() < 0.5 for name in names}


def pattern(rng, patterns=SPLITTING_PATTERNS):
    return rng.choice([{"String": text(rng, 2)}, {"Regex": rng.choice(patterns)}])


def byte_level(rng):
    return {"type": "ByteLevel", **flags(rng, "add_prefix_space", "trim_offsets", "use_regex")}


def metaspace(rng):
    scheme = rng.choice(["always", "first", "never"])
    return {"type": "Metaspace", "replacement": rng.choice("▁▁a"), "prepend_scheme": scheme, **flags(rng, "split")}


def normalizer(rng):
    return rng.choice(
        [
            {"type": rng.choice(["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt"])},
            {
                "type": "BertNormalizer",
                **flags(rng, "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"),
            },
            {"type": "Strip", **flags(rng, "strip_left", "strip_right")},
            {"type": "Prepend", "prepend": text(rng, 2)},
            {"type": "Replace", "pattern": pattern(rng, PATTERNS), "content": rng.choice(["x", "xé y"])},
        ]
    )


def digits_or_split(rng):
    split = {"type": "Split", "pattern": pattern(rng), "behavior": rng.choice(BEHAVIORS), **flags(rng, "invert")}
    return rng.choice([split, {"type": "Digits", **flags(rng, "individual_digits")}])


def pre_tokenizer(rng):
    return rng.choice(
        [
            {"type": rng.choice(["Whitespace", "WhitespaceSplit", "BertPreTokenizer"])},
            digits_or_split(rng),
            digits_or_split(rng),
            {"type": "Punctuation", "behavior": rng.choice(BEHAVIORS)},
            {"type": "CharDelimiterSplit", "delimiter": rng.choice(LETTERS)},
            metaspace(rng),
        ]
    )


def decoder(rng):
    return rng.choice(
        [
            {"type": rng.choice(["ByteFallback", "Fuse"])},
            {"type": "WordPiece", "prefix": rng.choice(["##", "a", ""]), **flags(rng, "cleanup")},
            {"type": "BPEDecoder", "suffix": rng.choice(["</w>", "b"])},
            {"type": "Strip", "content": rng.choice(" a"), "start": rng.randrange(3), "stop": rng.randrange(2)},
            {"type": "Replace", "pattern": pattern(rng), "content": text(rng, 2)},
            byte_level(rng),
            metaspace(rng),
        ]
    )


def merged(rng, units, prefix=""):
    """Return the units with the tokens that random merges make of them, and the merges."""
    tokens, merges = list(units), []
    for _ in range(rng.randrange(25)):
        left, right = rng.choice(tokens), rng.choice([token for token in tokens if token.startswith(prefix)])
        merges.append([left, right])
        tokens.append(left + right[len(prefix) :])
    return tokens, merges


def model(rng, spelled_in_bytes):
    kind = rng.choice(["BPE", "BPE", "WordPiece", "Unigram", "WordLevel"])
    prefix = rng.choice(["", "", "##"]) if kind != "Unigram" else ""
    suffix = rng.choice(["", "", "</w>"]) if kind == "BPE" else ""
    letters = "ab1ĠÃ©" if spelled_in_bytes else LETTERS
    tokens, merges = merged(
        rng, [mark + x + end for x in letters for mark in ("", prefix) for end in ("", suffix)], prefix
    )
    fallback = not spelled_in_bytes and rng.random() < 0.4
    tokens += ["<unk>", *BYTE_PIECES * fallback, *BYTE_SPELLINGS * (spelled_in_bytes and rng.random() < 0.7)]
    tokens = list(dict.fromkeys([*tokens, text(rng, 3, letters)]))
    if rng.random() < 0.5:
        rng.shuffle(tokens)
    if kind == "Unigram":
        scored = [[token, -rng.randint(1, 12) / 2] for token in tokens]
        return {"type": kind, "vocab": scored, "unk_id": tokens.index("<unk>"), "byte_fallback": fallback}
    options = {
        "BPE": {"merges": merges, "end_of_word_suffix": suffix or None, "byte_fallback": fallback}
        | flags(rng, "fuse_unk", "ignore_merges"),
        "WordPiece": {"max_input_chars_per_word": rng.choice([3, 100])},
    }
    vocab = {token: n for n, token in enumerate(tokens)}
    return {"type": kind, "vocab": vocab, "unk_token": "<unk>", "continuing_subword_prefix": prefix} | options.get(
        kind, {}
    )


def tokenizer_json(rng):
    def sequence(key, step, last=()):
        return {"type": "Sequence", key: [*(step(rng) for _ in range(rng.choice([0, 1, 1, 2, 3]))), *last]}

    in_bytes = rng.random() < 0.4
    last = [byte_level(rng)]
    last += [digits_or_split(rng) for _ in range(rng.randrange(3) * last[0]["use_regex"])]
    contents = rng.sample(["<s>", "<x>", "<x><s>", " <x>", "A.", "ж", "ﬁ"], rng.randrange(4))
    bert = {"type": "BertProcessing", "cls": ["a", 0], "sep": ["b", 1]}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": 0, "content": content, **flags(rng, "single_word", "lstrip", "rstrip", "normalized", "special")}
            for content in contents
        ],
        "normalizer": rng.choice([None, sequence("normalizers", normalizer)]),
        "pre_tokenizer": sequence("pretokenizers", pre_tokenizer, last * in_bytes),
        "post_processor": rng.choice(
            [None, bert, byte_level(rng), byte_level(rng) | bert | {"type": "RobertaProcessing"}]
        ),
        "decoder": rng.choice([None, sequence("decoders", decoder)]),
        "model": model(rng, in_bytes),
    }


def sentencepiece_model(rng, charsmap):
    stored = model_class()()
    stored.trainer.algorithm = rng.choice([Algorithm.UNIGRAM, Algorithm.BPE, Algorithm.BPE, Algorithm.CHAR])
    stored.trainer.byte_fallback, stored.trainer.treat_whitespace_as_suffix = rng.random() < 0.4, rng.random() < 0.2
    stored.normalizer.charsmap = rng.choice([b"", charsmap])
    for name in ("add_dummy_prefix", "remove_extra_whitespaces", "escape_whitespaces"):
        setattr(stored.normalizer, name, rng.random() < 0.7)
    kinds = dict.fromkeys(merged(rng, LETTERS)[0], Kind.NORMAL)
    for _ in range(rng.randrange(4)):
        kinds[text(rng, 2)] = rng.choice([Kind.NORMAL, Kind.USER_DEFINED, Kind.USER_DEFINED, Kind.CONTROL, Kind.UNUSED])
    kinds |= {"<unk>": Kind.UNKNOWN} | dict.fromkeys(BYTE_PIECES * stored.trainer.byte_fallback, Kind.BYTE)
    for piece, kind in rng.sample(list(kinds.items()), len(kinds)):
        stored.pieces.add(text=piece.encode(), kind=kind, score=-rng.randrange(rng.choice([5, 500])) / 3)
    return stored.SerializeToString()
