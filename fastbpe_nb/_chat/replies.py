"""Generated ids to reasoning, content and tool calls."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._kernels.jit import Int32s
from .._tokenizer import Tokenizer, spec_of

END_TOKENS = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>", "<|endoftext|>")

# In decoded text a surrogate stands for each marker. No ids decode to one.
_THINK, _END_THINK, _CALL, _END_CALL, _CALLS, _ARGUMENTS, _PYTHON = map(chr, range(0xD800, 0xD807))
_SPELLINGS = {
    _THINK: "<think>",
    _END_THINK: "</think>",
    _CALL: "<tool_call>",
    _END_CALL: "</tool_call>",
    _CALLS: "[TOOL_CALLS]",
    _ARGUMENTS: "[ARGS]",
    _PYTHON: "<|python_tag|>",
}
_SPELLED_OUT = str.maketrans(_SPELLINGS)
_CALL_BLOCK = re.compile(f"[{_CALL}{_CALLS}{_PYTHON}]([^{_CALL}{_END_CALL}{_CALLS}{_PYTHON}]*){_END_CALL}?")


@dataclass(frozen=True)
class Reply:
    """What a model generated, from `Chat.parse` and `Chat.reply`.

    Attributes
    ----------
    reasoning
        What the model thought before it answered, or None.
    content
        The answer. A tool call that is cut off, or that cannot be read, stays here.
    tool_calls
        Dicts of "name" and "arguments", and of "id" if the model gave one.
    finished
        Whether a token came that ends the turn.
    message
        The reply as a message, to append to the conversation.
    """

    reasoning: str | None
    content: str
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    finished: bool = True

    @property
    def message(self) -> dict[str, Any]:
        """The reply as a message, to append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.content}
        if self.reasoning is not None:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [_as_message_call(**call) for call in self.tool_calls]
        return message


def _as_message_call(name: str, arguments: Any, **identity: Any) -> dict[str, Any]:
    return {**identity, "type": "function", "function": {"name": name, "arguments": arguments}}


def parse_reply(
    tokenizer: Tokenizer, ids: Int32s, *, end_tokens: Collection[str], thinking: bool, bare_calls: bool
) -> Reply:
    """`thinking` says that the prompt opened the reasoning, and `bare_calls` that a call needs no marker."""
    text, finished = _marked_text(tokenizer, ids, end_tokens)
    reasoning = None
    opens = text.lstrip().startswith(_THINK)
    before, closes, after = text.partition(_END_THINK)
    if opens or (closes and _THINK not in before) or (thinking and not finished):
        reasoning = before.lstrip().removeprefix(_THINK).strip().translate(_SPELLED_OUT)
        text = after.lstrip("\n")
    calls: list[dict[str, Any]] = []

    def take_calls(block: re.Match[str]) -> str:
        found = _calls_in(block[1])
        calls.extend(found)
        return "" if found else block[0]  # What is no whole call stays in the content.

    text = _CALL_BLOCK.sub(take_calls, text)
    if bare_calls and not calls and '"parameters"' in text and (calls := _calls_in(text)):
        text = ""
    return Reply(reasoning, (text.strip() if calls else text).translate(_SPELLED_OUT), calls, finished)


def _marked_text(tokenizer: Tokenizer, ids: Int32s, end_tokens: Collection[str]) -> tuple[str, bool]:
    """Decode up to the first end token. A marker counts by its id if it has one, and else by its spelling."""
    added = {token.content: token.id for token in spec_of(tokenizer).added_tokens}
    ends = np.flatnonzero(np.isin(ids, [added[token] for token in end_tokens if token in added]))
    ids = ids[: ends[0]] if len(ends) else ids
    marks = {added[spelling]: mark for mark, spelling in _SPELLINGS.items() if spelling in added}
    pieces, begin = [], 0
    for at in np.flatnonzero(np.isin(ids, list(marks))).tolist():
        pieces += [tokenizer.decode(ids[begin:at]), marks[int(ids[at])]]
        begin = at + 1
    text, finished = "".join([*pieces, tokenizer.decode(ids[begin:])]), bool(len(ends))
    for token in end_tokens:
        if token not in added and token in text:
            text, finished = text.partition(token)[0], True
    for mark, spelling in _SPELLINGS.items():
        if spelling not in added:
            text = text.replace(spelling, mark)
    return text, finished


def _calls_in(text: str) -> list[dict[str, Any]]:
    """Read one JSON call, a list of them, or `name[ARGS]{...}`. Return none unless all are whole."""
    name, is_named, arguments = text.partition(_ARGUMENTS)
    try:
        if is_named and re.fullmatch(r"\s*[\w.-]+\s*", name):
            return [_call({"name": name.strip(), "arguments": arguments.translate(_SPELLED_OUT)})]
        value = json.loads(text.translate(_SPELLED_OUT))
        return list(map(_call, value if isinstance(value, list) else [value]))
    except (ValueError, RecursionError):
        return []


def _call(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        raise ValueError("not a call")
    arguments = value.get("arguments", value.get("parameters", {}))
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return {"name": value["name"], "arguments": arguments} | ({"id": value["id"]} if "id" in value else {})
