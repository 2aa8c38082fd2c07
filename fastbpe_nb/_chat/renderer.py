"""A conversation to text, with the places of its control tokens and of what the assistant says."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from .._chat_templates import BUILT_IN
from .._encoding.encoder import Encoder
from .._errors import TokenizerError, warn
from .._spec import TokenizerSpec
from .assistant import TurnShape, assistant_spans, generated_spans, turn_shape
from .draft import Blank
from .messages import Request, with_ending
from .template import ChatTemplate
from .watch import Span

_CONTINUE_HERE = "CONTINUE_FROM_HERE"


class Rendering(NamedTuple):
    text: str
    controls: list[Span]  # sorted: the only places where a control token may be matched
    assistant: list[Span]  # sorted
    no_mask: str | None  # why `assistant` could not be found
    blanks: list[Blank]


class Renderer:
    """One template with one tokenizer. Safe across threads."""

    def __init__(self, source: str, spec: TokenizerSpec, encoder: Encoder) -> None:
        self.template, self.encoder = ChatTemplate(source, spec), encoder
        self._shapes: dict[str, TurnShape] = {}
        if markers := self.template.control.markers:  # Only special tokens can be kept out of text.
            added = [replace(token, special=token.special or token.content in markers) for token in spec.added_tokens]
            self.encoder = Encoder(replace(spec, added_tokens=tuple(added)))
        needed = next((tokens for text, tokens in BUILT_IN.values() if text == source), ())[:2]
        if missing := [token for token in needed if token not in {each.content for each in spec.added_tokens}]:
            warn(
                f"The tokenizer has no tokens {missing}, so the template's markers are plain text, which a message "
                f"can imitate. Use tokenizer.add_tokens({missing}, special=True)."
            )

    def text(self, request: Request) -> str:
        if not request.continues:
            return self.template.render(request.messages, request.variables).text
        text = self.template.render(with_ending(request.messages, _CONTINUE_HERE + " "), request.variables).text
        return text[: _continuation_point(text)]

    def shape(self, variables: Mapping[str, Any]) -> TurnShape:
        # Tools and documents are many and various, and belong to other turns.
        scalars = {name: value for name, value in variables.items() if not isinstance(value, list | dict)}
        key = repr((scalars, [name for name, value in variables.items() if value]))
        if (shape := self._shapes.get(key)) is None:
            shape = turn_shape(self.template, variables)
            self._shapes = {key: shape, **dict(list(self._shapes.items())[:63])}
        return shape

    def __call__(self, request: Request) -> Rendering:
        template, control, (messages, variables, continues) = self.template, self.template.control, request
        if continues:
            messages = with_ending(messages, _CONTINUE_HERE + " ")
        output, marked = template.render(messages, variables), template.render_marked(messages, variables)
        if control.unmark(marked) != output.text:
            output = template.render(messages, variables)  # It may print the time of day.
        if control.unmark(marked) != output.text:
            raise TokenizerError(
                "The chat template's control tokens cannot be told from the messages' text: it gives random output, "
                "or escapes or edits its own tokens after writing them. Have it print them as they are."
            )
        controls, spans, no_mask = control.written(marked), [], None
        try:
            if template.has_blocks:
                spans = generated_spans(messages, output)
            elif any(message["role"] == "assistant" for message in messages):
                spans = assistant_spans(template, self.shape(variables), messages, variables, output, controls)
        except TokenizerError as error:
            no_mask = str(error)
        if control.markers:  # A model writes markers itself, so in what it says they are tokens.
            controls = sorted([*controls, *(found for span in spans for found in control.markers_in(marked, *span))])
        if not continues:
            return Rendering(output.text, controls, spans, no_mask, output.blanks)
        cut = _continuation_point(output.text)
        spans = [(begin, min(end, cut)) for begin, end in spans if begin < cut]
        return Rendering(output.text[:cut], [span for span in controls if span[1] <= cut], spans, no_mask, [])


def _continuation_point(text: str) -> int:
    """A template that trims the last message would have trimmed it without the ending too."""
    at = text.rfind(_CONTINUE_HERE)
    if at < 0:
        raise TokenizerError("continue_final_message is set, but the chat template does not print the last message.")
    return at if text.startswith(" ", at + len(_CONTINUE_HERE)) else len(text[:at].rstrip())
