"""Make the edits that a normalizing step has listed, within limits on how far text may grow."""

from typing import NoReturn

from .._errors import TokenizerError
from .._kernels.text.edits import Splicing, splice
from .._kernels.text.tiles import FREE_BYTES, MAX_EXPANSION
from .._kernels.workspace import Workspace
from . import program

__all__ = ["MAX_EXPANSION", "SPLICE", "check_expansion", "refuse_size"]


def check_expansion(before: int, after: int) -> None:
    """Replacements that feed each other would fill the memory from one short text."""
    if after > FREE_BYTES + MAX_EXPANSION * before:
        _refuse_expansion()


def _refuse_expansion() -> NoReturn:
    raise TokenizerError(
        f"The tokenizer's replacements make text more than {MAX_EXPANSION} times as long, which is the limit. "
        "Check the steps in its file."
    )


def refuse_size(work: Workspace) -> NoReturn:
    """The helper of every step that can make the text longer."""
    if work.size_limit < program.MAX_TEXT_BYTES:
        _refuse_expansion()
    raise TokenizerError("Normalizing makes a document larger than the limit of 2 GiB. Cut it into several rows.")


SPLICE = program.Step(splice, Splicing(from_next=False), refuse_size)
