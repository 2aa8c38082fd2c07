"""Picks a tokenizer's template, and keeps it compiled for as long as the tokenizer lives."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from .._chat_templates import resolve_template
from .._errors import TokenizerError, import_extra
from .._formats.transformers_folder.config import MORE_TEMPLATES
from .._tokenizer import Tokenizer, encoder_of, spec_of

if TYPE_CHECKING:
    from .renderer import Renderer

_KEPT_TEMPLATES = 8
_RENDERERS: WeakKeyDictionary[Tokenizer, dict[str, "Renderer"]] = WeakKeyDictionary()


def renderer_for(tokenizer: Tokenizer, template: str | None, *, has_tools: bool = False) -> "Renderer":
    source = _source(tokenizer, template, has_tools)
    kept = _RENDERERS.get(tokenizer, {})
    if source in kept:
        return kept[source]
    import_extra("jinja2", "chat")
    from .renderer import Renderer

    renderer = Renderer(source, spec_of(tokenizer), encoder_of(tokenizer))
    newest_first = [(source, renderer), *kept.items()]
    _RENDERERS[tokenizer] = dict(newest_first[:_KEPT_TEMPLATES])  # A new dict, since other threads read the old one.
    return renderer


def _source(tokenizer: Tokenizer, template: str | None, has_tools: bool) -> str:
    """As in transformers, a stored template named `tool_use` takes over when there are tools."""
    named = spec_of(tokenizer).carried.get(MORE_TEMPLATES, {})
    if template is None:
        template = "tool_use" if has_tools and "tool_use" in named else tokenizer.chat_template
    if template is None:
        choices = ", ".join(map(repr, [*named, "chatml", "chatml-think"]))
        raise TokenizerError(
            f"The tokenizer has no chat template. Give one as template= to Chat, or as chat_template= to load or "
            f"train: {choices}, or the text of a Jinja template."
        )
    if isinstance(template, str) and template in named:
        return named[template]
    source, _ = resolve_template(template)
    return source
