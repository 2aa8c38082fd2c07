"""Watches one rendering: its time, its size, and which message or `generation` block each stretch comes from."""

from contextvars import ContextVar
from time import monotonic, thread_time
from typing import Any, NamedTuple

from .._errors import TokenizerError
from .limits import BASE_SECONDS, SECONDS_A_MESSAGE, require_size
from .messages import Message

Span = tuple[int, int]
_GRACE_SECONDS = 0.01


class Turn(NamedTuple):
    """What one pass of a loop over the messages printed."""

    message: int
    begin: int
    end: int


class RenderWatch:
    """Jinja yields its output piece by piece, so `size` is where the template stands whenever it calls in here.

    Inside a macro or a `set` block nothing is yielded, and the loops there leave no turns.
    """

    def __init__(self, messages: list[Message]) -> None:
        self.size = 0
        self.turns: list[Turn] = []
        self.generated: list[Span] = []
        self.message: int | None = None  # whose turn is being printed
        self._loop = 0  # the number of the loop that prints this turn
        self._begin = 0  # where the turn begins
        self._block_begin = 0
        self._block_depth = 0
        self._printed = 0
        self._indexes = {id(message): index for index, message in enumerate(messages)}
        self._seconds = BASE_SECONDS + SECONDS_A_MESSAGE * len(messages)
        # The limit is on processor time, so a busy machine fails nothing. That clock is slow to read, and starts late.
        self._soon, self._deadline = monotonic() + _GRACE_SECONDS, 0.0

    def check_time(self) -> None:
        if monotonic() < self._soon:
            return
        self._deadline = self._deadline or thread_time() + self._seconds
        if thread_time() > self._deadline:
            raise TokenizerError(f"it ran over its time limit of {self._seconds:.0f} seconds.")

    def count_printed(self, size: int) -> None:
        """Count what macros and blocks print too, before it is joined. Text may pass through several of them."""
        self._printed += size
        require_size(self._printed // 8)

    def step(self, item: Any, loop: int) -> None:
        """A loop starts a pass with an item, or ends."""
        self.check_time()
        if self.message is not None and loop == self._loop:
            if self.size > self._begin:
                self.turns.append(Turn(self.message, self._begin, self.size))
            self.message = None
        if self.message is None:
            self.message, self._loop, self._begin = self._indexes.get(id(item)), loop, self.size

    def block(self, opens: bool) -> None:
        self._block_depth += 1 if opens else -1
        if opens and self._block_depth == 1:
            self._block_begin = self.size
        elif not opens and self._block_depth == 0 and self.size > self._block_begin:
            self.generated.append((self._block_begin, self.size))


WATCH: ContextVar[RenderWatch] = ContextVar("watch")
