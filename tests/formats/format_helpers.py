"""Small tokenizers made by the peers, and comparisons with them."""

import base64
import io
import json
from functools import cache

import sentencepiece
import tokenizers
from samples import SENTENCES, documents

import fastbpe_nb
from fastbpe_nb._spec import BYTE_SPELLINGS

ROWS = [*documents()[:30], *SENTENCES, "1000 000 0000 ...... aaaaa", "\n\n \t a  b   c    "]


@cache
def training_lines():
    lines = [line for document in documents()[:60] for line in document.splitlines()] + SENTENCES[:7] * 3
    return [line for line in lines if "\0" not in line]  # sentencepiece has no piece for it


def ids_of(tokenizer, rows=ROWS, **options):
    return tokenizer.encode_batch(rows, threads=1, **options).to_pylist()


def oracle_at(path):
    oracle = tokenizers.Tokenizer.from_file(str(path))
    oracle.no_padding()
    oracle.no_truncation()
    return oracle


def oracle_ids(oracle, rows=ROWS, **options):
    return [encoding.ids for encoding in oracle.encode_batch(rows, **options)]


@cache
def sentencepiece_file(**options):
    written = io.BytesIO()
    options = {"vocab_size": 700, "character_coverage": 0.999, "minloglevel": 2, "num_threads": 1} | options
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(training_lines()), model_writer=written, **options)
    return written.getvalue()


def rank_file(path, tokens):
    """The 256 bytes, then `tokens`."""
    ranks = {token: rank for rank, token in enumerate([*(bytes([byte]) for byte in range(256)), *tokens])}
    path.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items()))
    return ranks


def bpe_document(merges, alphabet=BYTE_SPELLINGS, **options):
    """A byte-level tokenizer.json, as a dict."""
    tokens = dict.fromkeys([*alphabet, *map("".join, merges)])
    oracle = tokenizers.Tokenizer(
        tokenizers.models.BPE({token: n for n, token in enumerate(tokens)}, merges, **options)
    )
    oracle.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    oracle.decoder = tokenizers.decoders.ByteLevel()
    return json.loads(oracle.to_str())


def load_document(folder, document, **options):
    path = folder / "document.json"
    path.write_text(json.dumps(document))
    return fastbpe_nb.load(path, **options)
