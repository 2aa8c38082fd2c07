"""Text with blanks where the contents of messages will stand, so that one rendering serves many conversations.

A draft does what a string would do whatever fills its blanks, and raises `Undecided` where that would matter.
The contents that may fill a blank are those that are not all whitespace and hold none of its `absent` strings.
"""

import json
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple, NoReturn

BLANK = "\udfff"
WHITESPACE = frozenset(char for char in map(chr, range(0x3001)) if char.isspace())


class Undecided(BaseException):
    """The template's output depends on the contents. No `except Exception` in Jinja must swallow this."""


class Blank(NamedTuple):
    value: int  # which of a row's values fills it
    left: frozenset[str] = frozenset()  # the whitespace that is stripped from each end of the value
    right: frozenset[str] = frozenset()
    as_json: json.JSONEncoder | None = None  # what writes the value, after any stripping
    anchors: tuple[str | None, str | None] = (None, None)  # the labels of those at its two ends
    # For names and ids, which templates compare and measure:
    first_equal: int | None = None  # the first of the row's names that equals this one
    size: int | None = None


class Printed(str):
    """A draft on its way to the output, which Jinja insists is a string."""

    draft: "Draft"

    def __str__(self) -> str:
        return self


class Unknown:
    """Stands for any value of one type. It is no subclass of that type, so that code which needs the value fails."""

    def __init__(self, text: str, blanks: tuple[Blank, ...], absent: set[str], example: Any = "text") -> None:
        self._text, self._blanks, self._absent = text, blanks, absent
        self.example = example  # for a template that asks for the type

    def _undecided(self, *_: Any, **__: Any) -> NoReturn:
        raise Undecided

    __str__ = __repr__ = __format__ = __hash__ = __iter__ = __getitem__ = __getattr__ = _undecided
    __int__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _undecided
    # Jinja looks for these on whatever it is given.
    jinja_pass_arg = None

    def __len__(self) -> int:
        raise Undecided

    def __eq__(self, other: object) -> bool:
        raise Undecided

    def __bool__(self) -> bool:
        """No text, list or dict that fills a blank is empty, but a number may be 0."""
        if isinstance(self.example, int | float):
            raise Undecided
        return True

    def as_text(self) -> "Draft":
        return Draft(self._text, self._blanks, self._absent)


class Draft(Unknown):
    """Unknown text."""

    __hash__ = Unknown._undecided

    def _with(self, text: str, blanks: Iterable[Blank]) -> Any:
        return Draft(text, tuple(blanks), self._absent) if BLANK in text else text

    def anchored(self, left: str | None, right: str | None) -> "Draft":
        blanks = list(self._blanks)
        blanks[0] = blanks[0]._replace(anchors=(left, None))
        blanks[-1] = blanks[-1]._replace(anchors=(blanks[-1].anchors[0], right))
        return self._with(self._text, blanks)

    def _whole_name(self) -> Blank | None:
        blank = self._blanks[0]
        is_whole = self._text == BLANK and not (blank.left or blank.right or blank.as_json)
        return blank if is_whole and blank.first_equal is not None else None

    def __len__(self) -> int:
        if (name := self._whole_name()) is None or name.size is None:
            raise Undecided
        return name.size

    def __add__(self, other: Any) -> Any:
        return joined((self, other)) if isinstance(other, str | Draft) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return joined((other, self)) if isinstance(other, str) else NotImplemented

    def _keep_out_of_blanks(self, part: Any) -> None:
        """After this, `part` stands in the filled text just where it stands in the draft's."""
        if type(part) is not str or not part or BLANK in part or any(blank.as_json for blank in self._blanks):
            raise Undecided
        known = self._text.split(BLANK)
        for number, piece in enumerate(known):
            after_blank, before_blank = number > 0, number < len(known) - 1
            reaches_in = after_blank and any(piece.startswith(part[cut:]) for cut in range(1, len(part)))
            reaches_out = before_blank and any(piece.endswith(part[:cut]) for cut in range(1, len(part)))
            spans_it = after_blank and before_blank and piece in part[1:-1]
            if reaches_in or reaches_out or spans_it:
                raise Undecided
        self._absent.add(part)

    def __contains__(self, part: Any) -> bool:
        self._keep_out_of_blanks(part)
        return part in self._text

    def __eq__(self, other: object) -> bool:
        if other is None or (type(other) is str and not other):
            return False
        if type(other) is Draft and (name := self._whole_name()) and (other_name := other._whole_name()):
            return name.first_equal == other_name.first_equal
        self._keep_out_of_blanks(other)  # A text that does not hold a string is not that string.
        return False

    def startswith(self, part: Any) -> bool:
        self._keep_out_of_blanks(part)
        return self._text.startswith(part)

    def endswith(self, part: Any) -> bool:
        self._keep_out_of_blanks(part)
        return self._text.endswith(part)

    def removeprefix(self, part: Any) -> "Draft":
        return self._with(self._text[len(part) :], self._blanks) if self.startswith(part) else self

    def split(self, separator: Any = None, maxsplit: Any = -1) -> list[Any]:
        self._keep_out_of_blanks(separator)
        blanks = iter(self._blanks)
        return [self._with(text, islice(blanks, text.count(BLANK))) for text in self._text.split(separator, maxsplit)]

    def replace(self, old: Any, new: Any, count: Any = -1) -> "Draft":
        self._keep_out_of_blanks(old)
        if type(new) is not str or len(new) > len(old):  # Longer text has a limit, which only real text is held to.
            return self if old not in self._text else self._undecided()
        return self._with(self._text.replace(old, new, count), self._blanks)

    def lstrip(self, chars: Any = None) -> "Draft":
        text, blanks = self._text.lstrip(chars), self._blanks
        if text.startswith(BLANK):
            blanks = (blanks[0]._replace(left=_stripped(blanks[0], blanks[0].left, chars)), *blanks[1:])
        return Draft(text, blanks, self._absent)

    def rstrip(self, chars: Any = None) -> "Draft":
        text, blanks = self._text.rstrip(chars), self._blanks
        if text.endswith(BLANK):
            blanks = (*blanks[:-1], blanks[-1]._replace(right=_stripped(blanks[-1], blanks[-1].right, chars)))
        return Draft(text, blanks, self._absent)

    def strip(self, chars: Any = None) -> "Draft":
        return self.lstrip(chars).rstrip(chars)


def _stripped(blank: Blank, before: frozenset[str], chars: str | None) -> frozenset[str]:
    """Two strips are one, if one's characters include the other's. JSON has no whitespace at its ends."""
    now = WHITESPACE if chars is None else frozenset(chars)
    if not now <= WHITESPACE or not (now <= before or before <= now):
        raise Undecided
    return before if blank.as_json else now | before


def to_json(value: Any, **options: Any) -> Any:
    """`json.dumps` for values that may hold unknown ones. The result is then a draft."""
    unknowns: list[Unknown] = []

    def stand_in(item: Any) -> str:
        if not isinstance(item, Unknown):
            raise TypeError(f"Object of type {type(item).__name__} is not JSON serializable")
        is_indented = options["indent"] is not None and item is not value and isinstance(item.example, list | dict)
        if item._text != BLANK or item._blanks[0].as_json or is_indented:
            raise Undecided
        unknowns.append(item)
        return BLANK

    text = json.dumps(value, default=stand_in, **options)
    if not unknowns:
        return text
    encoder = json.JSONEncoder(**options)
    text, count = re.subn(re.escape(encoder.encode(BLANK)), BLANK, text)
    if count != len(unknowns):
        raise Undecided
    return Draft(text, tuple(item._blanks[0]._replace(as_json=encoder) for item in unknowns), unknowns[0]._absent)


def printed(value: Any) -> Any:
    if not isinstance(value, Unknown):
        return value
    text = Printed(value._text)
    text.draft = value.as_text()
    return text


def joined(values: Iterable[Any]) -> Any:
    """Join values as text. The result is a draft if any of them is unknown."""
    values = [value.draft if type(value) is Printed else value for value in values]
    drafts = [value for value in values if isinstance(value, Unknown)]
    text = "".join([value._text if isinstance(value, Unknown) else str(value) for value in values])
    if not drafts:
        return text
    blanks = tuple(blank for draft in drafts for blank in draft._blanks)
    return Draft(text, blanks, drafts[0]._absent)


def blanks_in(chunks: Iterable[str]) -> list[Blank]:
    return [blank for chunk in chunks if type(chunk) is Printed for blank in chunk.draft._blanks]
