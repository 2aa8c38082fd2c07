"""Which token begins, ends and pads a text."""

from dataclasses import replace

from . import _spec as spec
from ._chat_templates import resolve_template
from ._errors import TokenizerError, require_unicode, shown

ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")


def with_roles(
    tokenizer: spec.TokenizerSpec,
    *,
    bos_token: str | None = None,
    eos_token: str | None = None,
    pad_token: str | None = None,
    chat_template: str | None = None,
) -> spec.TokenizerSpec:
    """Apply the keywords that are not None. A byte-level tokenizer's only special token is its EOS by default."""
    given = {"bos_token": bos_token, "eos_token": eos_token, "pad_token": pad_token}
    roles = dict(tokenizer.roles)
    roles |= {role: _checked_token(tokenizer, role, token) for role, token in given.items() if token is not None}
    special = _special_tokens(tokenizer)
    if tokenizer.byte_level and len(special) == 1:
        roles.setdefault("eos_token", special[0])
    chat_template = tokenizer.chat_template if chat_template is None else _template_source(chat_template)
    if roles == tokenizer.roles and chat_template == tokenizer.chat_template:
        return tokenizer
    return replace(tokenizer, roles=roles, chat_template=chat_template)


def _special_tokens(tokenizer: spec.TokenizerSpec) -> list[str]:
    return [token.content for token in tokenizer.added_tokens if token.special]


def _checked_token(tokenizer: spec.TokenizerSpec, role: str, token: object) -> str:
    if not isinstance(token, str) or token not in tokenizer.vocab:
        raise TokenizerError(
            f"{role} must be a token of the vocabulary, and {shown(token)} is not. "
            f"The special tokens are {shown(_special_tokens(tokenizer))}; add_tokens([...], special=True) adds more."
        )
    return token


def _template_source(chat_template: object) -> str:
    if not isinstance(chat_template, str):
        raise TokenizerError(f"chat_template must be the text of a Jinja template, not {shown(chat_template)}.")
    source = resolve_template(chat_template)[0]
    require_unicode([source], "the chat template")
    return source
