"""The special tokens of a new vocabulary, and their roles."""

from typing import NamedTuple

from .._chat_templates import END_OF_TURN, TURN_TOKENS, resolve_template
from .._errors import TokenizerError
from .._presets import Preset, is_byte_level, traits_of
from .._spec import BYTE_PIECES, BYTE_SPELLINGS, AddedToken
from .options import TrainOptions


class Specials(NamedTuple):
    added: tuple[AddedToken, ...]  # with the ids from 0
    roles: dict[str, str]
    chat_template: str | None

    @property
    def tokens(self) -> list[str]:
        return [token.content for token in self.added]


def choose_specials(preset: Preset, options: TrainOptions) -> Specials:
    byte_level, given = is_byte_level(preset), options.special_tokens
    defaults = traits_of(preset).roles
    special = [*defaults.values(), *options.roles.values()] if given is None else list(given)
    if not byte_level:
        unknown = defaults["unk_token"]
        unknown = next((token for token in (unknown, "<unk>", "[UNK]") if token in special), unknown)
        defaults = {**defaults, "unk_token": unknown}
        special = special if unknown in special else [unknown, *special]
    elif given is not None:
        defaults = {"eos_token": given[0]} if len(given) == 1 else {}
    template, more = template_tokens(options)
    special = [*special, *more]
    special = list(dict.fromkeys([*special, *options.recipe.special_tokens(taken=set(special))]))
    for role, token in options.roles.items():
        if token not in special:
            raise TokenizerError(f"{role}={token!r} is not among special_tokens. Add it to them.")
    _refuse_units(preset, options, special)
    added = numbered_tokens(special, 0, options)
    roles = {role: token for role, token in defaults.items() if token in special} | chosen_roles(options)
    options.recipe.require_roles(roles)
    return Specials(added, roles, template)


def template_tokens(options: TrainOptions) -> tuple[str | None, tuple[str, ...]]:
    """Return the chat template's source, and the special tokens that it needs."""
    return (None, ()) if options.chat_template is None else resolve_template(options.chat_template)


def numbered_tokens(tokens: list[str], first_id: int, options: TrainOptions) -> tuple[AddedToken, ...]:
    """A built-in template's tags for reasoning and calls are not special, or `skip_special_tokens` would drop them."""
    tags = set(template_tokens(options)[1]) - {*TURN_TOKENS, *(options.special_tokens or ())}
    return tuple(AddedToken(n, token, special=token not in tags) for n, token in enumerate(tokens, first_id))


def chosen_roles(options: TrainOptions) -> dict[str, str]:
    """Generation stops at EOS, so under a built-in template that is the token which ends a turn."""
    of_template = {"eos_token": END_OF_TURN} if END_OF_TURN in template_tokens(options)[1] else {}
    return of_template | options.roles


def uses_byte_fallback(preset: Preset, options: TrainOptions) -> bool:
    default = traits_of(preset).byte_fallback and options.model != "wordpiece"
    return default if options.byte_fallback is None else bool(options.byte_fallback)


def _refuse_units(preset: Preset, options: TrainOptions, special: list[str]) -> None:
    """Text must never encode to a special token, and these are tokens that text cannot do without."""
    needed = {*(BYTE_PIECES if uses_byte_fallback(preset, options) else ())}
    needed |= {traits_of(preset).word_mark}
    if is_byte_level(preset):
        needed |= {mark + unit for unit in BYTE_SPELLINGS for mark in {"", "##" * (options.model == "wordpiece")}}
    if clash := next((token for token in special if token in needed), None):
        raise TokenizerError(
            f"The special token {clash!r} is part of the {preset.base} preset's alphabet. "
            f"Spell it another way, such as '<|{clash}|>'."
        )
