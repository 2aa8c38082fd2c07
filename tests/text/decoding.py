"""Small tokenizers with every kind of decoder, and their twins in tokenizers."""

from functools import cache

import tokenizers
from hypothesis import strategies as st

from fastbpe_nb import _spec as spec
from fastbpe_nb._decoding.decoder import Decoder
from fastbpe_nb._formats.tokenizer_json.document import dumps

TOKENS = [
    *["<s>", "</s>", "a", "b", "▁", "▁a", "▁cat", "##b", "##", ".", "n't", "'s", "do not", "a</w>", "</w>", " ", "é中"],
    *["<0x41>", "<0x20>", "<0xD0>", "<0xB6>", "<0xf0>", "<0x4>", "Ġa", "Ã", "©", "ðŁ", "¦Ĭ"],
    *["x" * 15, "y" * 16, "▁" + "z" * 300],
]
SPECIAL = (spec.AddedToken(0, "<s>"), spec.AddedToken(1, "</s>"))
_SPACES = spec.Replace("▁", " ")

PLANNED = {
    "none": None,
    "empty": (),
    "gpt2": (spec.ByteLevel(),),
    "bert": (spec.WordPieceDecoder(),),
    "no-cleanup": (spec.WordPieceDecoder(cleanup=False),),
    "t5": (spec.Metaspace(),),
    "never": (spec.Metaspace(prepend_scheme="never"),),
    "llama2": (_SPACES, spec.ByteFallback(), spec.Fuse(), spec.StripDecoder(start=1)),
    "gemma": (_SPACES, spec.ByteFallback(), spec.Fuse()),
    "end-of-word": (spec.BpeDecoder(),),
    "marked-bytes": (spec.Replace(spec.Regex(r"\A##"), ""), spec.ByteLevel()),
    "first-and-last": (spec.Metaspace(), spec.BpeDecoder(), spec.Fuse(), spec.StripDecoder(start=3)),
    "strip-each": (spec.StripDecoder("x", 2, 3),),
    "strip-bytes": (spec.ByteLevel(), spec.StripDecoder(start=2)),
}
UNPLANNED = {
    "fallback-first": (spec.ByteFallback(), spec.Metaspace()),
    "fallback-words": (spec.ByteFallback(), spec.WordPieceDecoder(" ", cleanup=False)),
    "fallback-end-of-word": (spec.ByteFallback(), spec.BpeDecoder()),
    "strip-runs": (_SPACES, spec.ByteFallback(), spec.StripDecoder(start=1)),
    "replace-last": (spec.ByteLevel(), spec.Replace("a", "bb")),
    "strip-wide": (spec.Fuse(), spec.StripDecoder("▁", start=1)),
}
LAYOUTS = PLANNED | UNPLANNED

rows = st.lists(st.integers(0, len(TOKENS) - 1), max_size=8) | st.lists(st.integers(0, 16), min_size=10, max_size=40)


def ids_of(*tokens):
    return [TOKENS.index(token) for token in tokens]


def make_spec(steps, tokens=TOKENS, **parts):
    vocab = {token: n for n, token in enumerate(tokens) if token is not None}
    return spec.TokenizerSpec(spec.WordLevel(vocab, "<s>"), decoders=steps, **{"added_tokens": SPECIAL} | parts)


@cache
def decoder(layout):
    return Decoder(make_spec(LAYOUTS[layout]))


def peer_of(tokenizer):
    return tokenizers.Tokenizer.from_str(dumps(tokenizer).decode())


@cache
def peer(layout):
    return peer_of(decoder(layout).spec)
