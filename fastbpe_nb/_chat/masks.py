"""Finds what the assistant says in a rendered conversation: all that a model would have to generate.

Anchors tell where the assistant's texts stand. Around them, a turn begins where the generation prompt for the messages
before it would end, and it ends with the first token that stops generation.

    ... Hi<|im_end|> <|im_start|>assistant Hello<|im_end|> <|im_start|>user ...
          ^anchor    (the prompt ends)    [^   ^          ]
"""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from .._errors import TokenizerError
from .anchors import Anchor, Anchoring
from .draft import BLANK
from .messages import Message
from .style import END_THINK, PIECE, TurnStyle, no_mask, shared_length
from .template import ChatTemplate, Traced
from .watch import Span

_NEWLINES = re.compile("\n*")
_MOST_PREFIXES = 500  # Rendering every prefix of a conversation takes quadratic time.


class _Stretch(NamedTuple):
    """Text that one assistant message printed in one place. anchors[first:stop] are in it, and may be none."""

    message: int
    first: int
    stop: int
    preceding: int  # how many messages come before it: more than `message` if it follows its own tools' results


class MaskFinder:
    """For one rendering."""

    def __init__(
        self,
        template: ChatTemplate,
        style: TurnStyle,
        messages: list[Message],
        variables: Mapping[str, Any],
        traced: Traced,
    ) -> None:
        self._template, self._style = template, style
        self._messages, self._variables = messages, variables
        self._traced, self._anchors = traced, traced.anchors
        self._header = template.control.unmark(style.header)
        self._header_tokens = template.control.written(style.header)
        self._tails: dict[object, str | None] = {}
        self._prefixes = 0
        self.unmatched: set[str] = set()  # A form holds only for contents without these: they would go on a prompt.

    def spans(self) -> list[Span]:
        if not self._anchors and self._traced.anchoring is Anchoring.EVERYTHING:
            raise no_mask("the template prints none of these messages. It may take contents only as lists of parts.")
        spans: list[Span] = []
        for stretch in self._stretches():
            done = spans[-1][1] if spans else 0
            begin = max(self._begin(stretch, done), done)
            end = self._end(stretch, begin)
            if begin < end:
                spans.append((begin, end))
        return spans

    def _stretches(self) -> Iterator[_Stretch]:
        messages, anchors = self._messages, self._anchors
        printed = {anchor.message for anchor in anchors}
        is_assistant = [message["role"] == "assistant" for message in messages]
        unanchored = [index for index in reversed(range(len(messages))) if is_assistant[index] and index not in printed]
        seen, first = set(), 0
        while first < len(anchors):
            message, stop = anchors[first].message, first + 1
            while stop < len(anchors) and anchors[stop].message == message and not self._is_cut(stop):
                stop += 1
            while unanchored and unanchored[-1] < message:
                yield _Stretch(unanchored[-1], first, first, unanchored.pop())
            if is_assistant[message]:
                yield _Stretch(message, first, stop, self._past_results(message) if message in seen else message)
            seen.add(message)
            first = stop
        yield from (_Stretch(index, first, first, index) for index in reversed(unanchored))

    def _is_cut(self, number: int) -> bool:
        """Whether generation stops between a call and its message's text. A tool's result may stand there."""
        before, after = self._anchors[number - 1 : number + 1]
        return before.in_call and not after.in_call and bool(self._stop(self._style.call_stops, before.at, after.at))

    def _past_results(self, index: int) -> int:
        index += 1
        while index < len(self._messages) and self._messages[index]["role"] == "tool":
            index += 1
        return index

    def _place(self, number: int) -> int:
        return self._anchors[number].at if number < len(self._anchors) else len(self._traced.text)

    def _begin(self, stretch: _Stretch, done: int) -> int:
        """`done` is where the last turn ended."""
        style = self._style
        limit, is_anchored = self._place(stretch.first), stretch.first < stretch.stop
        before = self._anchors[stretch.first - 1] if stretch.first else None
        at = before.at if before else 0

        # The lead is the end of the prompt that the model would have been given: a closing, and then an opening.
        lead = self._tail(before, stretch.preceding, limit, prompted=True)
        opening = style.prompt or style.header
        if lead is not None:
            lead += "" if style.is_prompted else style.header
            closing, opening, has_header = self._split(lead)
            matched = self._matched(closing, at, limit)
            if matched == len(closing) and (not has_header or self._has_header(at + matched)):
                return self._past_opening(opening, at + matched, limit)

        # Earlier turns may look different now that more follows. A header that no message can imitate still tells.
        is_safe = is_anchored or self._header_tokens
        if self._header and is_safe and (found := self._find_header(max(at, done), limit)) >= 0:
            return self._past_opening(opening, found, limit)
        if lead is not None and is_anchored and before and not self._stop(style.stops, at + matched, limit):
            return at + matched  # The turn goes on after a tool's result, without a header.
        if is_anchored and not self._anchors[stretch.first].in_call:
            return limit
        raise no_mask(f"the template does not show where message {stretch.message} (counting from 0) begins.")

    def _split(self, lead: str) -> tuple[str, str, bool]:
        """Part the closing of the earlier turn from the opening of the assistant's, and say if that has a header."""
        at = self._template.control.unmark(lead).rfind(self._header) if self._header else -1
        if at >= 0:
            return lead[:at], lead[at:], True
        closing = lead.removesuffix(self._style.prompt)
        return closing, lead[len(closing) :], False

    def _matched(self, marked: str, at: int, limit: int) -> int:
        """How much of a marked text stands at a place."""
        return shared_length(self._template, marked, self._traced.marked[at : min(at + len(marked), limit)])

    def _has_header(self, at: int) -> bool:
        has_tokens = all(self._starts_token(at + begin) for begin, _ in self._header_tokens)
        return has_tokens and self._traced.text.startswith(self._header, at)

    def _find_header(self, at: int, limit: int) -> int:
        while (at := self._traced.text.find(self._header, at, limit)) >= 0 and not self._has_header(at):
            at += 1
        return at

    def _past_opening(self, opening: str, at: int, limit: int) -> int:
        """A prompt may go on after the header, mostly to open the reasoning. A turn has all of that, or else none."""
        text = self._traced.text
        header_end = at + len(self._header) if self._has_header(at) else at
        matched = self._matched(opening, at, limit)
        end = at + matched
        if matched < len(opening):
            if text.startswith(BLANK, end):
                self.unmatched.add(PIECE.findall(self._template.control.unmark(opening), matched)[0])
            # A closer without an opener is the prompt with reasoning off, which no model writes.
            is_switched_off = self._traced.marked.startswith(self._template.control.mark(END_THINK), header_end)
            return header_end + len(END_THINK) * is_switched_off
        # After "<think>\n", the second newline of an empty block would share a token with the prompt's.
        past_newlines = _NEWLINES.match(text, end).end()  # type: ignore[union-attr]
        if end > header_end and opening.endswith("\n") and self._starts_token(past_newlines):
            return past_newlines
        return max(end, header_end)

    def _starts_token(self, at: int) -> bool:
        return self._traced.marked[at : at + 1] != self._traced.text[at : at + 1]

    def _end(self, stretch: _Stretch, begin: int) -> int:
        style, limit = self._style, self._place(stretch.stop)
        last = self._anchors[stretch.stop - 1] if stretch.first < stretch.stop else None
        at = max(last.at, begin) if last else begin
        if self._messages[stretch.message].get("tool_calls") and (end := self._stop(style.call_stops, at, limit)):
            # Without an anchor in the tool's result, that token could be the end of a later turn.
            return end if last and last.in_call else self._stop(style.stops | style.call_stops, at, limit) or end
        if end := self._stop(style.stops, at, limit):
            return end
        # No token ends the turn, so it reaches as far as it would if it were the last.
        before = self._anchors[stretch.stop - 1] if stretch.stop else None
        closing = self._tail(before, max(stretch.message + 1, stretch.preceding), limit, prompted=False)
        if closing is None:
            raise no_mask(f"the template does not show where message {stretch.message} (counting from 0) ends.")
        at = before.at if before else 0
        return at + shared_length(self._template, closing, self._traced.marked[at:limit])

    def _stop(self, tokens: Collection[str], at: int, limit: int) -> int | None:
        """The end of the first of these tokens that the template wrote between two places."""
        text, controls = self._traced.text, self._traced.controls
        for number in range(bisect_left(controls, (at,)), len(controls)):
            begin, end = controls[number]
            if end > limit:
                break
            if text[begin:end] in tokens:
                return end
        return None

    def _tail(self, anchor: Anchor | None, count: int, limit: int, *, prompted: bool) -> str | None:
        """What follows an anchor if only the first `count` messages are rendered. None if they do not print it."""
        key: object = (count, prompted)
        if anchor and anchor.message == count - 1:
            # After the last message, this depends only on its role and on what its own text has past the anchor.
            controls = self._traced.controls
            number = bisect_left(controls, (anchor.at,))
            end = min(controls[number][1], limit) if number < len(controls) else limit
            key = (self._messages[anchor.message]["role"], self._traced.marked[anchor.at : end], prompted)
        if key not in self._tails:
            self._tails[key] = self._rendered_tail(anchor, count, prompted)
        return self._tails[key]

    def _rendered_tail(self, anchor: Anchor | None, count: int, prompted: bool) -> str | None:
        self._prefixes += 1
        if self._prefixes > _MOST_PREFIXES:
            raise no_mask(f"over {_MOST_PREFIXES} turns would each have to be rendered apart.")
        variables = {**self._variables, "add_generation_prompt": prompted}
        try:
            prefix = self._template.trace(self._messages[:count], variables, self._traced.anchoring)
        except TokenizerError:
            return None
        if anchor is None:
            return prefix.marked
        places = [each.at for each in prefix.anchors if each.label == anchor.label]
        return prefix.marked[places[-1] :] if places else None


def generated_spans(messages: list[Message], generated: list[Span]) -> list[Span]:
    """What the template's `generation` blocks printed."""
    if not generated and any(message["role"] == "assistant" for message in messages):
        raise no_mask("the template's generation blocks printed nothing for the assistant's messages.")
    return generated
