"""What becomes of ids that spell invalid UTF-8."""

import codecs
import re

from .._errors import TokenizerError

_ESCAPED = re.compile("[\udc80-\udcff]")


def checked_handler(errors: str) -> None:
    try:
        # Python knows these two by name, but they only encode.
        if errors in ("xmlcharrefreplace", "namereplace"):
            raise LookupError
        codecs.lookup_error(errors)
    except (LookupError, TypeError, ValueError):
        raise TokenizerError(
            f"errors must name a handler for decoding, such as replace, strict or ignore, not {errors!r}."
        ) from None


def invalid_text(error: UnicodeDecodeError) -> TokenizerError:
    return TokenizerError(
        f"The ids spell bytes that are not valid UTF-8: {error.object[error.start : error.end]!r} ({error.reason}). "
        "Pass errors='replace', or use decode_bytes."
    )


def read_bytes(data: bytes | bytearray, errors: str) -> str:
    try:
        return str(data, "utf-8", errors)
    except UnicodeDecodeError as error:
        raise invalid_text(error) from None


def replace_escaped(text: str) -> str:
    """Turn what the surrogateescape handler left into one U+FFFD a byte."""
    return _ESCAPED.sub("\ufffd", text)


def read_fallback(data: bytes, errors: str, *, whole_run: bool) -> list[str]:
    """Read a run of byte tokens. sentencepiece replaces each invalid byte, tokenizers each byte of the run."""
    if errors != "replace":
        return [read_bytes(data, errors)]
    text = data.decode(errors="surrogateescape")
    return ["\ufffd"] * len(data) if whole_run and _ESCAPED.search(text) else [replace_escaped(text)]
