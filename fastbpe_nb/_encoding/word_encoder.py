"""From words to ids: the model, behind caches."""

from functools import cached_property

import numpy as np

from .._errors import TokenizerError, warn
from .._kernels.encoding.word_cache import COPY_MARGIN
from .._kernels.encoding.word_steps import JOIN_BITS, Joins, cut_words, join_slot
from .._kernels.jit import Int32s
from .._kernels.text.word_table import SHORT
from .._kernels.words import Words
from .._models.build import word_model
from .._spec import BYTE_SPELLINGS, TokenizerSpec
from .._text.code_point_ranges import CODE_POINTS
from .word_cache import WordCache, WordIds


def _shown(words: Words, word: int) -> str:
    return repr(str(words.text[words.begins[word] : words.ends[word]][:80].data, "utf-8", "ignore"))


class UnknownWord(TokenizerError):
    """The model cannot encode the word that starts at `position`."""

    def __init__(self, words: Words, word: int) -> None:
        self.position = int(words.begins[word])
        super().__init__(
            f"the vocabulary cannot spell {_shown(words, word)}, and has no unknown token. "
            "Use a tokenizer with an unknown token or byte fallback, or remove the text."
        )


class WordEncoder:
    """Safe across threads: a call borrows a cache that no other call holds."""

    def __init__(self, spec: TokenizerSpec) -> None:
        self._spec, self.model = spec, word_model(spec)
        self._idle: list[WordCache] = []
        spells_all = spec.byte_level and all(map(spec.model.vocab.__contains__, BYTE_SPELLINGS))
        self._may_drop = spec.model.drops_unknown and spec.model.unk_token is None and not spells_all

    def __call__(self, words: Words) -> WordIds:
        try:
            cache = self._idle.pop()
        except IndexError:
            cache = self._new_cache()
        encoded = cache(words)
        self._idle.append(cache)
        return encoded

    def uncached(self, words: Words) -> tuple[Int32s, Int32s, Int32s]:
        """Also return, for each id, how many bytes of its word are covered after it."""
        ids, ends, id_ends, failed = self.model.encode(words)
        if failed >= 0:
            raise UnknownWord(words, failed)
        if self._may_drop:
            sizes = words.ends - words.begins
            self._warn_of_dropped(words, np.where(np.diff(id_ends, prepend=0), ends[id_ends - 1], 0) < sizes)
        return ids[: (id_ends[-1] if len(id_ends) else 0) + COPY_MARGIN], id_ends, ends

    def _warn_of_dropped(self, words: Words, dropped: np.ndarray) -> None:
        if dropped.any():
            self._may_drop = False
            warn(
                f"The vocabulary cannot spell all of {_shown(words, int(dropped.argmax()))} and has no unknown token. "
                "As in tokenizers, such characters get no id, so decoding will not bring them back."
            )

    def _new_cache(self) -> WordCache:
        def encode(words: Words) -> WordIds:
            return self.uncached(words)[:2]

        if not self.model.cuttable:
            return WordCache(encode)
        # A long word, such as a clause of Chinese, seldom comes again, but its pieces do.
        piece_cache, joins = WordCache(encode), self._joins

        def encode_pieces(words: Words) -> WordIds:
            pieces = np.empty((2, int((words.ends - words.begins).sum()) + 1), np.int32)
            piece_ends = np.empty(len(words.begins), np.int32)
            count = cut_words(joins, words, pieces, piece_ends)
            ids, id_ends = piece_cache(Words(words.text, pieces[0, :count], pieces[1, :count]))
            return ids, id_ends[piece_ends - 1]

        return WordCache(encode, encode_pieces, SHORT)

    @cached_property
    def _joins(self) -> Joins:
        tokens = [token for token, number in self._spec.model.vocab.items() if number not in self._spec.special_ids]
        units = np.frombuffer("".join(tokens).encode("utf-32-le"), np.int32).astype(np.int64)
        if self._spec.byte_level:
            byte_of = np.full(CODE_POINTS, 256, np.int16)
            byte_of[list(map(ord, BYTE_SPELLINGS))] = np.arange(256)
            units = byte_of[units].astype(np.int64)
        sizes = np.fromiter(map(len, tokens), np.int64, len(tokens))
        lasts = np.cumsum(sizes[sizes > 0]) - 1
        joins = Joins(np.zeros(1 << JOIN_BITS, np.uint8), np.zeros(CODE_POINTS, np.uint8), self._spec.byte_level)
        joins.known[units[lasts[sizes[sizes > 0] == 1]]] = 1
        slots = join_slot.py_func(units[:-1], units[1:])  # type: ignore[attr-defined]
        joins.spanned[np.delete(slots, lasts[:-1])] = 1
        return joins
