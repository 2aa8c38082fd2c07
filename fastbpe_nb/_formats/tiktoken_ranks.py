"""tiktoken's rank files: each line is a token's bytes in base64 and its rank, which is also its id."""

import binascii
import codecs
from operator import itemgetter
from pathlib import Path

from .. import _presets as presets
from .. import _spec as spec
from .._errors import TokenizerError, shown
from . import bare
from .ranked import merges_of, require_same_merges
from .reading import read_lines
from .validation import check_vocab

_EMPTY = "="  # Whisper's file has an empty token, spelled so.


def read(path: Path, preset: presets.Preset | None) -> spec.TokenizerSpec:
    vocab: dict[str, int] = {}
    for number, line in enumerate(read_lines(path), 1):
        if not (words := line.split()):
            continue
        try:
            spelled, rank = words
            data = b"" if spelled == _EMPTY else binascii.a2b_base64(spelled, strict_mode=True)
            token, token_id = codecs.charmap_decode(data, "strict", spec.BYTE_SPELLINGS)[0], int(rank)
        except ValueError:
            raise TokenizerError(
                f"line {number} must be a token in base64, a space and a rank, not {shown(line)}."
            ) from None
        if token in vocab:
            raise TokenizerError(f"line {number} repeats the token {shown(spelled)}.")
        vocab[token] = token_id
    check_vocab(vocab)
    preset = bare.require_preset(preset, "how to split text", "'gpt2', 'cl100k', 'o200k' or Preset(pattern=...)")
    if not presets.is_byte_level(preset):
        raise TokenizerError(f"a rank file's tokens are bytes, but the preset {preset.base} works on characters.")
    return presets.assemble(preset, _model(vocab))


def _model(vocab: dict[str, int]) -> spec.Bpe:
    if missing := [byte for byte, token in enumerate(spec.BYTE_SPELLINGS) if token not in vocab]:
        raise TokenizerError(f"a rank file needs a token for each byte, and 0x{missing[0]:02X} has none.")
    merges = merges_of(vocab)
    reachable = 256 + len(merges) + ("" in vocab)
    # tiktoken takes a word that is a token as it is. That matters only if merging cannot reach some token.
    return spec.Bpe(vocab, merges, ignore_merges=reachable < len(vocab))


def dumps(tokenizer: spec.TokenizerSpec) -> bytes:
    model = tokenizer.model
    if not (isinstance(model, spec.Bpe) and tokenizer.byte_level):
        raise TokenizerError("the format holds byte-level BPE only.")
    preset = bare.preset_of(tokenizer)
    if tokenizer.normalizers or preset.single_digits:
        raise TokenizerError("tiktoken splits text with one pattern, and has no normalizer or other step.")
    by_id = sorted(model.vocab.items(), key=itemgetter(1))
    vocab = {token: token_id for token, token_id in by_id if token_id not in tokenizer.special_ids}
    reloaded = _model(vocab)
    bare.require_same_options(model, reloaded, free=("ignore_merges", "unk_token", "fuse_unk", "byte_fallback"))
    require_same_merges(model.merges, reloaded.merges)
    if reloaded.ignore_merges and not model.ignore_merges:
        unmade = vocab.keys() - map("".join, reloaded.merges) - {"", *spec.BYTE_SPELLINGS}
        raise TokenizerError(f"no merge makes the tokens {shown(sorted(unmade))}, but tiktoken would match them.")
    table = codecs.charmap_build(spec.BYTE_SPELLINGS)
    try:
        tokens = [codecs.charmap_encode(token, "strict", table)[0] for token in vocab]
    except UnicodeEncodeError as error:
        raise TokenizerError(f"the token {shown(error.object)} spells no bytes.") from None
    bare.require_same_additions(tokenizer, presets.assemble(preset, reloaded))
    bare.announce(preset)
    spelled = (binascii.b2a_base64(token, newline=False) or _EMPTY.encode() for token in tokens)
    return b"".join(b"%s %d\n" % line for line in zip(spelled, vocab.values(), strict=True))
