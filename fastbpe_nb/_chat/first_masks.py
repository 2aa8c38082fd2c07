"""Assistant masks as version 0.1 derived them, from the passes of the template's loop over the messages.

This serves only to finish a dataset that 0.1 began, whose shards must all follow one rule. Do not improve it.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._errors import TokenizerError
from .anchors import Anchoring
from .messages import Message
from .style import no_mask
from .template import ChatTemplate, Output
from .watch import Span

THINK = "<think>"
_QUESTION, _ANSWER = "QUESTION", "ANSWER"
_MOST_PREFIXES = 200  # Rendering every prefix of a conversation takes quadratic time.


class TurnShape(NamedTuple):
    """How the template frames an assistant's turn."""

    header: str  # what the generation prompt already holds of it
    end_tokens: tuple[str, ...]  # the control tokens that follow what it says, in order


def turn_shape(template: ChatTemplate, variables: Mapping[str, Any]) -> TurnShape:
    """Learn the shape from the shortest conversation."""
    messages = [{"role": "user", "content": _QUESTION}, {"role": "assistant", "content": _ANSWER}]
    closed = {**variables, "add_generation_prompt": False}
    try:
        prompt = template.render(messages[:1], {**variables, "add_generation_prompt": True}).text
        output = template.render(messages, closed)
        controls = template.trace(messages, closed, Anchoring.NOTHING).controls
    except TokenizerError as error:
        raise no_mask(f"the template does not take one user and one assistant message ({error}).") from None
    [(begin, end)] = _turns(template, messages, closed, output)
    answer = output.text.find(_ANSWER, begin, end)
    if answer < 0 or _QUESTION in output.text[begin:end]:
        raise no_mask("the template does not print each message in its own turn.")
    header = prompt[begin:] if prompt[:begin] == output.text[:begin] else ""
    if not header and output.text[begin:answer].strip():  # The template has no generation prompt.
        header = output.text[begin:answer].partition(THINK)[0]
    after = [span for span in controls if span[0] > answer]
    closing = after[:1]
    for low, high in after[1:]:
        if low == closing[-1][1] and high <= end and output.text[low:high] != template.roles.get("bos_token"):
            closing.append((low, high))
    return TurnShape(header, tuple(output.text[low:high] for low, high in closing))


def assistant_spans(
    template: ChatTemplate,
    shape: TurnShape,
    messages: list[Message],
    variables: Mapping[str, Any],
    output: Output,
    controls: list[Span],
) -> list[Span]:
    """Each assistant turn, from the end of its header to the end of its end token. `controls` are the template's."""
    text, spans = output.text, []
    for begin, end in _turns(template, messages, variables, output):
        # A prompt may open the reasoning, which templates often drop from past turns.
        headers = (shape.header, shape.header.partition(THINK)[0])
        header = next((each for each in headers if text.startswith(each, begin)), None)
        if header is None:
            raise no_mask(f"an assistant's turn does not start with the generation prompt, {shape.header!r}.")
        begin += len(header)
        inside = controls[bisect_left(controls, (begin,)) : bisect_left(controls, (end + 1,))]
        ends = [high for low, high in inside if text[low:high] in shape.end_tokens[-1:]]
        # A turn that calls a tool may end in another token.
        ends = ends or [high for _, high in inside if high <= end and re.fullmatch(r"\s*", text[high:end])]
        spans.append((begin, ends[-1] if ends else end))
    return sorted(spans)


def _turns(template: ChatTemplate, messages: list[Message], variables: Mapping[str, Any], output: Output) -> list[Span]:
    """The stretch that each assistant message accounts for."""
    printed = defaultdict(list)
    for message, begin, end in output.turns:
        printed[message].append((begin, end))
    wanted = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    if all(len(printed[index]) == 1 for index in wanted):
        return [printed[index][0] for index in wanted]
    if len(wanted) > _MOST_PREFIXES:
        raise no_mask(f"the template has no plain loop over the messages, and there are over {_MOST_PREFIXES} turns.")
    # The turns come from no plain loop. What is left is to see how the text grows with each message.
    turns = []
    for index in wanted:
        try:
            before, after = (
                template.render(messages[:count], {**variables, "add_generation_prompt": False}).text if count else ""
                for count in (index, index + 1)
            )
        except TokenizerError:
            before = after = ""
        if not (len(after) > len(before) and after.startswith(before) and output.text.startswith(after)):
            raise no_mask(f"the template does not print message {index} (counting from 0) in one place of its own.")
        turns.append((len(before), len(after)))
    return turns
