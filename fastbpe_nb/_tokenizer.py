"""The tokenizer that users hold. It checks arguments and hands the work to the parts."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from . import _spec as spec
from ._decoding.decoder import Decoder, decode_batch
from ._decoding.ids import checked_ids
from ._encoding.batch import encode_texts, for_second_text, id_array
from ._encoding.encoder import Encoder
from ._encoding.model_inputs import checked_shape, model_inputs
from ._encoding.sentences import SentenceEncoder
from ._encoding.strings import char_offsets, encode_one, words_of
from ._errors import RowError, require_int
from ._formats.loading import load_spec
from ._formats.saving import save_spec
from ._models.added import with_added_tokens
from ._models.sampling import Dropout, Uniform, UnigramSampling
from ._presets import Preset
from ._roles import with_roles
from ._threads import thread_count

Sampling = Dropout | Uniform | UnigramSampling | None


class Tokenizer:
    """Made by `load` or `train`. Immutable, picklable, and safe across threads and fork."""

    _spec: spec.TokenizerSpec
    history: pa.Table | None
    """Each merge of the training that made this tokenizer. It is not saved."""

    def __init__(self, description: spec.TokenizerSpec, /, *, history: pa.Table | None = None) -> None:
        if not isinstance(description, spec.TokenizerSpec):
            raise TypeError("Make a Tokenizer with fastbpe_nb.load or fastbpe_nb.train.")
        self.__dict__.update(_spec=description, history=history)

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("A Tokenizer cannot be changed. Give roles and templates to load or train.")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        return {"_spec": replace(self._spec), "history": self.history}  # The copy leaves out what the spec has cached.

    def __repr__(self) -> str:
        return f"<Tokenizer: {type(self._spec.model).__name__}, {self.vocab_size:,} ids>"

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._spec)

    @cached_property
    def _sentences(self) -> SentenceEncoder:
        return SentenceEncoder(self._encoder)

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self._spec)

    @property
    def vocab_size(self) -> int:
        """The highest id + 1."""
        return len(self._spec.spellings)

    @property
    def vocab(self) -> Mapping[str, int]:
        """Each token, spelled as in tokenizer.json, with its id."""
        return MappingProxyType(self._spec.vocab)

    @property
    def merges(self) -> Sequence[tuple[str, str]]:
        """A BPE model's merges, the first to apply first. Other models have none."""
        return list(self._spec.model.merges)

    @property
    def bos_token(self) -> str | None:
        return self._spec.roles.get("bos_token")

    @property
    def eos_token(self) -> str | None:
        return self._spec.roles.get("eos_token")

    @property
    def pad_token(self) -> str | None:
        return self._spec.roles.get("pad_token")

    @property
    def chat_template(self) -> str | None:
        return self._spec.chat_template

    def encode(
        self,
        text: str,
        *,
        pair: str | None = None,
        add_special_tokens: bool = True,
        parse_special: bool = False,
        sampling: Sampling = None,
        seed: int | None = None,
    ) -> list[int]:
        """Return a text's ids. The spelling of a special token stays text unless `parse_special` is set."""
        if pair is None and sampling is None:
            ids = self._sentences(text, add_special_tokens, parse_special)
            if ids is not None:
                return ids
        encoder = self._encoder
        options = encoder.options(parse_special, sampling, seed)
        texts = [encode_one(encoder, text, options)]
        if pair is not None:
            texts.append(encode_one(encoder, pair, for_second_text(options)))
        return encoder.finish(texts, add_special_tokens).ids.tolist()

    def tokenize(
        self, text: str, *, parse_special: bool = False, sampling: Sampling = None, seed: int | None = None
    ) -> list[str]:
        """Return a text's tokens, spelled as in `vocab`. No special tokens are added."""
        ids = self.encode(text, add_special_tokens=False, parse_special=parse_special, sampling=sampling, seed=seed)
        return list(map(self._spec.spellings.__getitem__, ids))  # type: ignore[arg-type]

    def offsets(self, text: str, *, parse_special: bool = False) -> list[tuple[int, int]]:
        """Return the characters of the original text that each token of `tokenize(text)` stands for."""
        return char_offsets(self._encoder, text, bool(parse_special))

    def encode_batch(
        self,
        texts: Any,
        *,
        pair: Any = None,
        add_special_tokens: bool = True,
        parse_special: bool = False,
        sampling: Sampling = None,
        seed: int | None = None,
        first_row: int = 0,
        threads: int | None = None,
    ) -> pa.LargeListArray:
        """Encode an Arrow array or Python strings on all cores, to lists of int32. A null stays null.

        `first_row` is the number of the first text in its dataset: samples follow from the seed and the row.
        """
        options = self._encoder.options(parse_special, sampling, seed)
        first_row = require_int("first_row", first_row) % (1 << 62)
        return id_array(self._encoder, texts, pair, add_special_tokens, options, first_row, thread_count(threads))

    def __call__(
        self,
        texts: Any,
        *,
        pair: Any = None,
        max_length: int | None = None,
        padding: bool | str = False,
        truncation: bool | str = False,
        padding_side: str | None = None,
        add_special_tokens: bool = True,
        parse_special: bool = False,
        sampling: Sampling = None,
        seed: int | None = None,
    ) -> dict[str, np.ndarray]:
        """Return a model's inputs as int64 arrays, a row for each text: `input_ids` and `attention_mask`.

        `token_type_ids` come too for pairs, and from a tokenizer whose template gives a second text its own type.
        """
        shape = checked_shape(self._spec, max_length, padding, truncation, padding_side)
        options = self._encoder.options(parse_special, sampling, seed)
        texts, pair = ([each] if isinstance(each, str) else each for each in (texts, pair))
        encoded, valid = encode_texts(self._encoder, texts, pair, options, 0, thread_count(None))
        if valid is not None:
            raise RowError(int(valid.argmin()), "the text is null. Replace it with an empty string, or remove it.")
        template = self._spec.template
        typed = template.single != spec.Template().single and any(part.type_id for part in template.pair)
        parts = self._encoder.template(len(encoded), add_special_tokens)
        return model_inputs(parts, encoded, shape, type_ids=pair is not None or typed)

    def decode(self, ids: Any, *, skip_special_tokens: bool = False, errors: str = "replace") -> str:
        """Return the text of some ids. `errors` is as in `bytes.decode`, for ids that spell invalid UTF-8."""
        return self._decoder.decode(ids, skip_special_tokens=skip_special_tokens, errors=errors)

    def decode_bytes(self, ids: Any) -> bytes:
        """Return the bytes that some ids spell, valid UTF-8 or not."""
        return self._decoder.decode_bytes(ids)

    def decode_batch(
        self, ids: Any, *, skip_special_tokens: bool = False, errors: str = "replace", threads: int | None = None
    ) -> pa.LargeStringArray:
        """Decode an Arrow array of lists, a matrix or a list of lists on all cores. A null stays null."""
        options = {"skip_special_tokens": skip_special_tokens, "errors": errors, "threads": threads}
        return decode_batch(self._decoder, ids, **options)  # type: ignore[arg-type]

    def decode_stream(self, *, skip_special_tokens: bool = False, errors: str = "replace") -> Any:
        """Return a decoder of one id at a time: `step(id)` gives the text that is now certain, `flush()` the rest."""
        return self._decoder.stream(skip_special_tokens=skip_special_tokens, errors=errors)

    def count_segmentations(self, word: str) -> int:
        """Return the exact number of ways in which the vocabulary can spell a word."""
        from ._models.segmentations import count_segmentations

        return count_segmentations(self._spec, self._encoder.words.model, words_of(self._encoder, word))

    def segmentations(self, word: str, *, sampling: Sampling = None, limit: int = 1000) -> pa.Table:
        """Return a word's likeliest splits under a sampler, as `tokens` and exact `probability`."""
        from ._models.segmentations import segmentations

        return segmentations(self._spec, self._encoder.words.model, words_of(self._encoder, word), sampling, limit)

    def one_hot(self, ids: Any) -> np.ndarray:
        """Return a float32 row of `vocab_size` numbers for each id, all 0 but a 1 at the id."""
        shape = ids.shape if isinstance(ids, np.ndarray) and ids.ndim > 1 else None
        flat = checked_ids(self._spec, ids.ravel() if shape else ids)
        rows = np.zeros((len(flat), self.vocab_size), np.float32)
        rows[np.arange(len(flat)), flat] = 1
        return rows.reshape(*shape, self.vocab_size) if shape else rows

    def add_tokens(
        self,
        tokens: str | Iterable[str],
        *,
        special: bool = False,
        single_word: bool = False,
        lstrip: bool = False,
        rstrip: bool = False,
        normalized: bool | None = None,
    ) -> "Tokenizer":
        """Return a tokenizer that also knows these tokens, and never splits them. Every old id stays.

        The flags are those of tokenizer.json. By default a token is matched in normalized text unless it is special.
        """
        normalized = not special if normalized is None else normalized
        like = spec.AddedToken(0, "", *map(bool, (special, single_word, lstrip, rstrip, normalized)))
        return Tokenizer(with_added_tokens(self._spec, tokens, like))

    def shrink(self, vocab_size: int) -> "Tokenizer":
        """Return a smaller tokenizer. Tokens keep their spellings, so the two `vocab`s map old ids to new."""
        from ._models.shrink import shrink

        return Tokenizer(shrink(self._spec, vocab_size))

    def max_match(self) -> "Tokenizer":
        """Return a tokenizer with the same vocabulary that always takes the longest token."""
        model = self._spec.model
        return self if isinstance(model, spec.MaxMatch) else Tokenizer(replace(self._spec, model=spec.MaxMatch(model)))

    def save(self, path: str | os.PathLike[str], *, format: str | None = None) -> None:
        """Write the tokenizer. `x.json` is a tokenizer.json, and a path with no suffix a folder for transformers."""
        save_spec(self._spec, path, format=format)


def spec_of(tokenizer: Tokenizer) -> spec.TokenizerSpec:
    """The description behind a tokenizer. With `encoder_of`, it is the package's only way into one."""
    return tokenizer._spec


def encoder_of(tokenizer: Tokenizer) -> Encoder:
    """The encoder behind a tokenizer, with the caches that its earlier calls have filled."""
    return tokenizer._encoder


def load(
    path_or_hub_name: str | os.PathLike[str],
    *,
    preset: str | Preset | None = None,
    revision: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    bos_token: str | None = None,
    eos_token: str | None = None,
    pad_token: str | None = None,
    chat_template: str | None = None,
) -> Tokenizer:
    """Load a tokenizer from a file, a folder or the Hugging Face Hub. A local path wins.

    `preset` says how to normalize and split text, for formats that do not hold that themselves.
    `special_tokens` maps tokens to ids, for formats that hold none.
    """
    loaded = load_spec(path_or_hub_name, preset=preset, revision=revision, special_tokens=special_tokens)
    roles = {"bos_token": bos_token, "eos_token": eos_token, "pad_token": pad_token}
    return Tokenizer(with_roles(loaded, chat_template=chat_template, **roles))
