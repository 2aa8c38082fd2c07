"""Errors, warnings and the library's notices, as plain lines on standard error."""

import argparse
import logging
import re
import sys
import warnings
from typing import Any, Self

from .._report.escaping import visible

PROGRAM = "fastbpe-nb"
_CLEAR_BAR = "\r\x1b[K"
# `name=`, `name=True`, `name='value'` or `some_name`, standing as a word of the message.
_URL_QUERY = re.compile(r"\?\S*\bsig=\S*")
_KEYWORD = re.compile(r"(?<![^ (])([a-z]+(?:_[a-z]+)*)(=(True|False|'[\w-]+'|\"[\w-]+\"|[\d.]*\d)?)?(?=[.,;)]?(?: |$))")


def say(message: str) -> None:
    print(_CLEAR_BAR * sys.stderr.isatty() + visible(message), file=sys.stderr, flush=True)


class Notices(logging.Handler):
    """Shows what the library logs and warns of while a command runs, with its keywords spelled as flags."""

    def __init__(self, parser: argparse.ArgumentParser, *, quiet: bool) -> None:
        super().__init__(logging.WARNING if quiet else logging.INFO)
        self._flags = {flag for action in parser._actions for flag in action.option_strings}
        self._logger = logging.getLogger("fastbpe_nb")
        self._warnings = warnings.catch_warnings()

    def __enter__(self) -> Self:
        self._old_level = self._logger.level
        self._logger.setLevel(self.level)
        self._logger.addHandler(self)
        self._warnings.__enter__()
        warnings.showwarning = self._warn
        return self

    def __exit__(self, *exception: Any) -> None:
        self._warnings.__exit__(*exception)
        self._logger.removeHandler(self)
        self._logger.setLevel(self._old_level)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._warn(record.getMessage())
        else:
            say(self._with_flags(record.getMessage()))

    def error(self, error: BaseException) -> None:
        message = str(error)
        if isinstance(error, MemoryError):
            message = "Out of memory. Use fewer threads or a smaller input."
        elif isinstance(error, OSError) and error.strerror:
            name = error.filename2 or error.filename
            message = f"{name}: {error.strerror}" if name else error.strerror
        message = _URL_QUERY.sub("", message)  # Arrow's errors quote the address, whose query may hold a signature.
        lines = [*message.split("\n"), *getattr(error, "__notes__", ())]
        say(f"{PROGRAM}: error: {self._with_flags(' '.join(map(str.strip, lines)))}")

    def _warn(self, message: Any, *_: Any, **__: Any) -> None:
        for line in f"{PROGRAM}: warning: {message}".split("\n"):
            say(self._with_flags(line))

    def _with_flags(self, message: str) -> str:
        def as_flag(match: re.Match[str]) -> str:
            name, assigned, value = match.groups()
            flag = ("--no-" if value == "False" else "--") + name.replace("_", "-")
            if flag not in self._flags or not (assigned or "_" in name):
                return match[0]
            if value in (None, "True", "False"):
                return flag
            return flag + " " + value.strip("\"'")

        return _KEYWORD.sub(as_flag, message)
