"""Text with blanks where the contents of messages will stand, so that one rendering serves many conversations.

A draft does what a string would do whatever fills its blanks, and raises `Undecided` where that would matter.
The contents that may fill a blank are those that are not all whitespace and hold none of its `absent` strings.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

BLANK = "\udfff"
WHITESPACE = frozenset(char for char in map(chr, range(0x3001)) if char.isspace())


class Undecided(BaseException):
    """The template's output depends on the contents. No `except Exception` in Jinja must swallow this."""


class Blank(NamedTuple):
    message: int
    left: frozenset[str] = frozenset()  # the whitespace that is stripped from each end of the content
    right: frozenset[str] = frozenset()


class Printed(str):
    """A draft on its way to the output, which Jinja insists is a string."""

    draft: "Draft"

    def __str__(self) -> str:
        return self


class Draft:
    """It is no subclass of str, so that code which needs the real characters fails."""

    def __init__(self, text: str, blanks: tuple[Blank, ...], absent: set[str]) -> None:
        self._text, self._blanks, self._absent = text, blanks, absent

    def _undecided(self, *_: Any, **__: Any) -> NoReturn:
        raise Undecided

    __str__ = __repr__ = __format__ = __hash__ = __len__ = __iter__ = __getitem__ = __getattr__ = _undecided
    __int__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _undecided
    # Jinja looks for these on whatever it is given.
    jinja_pass_arg = None

    def __bool__(self) -> bool:
        return True

    def __add__(self, other: Any) -> Any:
        return joined((self, other)) if isinstance(other, str | Draft) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return joined((other, self)) if isinstance(other, str) else NotImplemented

    def __contains__(self, part: Any) -> bool:
        if self._text != BLANK or type(part) is not str or not part:
            raise Undecided
        self._absent.add(part)
        return False

    def __eq__(self, other: object) -> bool:
        if other is None or (type(other) is str and not other):
            return False
        return other in self  # A content that does not hold a string is not that string.

    def startswith(self, part: Any) -> bool:
        return part in self

    endswith = startswith

    def split(self, separator: Any = None, *_: Any) -> list["Draft"]:
        self.__contains__(separator)
        return [self]

    def replace(self, old: Any, *_: Any) -> "Draft":
        return self.split(old)[0]

    def lstrip(self, chars: Any = None) -> "Draft":
        text, blanks = self._text.lstrip(chars), self._blanks
        if text.startswith(BLANK):
            blanks = (blanks[0]._replace(left=_stripped(blanks[0].left, chars)), *blanks[1:])
        return Draft(text, blanks, self._absent)

    def rstrip(self, chars: Any = None) -> "Draft":
        text, blanks = self._text.rstrip(chars), self._blanks
        if text.endswith(BLANK):
            blanks = (*blanks[:-1], blanks[-1]._replace(right=_stripped(blanks[-1].right, chars)))
        return Draft(text, blanks, self._absent)

    def strip(self, chars: Any = None) -> "Draft":
        return self.lstrip(chars).rstrip(chars)


def _stripped(before: frozenset[str], chars: str | None) -> frozenset[str]:
    """Two strips are one, if one's characters include the other's."""
    now = WHITESPACE if chars is None else frozenset(chars)
    if not now <= WHITESPACE or not (now <= before or before <= now):
        raise Undecided
    return now | before


def printed(value: Any) -> Any:
    if type(value) is not Draft:
        return value
    text = Printed(value._text)
    text.draft = value
    return text


def joined(values: Iterable[Any]) -> Any:
    """Join values as text. The result is a draft if any of them is."""
    values = [value.draft if type(value) is Printed else value for value in values]
    drafts = [value for value in values if type(value) is Draft]
    text = "".join([value._text if type(value) is Draft else str(value) for value in values])
    if not drafts:
        return text
    blanks = tuple(blank for draft in drafts for blank in draft._blanks)
    return Draft(text, blanks, drafts[0]._absent)


def blanks_in(chunks: Iterable[str]) -> list[Blank]:
    return [blank for chunk in chunks if type(chunk) is Printed for blank in chunk.draft._blanks]
