"""Train a new tokenizer: special tokens, then the alphabet, then what the model learns."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from .._arrow.buffers import string_array
from .._errors import TokenizerError, warn
from .._presets import Preset, assemble, is_byte_level, pre_tokenizers, traits_of
from .._spec import BYTE_PIECES, BYTE_SPELLINGS, MAX_DOCUMENT_BYTES, Bpe, Model, TokenizerSpec, Unigram, WordPiece
from .merges import learn_merges
from .options import TrainOptions
from .specials import Specials, choose_specials, uses_byte_fallback
from .tokens import in_byte_spelling
from .words import CountedWords


def check_before_reading(preset: Preset, options: TrainOptions) -> Specials:
    """Raise whatever can be known without the corpus."""
    options.check_preset(preset)
    specials = choose_specials(preset, options)
    if is_byte_level(preset):
        _require_room(preset, options, specials.tokens, 512 if options.model == "wordpiece" else 256)
    return specials


def train_fresh(preset: Preset, words: CountedWords, options: TrainOptions) -> tuple[TokenizerSpec, pa.Table | None]:
    specials = check_before_reading(preset, options)
    traits, fallback = traits_of(preset), uses_byte_fallback(preset, options)
    prefix = "##" if options.model == "wordpiece" else traits.subword_prefix
    reserved = [*specials.tokens, *(BYTE_PIECES if fallback else ())]
    taken = set(reserved)
    if fallback and traits.space_mark:
        taken.add("\0")  # sentencepiece cannot load a piece that holds NUL, and its byte piece loses nothing.
    alphabet = [token for token in _alphabet(preset, words, options, prefix) if token not in taken]
    _require_room(preset, options, reserved, len(alphabet))
    unknown, history = specials.roles.get("unk_token"), None
    splitting = pre_tokenizers(preset)
    if options.model == "unigram":
        pieces, scores = _unigram_pieces(preset, words, options, reserved, alphabet)
        unk_id = None if unknown is None else reserved.index(unknown)
        # tokenizers matches a byte piece in the text `<0x41>`, unless its six characters score better.
        byte_scores = [6 * min(scores) - 1] * 256 if fallback else []
        special_scores = [0.0] * len(specials.added)
        model: Model = Unigram((*reserved, *pieces), (*special_scores, *byte_scores, *scores), unk_id, fallback)
    else:
        model = Bpe(
            vocab={token: token_id for token_id, token in enumerate([*reserved, *alphabet])},
            merges=(),
            unk_token=unknown,
            continuing_subword_prefix=prefix,
            fuse_unk=traits.fuse_unk,
            byte_fallback=fallback,
            end_of_word_symbol=traits.end_of_word_symbol,
        )
        learned, history = learn_merges(assemble(preset, model, specials.added), words, options, from_units=True)
        model, splitting = learned.model, learned.pre_tokenizers  # Superwords split more coarsely.
    if options.model == "wordpiece":
        # BERT gives up on a word of over 100 characters. Presets that promise a round trip must not.
        model = WordPiece(model.vocab, unknown, prefix, 100 if traits.drops_spaces else MAX_DOCUMENT_BYTES)
    spec = assemble(preset, model, specials.added)
    return replace(spec, pre_tokenizers=splitting, roles=specials.roles, chat_template=specials.chat_template), history


def _alphabet(preset: Preset, words: CountedWords, options: TrainOptions, prefix: str) -> list[str]:
    if is_byte_level(preset):
        units = continuing = sorted(BYTE_SPELLINGS)
    else:
        units, continuing = words.alphabet(options.character_coverage)
    if symbol := traits_of(preset).word_mark:
        units = sorted({*units, symbol})
    return [*units, *(prefix + unit for unit in continuing)] if prefix else units


def _require_room(preset: Preset, options: TrainOptions, reserved: list[str], units: int) -> None:
    least = len(reserved) + units
    if options.vocab_size is None or options.vocab_size >= least:
        return
    fallback = 256 * uses_byte_fallback(preset, options)
    ways = "" if is_byte_level(preset) else ", or a lower character_coverage"
    raise TokenizerError(
        f"vocab_size={options.vocab_size} is too small: the alphabet has {units} tokens, "
        f"{'byte fallback adds 256, ' * bool(fallback)}and special tokens add {len(reserved) - fallback}. "
        f"Ask for {least} or more{ways}{', or byte_fallback=False' * bool(fallback)}."
    )


def _unigram_pieces(
    preset: Preset, words: CountedWords, options: TrainOptions, reserved: list[str], alphabet: list[str]
) -> tuple[list[str], list[float]]:
    from .unigram import train_unigram

    assert options.vocab_size is not None
    pieces, scores = train_unigram(
        _in_byte_spelling(words) if is_byte_level(preset) else words.array,
        words.counts,
        pieces=options.vocab_size - len(reserved),
        alphabet=alphabet,
        reserved=tuple(reserved),
        max_token_length=options.max_token_length,
        threads=options.threads,
        progress=options.progress,
    )
    if (size := len(reserved) + len(pieces)) < options.vocab_size:
        warn(
            f"The vocabulary is short: training stopped at vocab_size={size}, not {options.vocab_size}, because the "
            f"words have no more pieces. Train on more text, or ask for vocab_size={size}."
        )
    return pieces, scores


def _in_byte_spelling(words: CountedWords) -> pa.LargeStringArray:
    data = words.text[: words.offsets[-1]]
    wide = np.add.reduceat((data <= 0x20) | (data >= 0x7F), words.offsets[:-1], dtype=np.int64)  # two bytes in UTF-8
    text = np.frombuffer(in_byte_spelling(data).encode(), np.uint8)
    return string_array(text, words.offsets + np.append(0, np.cumsum(wide)))
