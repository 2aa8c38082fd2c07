"""Encode a short text with as little Python as possible: on a sentence, the steps of a batch are all overhead."""

from itertools import chain, groupby
from typing import Any

import numpy as np

from .._arrow.buffers import utf8
from .._kernels.dispatch import specialized
from .._kernels.encoding import sentences as kernels
from .._kernels.encoding.word_cache import GATHER_MARGIN
from .._kernels.models.by_tables import KERNELS
from .._kernels.text.automaton import Automaton
from .._kernels.text.word_table import NEW_BEGINS, NEW_ENDS
from .._kernels.utf8 import PADDING
from .._kernels.words import Words
from .._models.word_model import WordModel
from .._spec import ByteLevel, Digits, UnicodeForm
from .._text.pattern import matcher
from .._text.segments import Segments
from .._text.splitter import known_pattern
from .._text.unicode import code_points
from .._text.word_table import WordTable
from .encoder import Encoder
from .word_encoder import UnknownWord

SENTENCE_CHARS = 2000
_MOST_BYTES = 4 * SENTENCE_CHARS
_SLOTS, _OVERFLOW = 1 << 17, 1 << 20
_PADDING = bytes(PADDING)


class _Cache:
    """One thread's word cache of a fixed size, with the scratch space for any sentence."""

    def __init__(self, automaton: Automaton, model: WordModel) -> None:
        room = model.room(_MOST_BYTES) + GATHER_MARGIN
        self._model, self._work, self._table = model, model.work(_MOST_BYTES), WordTable()
        self._table.resize(_SLOTS)
        self._table.reserve(_SLOTS // 2 + _MOST_BYTES, _OVERFLOW + _MOST_BYTES)
        self._spill, self._scratch = np.empty(_OVERFLOW + room, np.int32), np.empty((kernels.ROWS, room), np.int32)
        self._rows, self._state = list(self._scratch), np.zeros(2, np.int64)
        self._arrays = automaton, self._table.arrays, self._spill, self._scratch, self._state
        self._look_up = specialized(kernels.look_up_sentence, *self._arrays, np.frombuffer(_PADDING, np.uint8), 0)
        self._encode: Any = None

    def __call__(self, data: bytes) -> list[int] | None:
        """Return None if the model cannot spell the text."""
        text = np.frombuffer(data + _PADDING, np.uint8)
        count = self._look_up(*self._arrays, text, len(data))
        if count < 0:
            count = self._learn(text, -count)
        return self._rows[kernels.IDS][:count].tolist() if count >= 0 else None

    def joined(self, parts: list[bytes]) -> list[int] | None:
        ids: list[int] = []
        for part in parts:
            if (more := self(part)) is None:
                return None
            ids += more
        return ids

    def _learn(self, text: np.ndarray, new: int) -> int:
        rows, table, tables = self._rows, self._table.arrays, self._model.tables
        words = Words(text, rows[NEW_BEGINS][:new], rows[NEW_ENDS][:new])
        outputs = rows[kernels.IDS], rows[kernels.COVERED], self._work, rows[kernels.ID_ENDS][:new]
        self._encode = self._encode or specialized(KERNELS[type(tables)], tables, words, *outputs)
        count = -1
        if self._encode(tables, words, *outputs) < 0:
            count = kernels.finish_sentence(table.entries, self._spill, self._scratch, self._state, new)
        used, arena_used = table.used.tolist()
        if count < 0 or 2 * used > _SLOTS or max(arena_used, self._state[kernels.SPILLED]) > _OVERFLOW:
            self._table.clear()
            self._state[kernels.SPILLED] = 0
        return count


class _DigitSplitter:
    def __init__(self, step: Digits) -> None:
        ranges = code_points("rust_numeric").tolist()
        self._digits = frozenset(chr(code) for low, high in ranges for code in range(low, high + 1))
        self._individual = step.individual_digits

    def __call__(self, data: bytes) -> list[bytes]:
        if self._digits.isdisjoint(text := data.decode()):
            return [data]
        runs = groupby(text, self._digits.__contains__)
        return [
            part.encode() for digits, run in runs for part in (run if digits and self._individual else ["".join(run)])
        ]


class SentenceEncoder:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, spec = encoder, encoder.spec
        steps = [step for step in spec.pre_tokenizers if not isinstance(step, ByteLevel) or step.use_regex]
        self._digits = _DigitSplitter(steps[0]) if steps and isinstance(steps[0], Digits) else None
        steps = steps[bool(self._digits) :]
        # Unicode's forms leave ASCII as it is.
        self._ascii_only = bool(spec.normalizers)
        rewrites = not all(isinstance(step, UnicodeForm) for step in spec.normalizers)
        rewrites |= any(getattr(step, "add_prefix_space", False) for step in spec.pre_tokenizers)
        pattern = known_pattern(steps[0]) if len(steps) == 1 and not rewrites else None
        self._automaton = matcher(pattern).automaton if pattern else None
        self._idle: list[_Cache] = []
        parts = [part.content for part in spec.template.single]
        self._usable = parts.count("A") == 1 and "B" not in parts
        place = parts.index("A") if self._usable else 0
        self._before: list[Any] = [*chain(*parts[:place])]
        self._after: list[Any] = [*chain(*parts[place + 1 :])]
        # A text without any added token's first character needs no search for them. Normalizing could make one.
        self._added_heads: dict[bool, frozenset[str] | None] = {}
        for parsed in (False, True):
            sought = [token for token in spec.added_tokens if parsed or not token.special]
            unsure = spec.normalizers and any(token.normalized for token in sought)
            self._added_heads[parsed] = None if unsure else frozenset(token.content[0] for token in sought)

    def __call__(self, text: Any, add_special_tokens: bool, parse_special: object) -> list[int] | None:
        """Return None where the general way is needed."""
        if not isinstance(parse_special, bool):
            return None
        heads = self._added_heads[parse_special]
        if type(text) is not str or len(text) > SENTENCE_CHARS or heads is None or not self._usable:
            return None
        if heads and not heads.isdisjoint(text):
            return None
        if self._automaton is None or (self._ascii_only and not text.isascii()):
            ids = self._uncached(utf8(text))
        else:
            try:
                cache = self._idle.pop()
            except IndexError:
                cache = _Cache(self._automaton, self._encoder.words.model)
            ids = cache.joined(self._digits(utf8(text))) if self._digits else cache(utf8(text))
            self._idle.append(cache)
        return self._before + ids + self._after if add_special_tokens and ids is not None else ids

    def _uncached(self, data: bytes) -> list[int] | None:
        row = Segments(np.frombuffer(data + _PADDING, np.uint8), np.array([0, len(data)]))
        _, words = self._encoder.find_words(row)
        try:
            ids, id_ends, _ = self._encoder.words.uncached(words)
        except UnknownWord:
            return None
        return ids[: id_ends[-1]].tolist() if len(id_ends) else []
