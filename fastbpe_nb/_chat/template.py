"""A compiled chat template."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import jinja2

from .._errors import TokenizerError
from .._spec import TokenizerSpec
from .anchors import Anchor, Anchoring, take_anchors, with_anchors, without_anchors
from .control import ControlTokens
from .draft import Blank, blanks_in
from .limits import MAX_CHARS, require_size
from .messages import Message
from .rewrite import MarkControlTokens, Watched, has_placed_blocks, strings_in
from .sandbox import SEARCHABLE, UNMARK, Sandbox
from .watch import WATCH, RenderWatch, Span, Turn

_MAX_SOURCE_CHARS = 1 << 17


class Output(NamedTuple):
    text: str
    turns: list[Turn]
    generated: list[Span]  # by `generation` blocks
    blanks: list[Blank]  # one for each BLANK in the text


class Traced(NamedTuple):
    """A rendering that knows where its control tokens and its messages are."""

    text: str
    marked: str  # the same, but for marks on the template's own control tokens
    controls: list[Span]
    anchors: list[Anchor]
    anchoring: Anchoring


class ChatTemplate:
    def __init__(self, source: str, spec: TokenizerSpec) -> None:
        if len(source) > _MAX_SOURCE_CHARS:
            raise TokenizerError(f"The chat template is over the limit of {_MAX_SOURCE_CHARS:,} characters.")
        self.source, self.roles = source, dict(spec.roles)
        sandbox = Sandbox()
        with _explained(RenderWatch([])):
            tree = sandbox.parse(source)
            self.variables = {node.name for node in tree.find_all(jinja2.nodes.Name)}
            self.has_blocks = has_placed_blocks(tree)
            self.strings = strings_in(tree)
            self.control = ControlTokens(spec.added_tokens, self.strings | set(spec.roles.values()))
            sandbox.filters |= {UNMARK: self._as_compared, SEARCHABLE: self.control.searchable}
            trees = [tree, MarkControlTokens(self.control.mark).visit(sandbox.parse(source))]
            self._plain, self._marked = (
                sandbox.from_string(Watched().visit(each).set_lineno(1).set_environment(sandbox)) for each in trees
            )

    def render(self, messages: list[Message], variables: Mapping[str, Any]) -> Output:
        return _render(self._plain, messages, {**self.roles, **variables})

    def trace(self, messages: list[Message], variables: Mapping[str, Any], anchoring: Anchoring) -> Traced:
        """Render the marked twin. Its text is right only if it equals that of `render`."""
        tokens = {role: variables.get(role, token) for role, token in self.roles.items()}
        marked_tokens = {role: self.control.mark(token) for role, token in tokens.items() if isinstance(token, str)}
        output = _render(self._marked, with_anchors(messages, anchoring), {**variables, **marked_tokens})
        marked = output.text
        anchors: list[Anchor] = []
        if anchoring is not Anchoring.NOTHING:
            marked, anchors = take_anchors(output.text, output.blanks)
        return Traced(self.control.unmark(marked), marked, self.control.written(marked), anchors, anchoring)

    def _as_compared(self, value: Any) -> Any:
        return self.control.unmark(without_anchors(value))


def _render(template: jinja2.Template, messages: list[Message], variables: dict[str, Any]) -> Output:
    watch, chunks = RenderWatch(messages), []
    names = {**template.environment.globals, "tools": None, "documents": None, **variables, "messages": messages}
    with _explained(watch):
        for chunk in template.root_render_func(template.new_context(names, shared=True)):
            chunks.append(chunk)
            watch.size += len(chunk)
            if watch.size > MAX_CHARS:
                require_size(watch.size)
    return Output("".join(chunks), watch.turns, watch.generated, blanks_in(chunks))


@contextmanager
def _explained(watch: RenderWatch) -> Iterator[None]:
    """A template is a program that someone else wrote: whatever it raises is bad input."""
    token = WATCH.set(watch)
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        raise TokenizerError(f"The chat template is not valid Jinja: line {error.lineno}: {error.message}") from None
    except Exception as error:
        where = "" if watch.message is None else f" at message {watch.message} (counting from 0)"
        kind = "" if isinstance(error, TokenizerError | jinja2.TemplateError) else f"{type(error).__name__}: "
        raise TokenizerError(f"The chat template failed{where}: {kind}{error!s:.1000}") from None
    finally:
        WATCH.reset(token)
