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
    roles = dict(tokenizer.roles)
    for role, token in {"bos_token": bos_token, "eos_token": eos_token, "pad_token": pad_token}.items():
        if token is None:
            continue
        if not isinstance(token, str) or token not in tokenizer.vocab:
            special = [added.content for added in tokenizer.added_tokens if added.special]
            raise TokenizerError(
                f"{role} must be a token of the vocabulary, and {shown(token)} is not. "
                f"The special tokens are {shown(special)}; add_tokens([...], special=True) adds more."
            )
        roles[role] = token
    if tokenizer.byte_level and len(tokenizer.special_ids) == 1:
        roles.setdefault("eos_token", next(added.content for added in tokenizer.added_tokens if added.special))
    if chat_template is None:
        chat_template = tokenizer.chat_template
    elif not isinstance(chat_template, str):
        raise TokenizerError(f"chat_template must be the text of a Jinja template, not {shown(chat_template)}.")
    else:
        chat_template = resolve_template(chat_template)[0]
    require_unicode([chat_template or ""], "the chat template")
    if roles == tokenizer.roles and chat_template == tokenizer.chat_template:
        return tokenizer
    return replace(tokenizer, roles=roles, chat_template=chat_template)
