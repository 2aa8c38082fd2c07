"""The chat interface that users hold."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from .._decoding.ids import checked_ids
from .._errors import RowError, TokenizerError, require_int
from .._kernels.jit import Int32s
from .._tokenizer import Tokenizer, spec_of
from .choice import renderer_for
from .encoding import RenderedParts, cut_into_parts, cut_to, encode_parts
from .messages import Request, checked_request
from .replies import END_TOKENS, Reply, parse_reply

if TYPE_CHECKING:
    from .renderer import Renderer

Messages = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class EncodedChat:
    ids: list[int]
    _mask: list[int] | str = field(repr=False)  # or why there is none

    @property
    def assistant_mask(self) -> list[int]:
        """1 for each id that the assistant would generate, else 0. Raises if the template allows no right mask."""
        if isinstance(self._mask, str):
            raise TokenizerError(self._mask)
        return self._mask


class Chat:
    """Conversations to ids and ids to replies, for one tokenizer. Picklable, and safe across threads.

    `template` is Jinja source, "chatml", "chatml-think" or the name of a stored template. By default it is the
    tokenizer's own.
    """

    def __init__(self, tokenizer: Tokenizer, template: str | None = None) -> None:
        if not isinstance(tokenizer, Tokenizer):
            raise TokenizerError(f"Chat needs a Tokenizer from load or train, not {tokenizer!r:.60}.")
        self._tokenizer, self._template = tokenizer, template
        self._renderer({})  # A missing or broken template fails here.

    def _renderer(self, variables: Mapping[str, Any]) -> "Renderer":
        return renderer_for(self._tokenizer, self._template, has_tools=variables.get("tools") is not None)

    def render(
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = False,
        continue_final_message: bool = False,
        **variables: Any,
    ) -> str:
        """Return the conversation's text. Other keywords, such as `tools`, go to the template.

        In text, a message can imitate a control token. For a model, use `encode`.
        """
        request = checked_request(messages, variables, add_generation_prompt, continue_final_message)
        return self._renderer(variables).text(request)

    def encode(
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = False,
        continue_final_message: bool = False,
        max_length: int | None = None,
        **variables: Any,
    ) -> EncodedChat:
        """Return `ids` and `assistant_mask`, cut to the first `max_length`. Only the template makes control tokens."""
        request = checked_request(messages, variables, add_generation_prompt, continue_final_message)
        max_length = None if max_length is None else require_int("max_length", max_length, 1)
        return self._encode(request, max_length)[0]

    def _encode(self, request: Request, max_length: int | None) -> tuple[EncodedChat, str]:
        renderer = self._renderer(request.variables)
        rendering = renderer(request)
        texts, flags = cut_into_parts(rendering.text, rendering.controls, rendering.assistant)
        parts = RenderedParts(pa.array(texts, pa.large_string()), np.array(flags, np.uint8), np.array([0, len(texts)]))
        try:
            ids, _, _, mask = cut_to(encode_parts(renderer.encoder, parts, mask=True), max_length)
        except RowError as error:
            raise TokenizerError(f"The conversation cannot be encoded: {error.problem}") from None
        assert mask is not None
        return EncodedChat(ids.tolist(), rendering.no_mask or mask.tolist()), rendering.text

    def parse(self, ids: Any, *, prompt: Any = None) -> Reply:
        """Split generated ids into `reasoning`, `content` and `tool_calls`.

        `prompt` holds the ids that came before them. It tells whether a reply that was cut off is still reasoning.
        By default the template's generation prompt is assumed.
        """
        if prompt is not None:
            opening = self._tokenizer.decode(prompt)
        else:
            opening = ""
            with suppress(TokenizerError):
                opening = self.render([{"role": "user", "content": "?"}], add_generation_prompt=True)
        return self._parse(checked_ids(spec_of(self._tokenizer), ids), {}, opening.rstrip().endswith("<think>"))

    def _parse(self, ids: Int32s, variables: Mapping[str, Any], thinking: bool) -> Reply:
        renderer = self._renderer(variables)
        source, vocab = renderer.template.source, self._tokenizer.vocab
        ends = [self._tokenizer.eos_token, *(token for token in END_TOKENS if token in vocab or token in source)]
        with suppress(TokenizerError):
            ends += renderer.shape(variables).end_tokens
        end_tokens = [token for token in ends if token]
        bare_calls = '"parameters": ' in source and "<tool_call>" not in source
        return parse_reply(self._tokenizer, ids, end_tokens=end_tokens, thinking=thinking, bare_calls=bare_calls)

    def reply(
        self,
        messages: Messages,
        sampler: Callable[[list[int]], Any],
        *,
        continue_final_message: bool = False,
        **variables: Any,
    ) -> Reply:
        """Encode a prompt, have `sampler` turn its ids into generated ids, and parse those."""
        if not callable(sampler):
            raise TokenizerError(f"sampler must be a function from prompt ids to generated ids, not {sampler!r:.60}.")
        prompted = variables.pop("add_generation_prompt", not continue_final_message)
        request = checked_request(messages, variables, prompted, continue_final_message)
        prompt, text = self._encode(request, None)
        ids = checked_ids(spec_of(self._tokenizer), sampler(list(prompt.ids)))
        if ids[: len(prompt.ids)].tolist() == prompt.ids:  # As transformers' `generate` returns them.
            ids = ids[len(prompt.ids) :]
        thinking = text.rstrip().endswith("<think>")
        if continue_final_message:
            last = request.messages[-1]
            said = str(last.get("content"))
            thinking = "content" not in last or said.rfind("<think>") > said.rfind("</think>")
        return self._parse(ids, request.variables, thinking)
