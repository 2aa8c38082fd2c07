"""What we raise, and the checks that every layer shares."""

import operator
import os
import reprlib
import sys
import warnings
from collections.abc import Iterable
from importlib import import_module
from types import FrameType, ModuleType
from typing import Any

_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxlevel = 80, 2
shown = _BRIEF.repr
"""A value from a file as a message shows it: short, and with control characters escaped."""


class TokenizerError(ValueError):
    """Bad input: text, ids, options or a model file."""


class TokenizerWarning(UserWarning):
    """The call went through, but perhaps not as you meant it."""


_PACKAGE = os.path.dirname(__file__) + os.sep


def warn(message: str) -> None:
    """Warn at the line that called into the package, however deep in it we are."""
    level = callers_level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None:  # The last of our frames counts: those of functools or contextlib may lie between.
        if frame.f_code.co_filename.startswith(_PACKAGE):
            callers_level = level + 1
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TokenizerWarning, stacklevel=callers_level)


class RowError(TokenizerError):
    """One row of a batch is bad. Whoever knows the file and the batch's first row adds them with `located`."""

    def __init__(self, row: int, problem: str, source: str = "") -> None:
        super().__init__(row, problem, source)
        self.row, self.problem, self.source = row, problem, source

    def __str__(self) -> str:
        return f"{f'{self.source}, row' if self.source else 'Row'} {self.row} (counting from 0): {self.problem}"

    def located(self, first_row: int, source: str = "") -> "RowError":
        return RowError(first_row + self.row, self.problem, source or self.source)


def require_int(name: str, value: Any, minimum: int = 0) -> int:
    """Return an option as a Python int. NumPy's integers pass; bools and floats do not."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < minimum:
        raise TokenizerError(f"{name} must be a whole number, {minimum} or more, not {value!r}.")
    return operator.index(value)


def require_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise TokenizerError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value


def require_unicode(texts: Iterable[str], what: str) -> None:
    try:
        "".join(texts).encode()
    except UnicodeEncodeError as error:
        raise TokenizerError(f"{what} holds a lone surrogate, {error.object[error.start]!r}: it is not text.") from None


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise TokenizerError(
            f"This needs {module}, which comes with the '{extra}' extra: pip install 'fastbpe-nb[{extra}]'"
        ) from error
