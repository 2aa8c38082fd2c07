"""Decode ids as they arrive."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import SupportsIndex

from .. import _spec as spec
from .._errors import TokenizerError
from .._kernels.decoding.token_bytes import IS_FIRST, IS_LAST
from .ids import checked_id
from .invalid_bytes import invalid_text, replace_escaped
from .plan import Plan

_Utf8Reader = codecs.getincrementaldecoder("utf-8")


class DecodeStream(ABC):
    """One text that is being decoded. `Tokenizer.decode_stream` makes one.

    The results of all steps and the flush, joined, are the decoded text.
    """

    def __init__(self, tokenizer: spec.TokenizerSpec, skipped: frozenset[int]) -> None:
        self._spec, self._skipped = tokenizer, skipped
        self._restart()

    def step(self, id: SupportsIndex) -> str:
        """Return the text that one more id completes, which is empty while a character is unfinished.

        Parameters
        ----------
        id
            The next id of the text.

        Examples
        --------
        >>> tokenizer = fastbpe_nb.train(texts=["low lower lowest"], merges=3)
        >>> stream = tokenizer.decode_stream()
        >>> [stream.step(id) for id in tokenizer.encode("é")]
        ['', 'é']
        """
        checked = checked_id(self._spec, id)
        return "" if checked in self._skipped else self._add(checked)

    def flush(self) -> str:
        """End the text and return what was held back. The next step starts a new text.

        Examples
        --------
        >>> tokenizer = fastbpe_nb.train(texts=["low lower lowest"], merges=3)
        >>> stream = tokenizer.decode_stream()
        >>> stream.step(tokenizer.encode("é")[0]), stream.flush()
        ('', '�')
        """
        try:
            return self._finish()
        finally:
            self._restart()

    @abstractmethod
    def _restart(self) -> None: ...

    @abstractmethod
    def _add(self, id: int) -> str: ...

    @abstractmethod
    def _finish(self) -> str: ...


class PlannedStream(DecodeStream):
    def __init__(
        self,
        tokenizer: spec.TokenizerSpec,
        skipped: frozenset[int],
        plan: Plan,
        spellings: list[str | None],
        errors: str,
    ) -> None:
        self._plan, self._spellings = plan, spellings
        self._each_byte = errors == "replace" and isinstance(plan.joining, spec.ByteFallback)
        self._errors = "surrogateescape" if self._each_byte else errors
        super().__init__(tokenizer, skipped)

    def _restart(self) -> None:
        self._reader = _Utf8Reader(self._errors)
        self._place, self._strips = IS_FIRST, self._plan.strip.start
        self._if_more = self._if_last = b""  # the end of the latest token, which depends on whether another follows

    def _add(self, id: int) -> str:
        token = [self._spellings[id] or ""]
        [if_more] = [if_last] = self._plan.token_bytes(token, self._place)
        if self._plan.places & IS_LAST:
            [if_last] = self._plan.token_bytes(token, self._place + IS_LAST)
        certain = min(len(if_more), len(if_last))
        if if_more != if_last:
            certain = next((at for at in range(certain) if if_more[at] != if_last[at]), certain)
        text = self._read(self._if_more + if_more[:certain], final=False)
        self._place, self._if_more, self._if_last = 0, if_more[certain:], if_last[certain:]
        return text

    def _finish(self) -> str:
        return self._read(self._if_last, final=True)

    def _read(self, data: bytes, *, final: bool) -> str:
        try:
            text = self._reader.decode(data, final)
        except UnicodeDecodeError as error:
            raise invalid_text(error) from None
        if self._strips:
            stripped = min(self._strips, len(text) - len(text.lstrip(self._plan.strip.content)))
            text = text[stripped:]
            self._strips = 0 if text else self._strips - stripped
        return replace_escaped(text) if self._each_byte else text


class WindowStream(DecodeStream):
    """For any decoders: decode the new ids behind those that last gave text, and see what they add."""

    def __init__(
        self,
        tokenizer: spec.TokenizerSpec,
        skipped: frozenset[int],
        decode: Callable[[list[int]], str],
        decode_bytes: Callable[[list[int]], bytes],
    ) -> None:
        self._decode, self._decode_bytes = decode, decode_bytes
        super().__init__(tokenizer, skipped)

    def _restart(self) -> None:
        self._context: list[int] = []
        self._pending: list[int] = []

    def _add(self, id: int) -> str:
        self._pending.append(id)
        reader = _Utf8Reader("ignore")
        reader.decode(self._decode_bytes(self._pending))
        if reader.getstate()[0] or not (text := self._finish()):
            return ""
        # Ids that give nothing by themselves would not show that the text has begun.
        self._context = self._pending if self._decode(self._pending) else self._context + self._pending
        self._pending = []
        return text

    def _finish(self) -> str:
        known, text = self._decode(self._context), self._decode(self._context + self._pending)
        if not text.startswith(known):
            raise TokenizerError("This tokenizer's decoder changes text that was already streamed. Use decode instead.")
        return text[len(known) :]
