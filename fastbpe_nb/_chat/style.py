"""Learns how a template frames an assistant's turn, by rendering a few tiny conversations."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from .._errors import TokenizerError
from .anchors import TAG, Anchoring
from .messages import REASONING_KEYS, Message
from .template import ChatTemplate, Traced

PIECE = re.compile(rf"{TAG}|\w+|.", re.DOTALL)
THINK, END_THINK = "<think>", "</think>"

QUESTION = {"role": "user", "content": "Question"}
ANSWER = {"role": "assistant", "content": "Answer"}
_CALL_ID = "call00001"  # Mistral's templates demand nine letters or digits.
_PARAMETERS = {"type": "object", "properties": {"word": {"type": "string", "description": "A word."}}, "required": []}
TOOLS = [{"type": "function", "function": {"name": "look_up", "description": "Look.", "parameters": _PARAMETERS}}]
RESULT = {"role": "tool", "content": "Result", "name": "look_up", "tool_call_id": _CALL_ID}


def call_with(arguments: Any) -> Message:
    call = {"id": _CALL_ID, "type": "function", "function": {"name": "look_up", "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


class TurnStyle(NamedTuple):
    """The strings carry the marks of `control.py`, so no message can imitate one that holds a control token."""

    prompt: str  # what `add_generation_prompt` adds
    header: str  # the start of it that every turn has, short of any reasoning
    is_prompted: bool  # False if the template has no generation prompt, and `header` is all that precedes an answer
    stops: frozenset[str]  # the tokens that end an answer
    call_stops: frozenset[str]  # those that end a turn of tool calls


def no_mask(reason: str) -> TokenizerError:
    return TokenizerError(
        f"No assistant mask can be derived: {reason} Put {{% generation %}} and {{% endgeneration %}} "
        "around what the assistant says in the template, outside any macro."
    )


def shared_length(template: ChatTemplate, first: str, second: str) -> int:
    """How far two marked texts agree from their starts, in whole tokens, tags and words."""
    first_plain, second_plain = template.control.unmark(first), template.control.unmark(second)
    tokens = dict(template.control.written(first))
    at = 0
    while at < len(first):
        end = tokens.get(at) or PIECE.match(first, at).end()  # type: ignore[union-attr]
        if first_plain[at:end] != second_plain[at:end]:
            break
        at = end
    return at


class Prober:
    """Renders tiny conversations, and returns the template's text around their messages."""

    def __init__(self, template: ChatTemplate, variables: Mapping[str, Any]) -> None:
        self.template, self._variables = template, variables
        for adapter in _ADAPTERS:
            self._adapted = adapter
            with suppress(TokenizerError):
                self.after(1, [QUESTION, ANSWER])
                return
        self._adapted = dict

    def trace(self, messages: list[Message], prompted: bool = False, **more: Any) -> Traced:
        variables = {**self._variables, **more, "add_generation_prompt": prompted}
        return self.template.trace(list(map(self._adapted, messages)), variables, Anchoring.EVERYTHING)

    def after(self, index: int, messages: list[Message], prompted: bool = False, **more: Any) -> str:
        """What stands between the message `index` and the next one, or the end."""
        traced = self.trace(messages, prompted, **more)
        own = [n for n, anchor in enumerate(traced.anchors) if anchor.message == index]
        if not own:
            raise TokenizerError(f"it does not print the {messages[index]['role']}'s message.")
        following = traced.anchors[own[-1] + 1 :]
        return traced.marked[traced.anchors[own[-1]].at : following[0].at if following else None]

    def before_first(self, messages: list[Message]) -> str:
        traced = self.trace(messages)
        return traced.marked[: traced.anchors[0].at]

    def tokens_in(self, marked: str) -> list[str]:
        control = self.template.control
        return [control.unmark(marked[begin:end]) for begin, end in control.written(marked)]


def _as_parts(message: Message) -> Message:
    content = message["content"]
    return {**message, "content": [{"type": "text", "text": content}]} if isinstance(content, str) else message


def _with_reasoning(message: Message) -> Message:
    return {"reasoning_content": "", **message} if message["role"] == "assistant" else message


# The templates of some vision models take only lists of parts, and a few others demand reasoning.
_ADAPTERS: tuple[Callable[[Message], Message], ...] = (dict, _with_reasoning, _as_parts)


def learn_style(template: ChatTemplate, variables: Mapping[str, Any], declared: Collection[str]) -> TurnStyle:
    """`declared` are the tokens at which the model's own files say that generation stops."""
    prober = Prober(template, variables)
    last, past = [QUESTION, ANSWER], [QUESTION, ANSWER, QUESTION]
    try:
        closed, prompted = prober.after(0, [QUESTION]), prober.after(0, [QUESTION], prompted=True)
        openings = [prober.after(0, last), prober.after(0, past)]
        as_last, as_past = prober.after(1, last), prober.after(1, past)
    except TokenizerError as error:
        raise no_mask(f"the template does not take a question and its answer ({error})") from None

    with suppress(TokenizerError):
        openings.append(prober.after(0, [QUESTION, ANSWER | dict.fromkeys(REASONING_KEYS, "Thought")]))

    prompt_begin = shared_length(template, prompted, closed)
    prompt = prompted[prompt_begin:]
    reaches = [shared_length(template, prompted, opening) for opening in openings]
    unprompted = openings[0][reaches[0] :]
    header = prompted[prompt_begin : min(reaches)]
    has_own_header = not prompt and reaches[0] == len(closed) and bool(unprompted.strip())
    if has_own_header:
        header = openings[0][reaches[0] : min(shared_length(template, openings[0], other) for other in openings)]
    elif prompt and max(reaches) <= prompt_begin and unprompted.strip():
        if prompt not in openings[0]:
            raise no_mask(f"an assistant's turn does not start with the generation prompt, {_shown(template, prompt)}.")
        header = prompt  # The template ends every conversation with some text of its own.
    header = header[: len(template.control.unmark(header).partition(THINK)[0])]

    as_last = _before_next_turn(prober, as_last)
    stops = _stops(prober, as_last, as_past, declared)
    if not stops and not prompt:
        grows_at_its_end = prober.before_first([QUESTION]) == prober.before_first(last)
        if reaches[0] < len(closed) or not grows_at_its_end:
            raise no_mask("the template does not print each message in a turn of its own.")
    ends_itself = bool(prober.tokens_in(as_last))
    call_stops = _call_stops(prober, declared, stops, ends_itself) if stops else frozenset()
    return TurnStyle(prompt, header, not has_own_header, stops | frozenset(declared), call_stops)


def _shown(template: ChatTemplate, marked: str) -> str:
    return repr(template.control.unmark(marked))


def _before_next_turn(prober: Prober, marked: str) -> str:
    """Some templates always go on to the next turn's header. That starts as the first turn does."""
    template = prober.template
    first_tokens = prober.tokens_in(prober.before_first([QUESTION]))
    opener = next((token for token in first_tokens if token != template.roles.get("bos_token")), None)
    for begin, end in template.control.written(marked):
        if template.control.unmark(marked[begin:end]) == opener:
            return marked[:begin]
    return marked


def _stops(prober: Prober, as_last: str, as_past: str, declared: Collection[str]) -> frozenset[str]:
    """The arguments are what follows an answer at the end of a conversation, and before the next question."""
    past_tokens = prober.tokens_in(as_past)
    if known := [token for token in past_tokens if token in declared]:
        return frozenset([known[0], *prober.tokens_in(as_last)[-1:]])
    # What follows either way belongs to the turn, and its last token ends it.
    own = prober.tokens_in(as_past[: shared_length(prober.template, as_past, as_last)])
    if own:
        return frozenset(own[-1:])
    # The last turn has a token of its own, or none. Then the next role's tag may be all that ends a turn.
    return frozenset([*past_tokens[:1], *prober.tokens_in(as_last)[:1]])


def _call_stops(prober: Prober, declared: Collection[str], stops: frozenset[str], ends_itself: bool) -> frozenset[str]:
    for arguments in ({"word": "fox"}, '{"word": "fox"}'):
        call = [QUESTION, call_with(arguments)]
        try:
            as_last = _before_next_turn(prober, prober.after(1, call, tools=TOOLS))
            as_past = prober.after(1, [*call, RESULT, ANSWER], tools=TOOLS)
        except TokenizerError:
            continue
        shared = shared_length(prober.template, as_past, as_last)
        own, following = prober.tokens_in(as_past[:shared]), prober.tokens_in(as_past[shared:])
        usual = [token for token in [*own, *following] if token in stops or token in declared]
        closes_call = own and ends_itself
        return frozenset(usual[:1] or (own[-1:] if closes_call else following[:1] or own[-1:]))
    return frozenset()
