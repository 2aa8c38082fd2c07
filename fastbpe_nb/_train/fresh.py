"""Train a new tokenizer: special tokens, then the alphabet, then what the model learns."""

from dataclasses import replace

import pyarrow as pa

from .._errors import TokenizerError, warn
from .._presets import Preset, assemble, is_byte_level, pre_tokenizers, traits_of
from .._spec import BYTE_PIECES, BYTE_SPELLINGS, MAX_DOCUMENT_BYTES, Bpe, Model, TokenizerSpec, Unigram, WordPiece
from .merges import learn_merges
from .options import WITHOUT_MERGES, TrainOptions
from .specials import Specials, choose_specials, uses_byte_fallback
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
    reserved, alphabet = _given_tokens(preset, words, options, specials, prefix)
    unknown, history = specials.roles.get("unk_token"), None
    splitting = pre_tokenizers(preset)
    if options.model in WITHOUT_MERGES:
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


def learned_token_count(preset: Preset, words: CountedWords, options: TrainOptions) -> int:
    """The ids that `vocab_size` leaves for tokens of several units."""
    assert options.vocab_size is not None
    specials = check_before_reading(preset, options)
    reserved, alphabet = _given_tokens(preset, words, options, specials, traits_of(preset).subword_prefix)
    return options.vocab_size - len(reserved) - len(alphabet)


def _given_tokens(
    preset: Preset, words: CountedWords, options: TrainOptions, specials: Specials, prefix: str
) -> tuple[list[str], list[str]]:
    """Return the tokens that are not learned: the special ones with the byte pieces, and the alphabet."""
    traits, fallback = traits_of(preset), uses_byte_fallback(preset, options)
    reserved = [*specials.tokens, *(BYTE_PIECES if fallback else ())]
    taken = set(reserved)
    if fallback and traits.space_mark:
        taken.add("\0")  # sentencepiece cannot load a piece that holds NUL, and its byte piece loses nothing.
    alphabet = [token for token in _alphabet(preset, words, options, prefix) if token not in taken]
    _require_room(preset, options, reserved, len(alphabet))
    return reserved, alphabet


def _alphabet(preset: Preset, words: CountedWords, options: TrainOptions, prefix: str) -> list[str]:
    if is_byte_level(preset):
        units = continuing = sorted(BYTE_SPELLINGS)
    else:
        units, continuing = words.alphabet(options.character_coverage)
    if symbol := traits_of(preset).word_mark:
        units = sorted({*units, symbol})
    if options.model == "shortest" and uses_byte_fallback(preset, options):
        # Without its own characters, tokenizers would read the text `<0x41>` as that byte.
        units = sorted({*units, *"".join(BYTE_PIECES)})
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
    if options.model == "shortest":
        from .shortest.vocabulary import train_shortest as train_pieces
    else:
        from .unigram import train_unigram as train_pieces

    assert options.vocab_size is not None
    pieces, scores = train_pieces(
        words.in_units(is_byte_level(preset)),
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
