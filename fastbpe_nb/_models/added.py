"""Add tokens beside a model's vocabulary."""

from collections.abc import Iterable
from dataclasses import replace

from .._errors import TokenizerError
from .._spec import MAX_VOCAB_SIZE, AddedToken, TokenizerSpec


def with_added_tokens(spec: TokenizerSpec, tokens: str | Iterable[str], like: AddedToken) -> TokenizerSpec:
    """Give each token the flags of `like`. A known token keeps its id, and a special one stays special."""
    added = {token.content: token for token in spec.added_tokens}
    next_id = len(spec.spellings)
    for content in tokens if isinstance(tokens, Iterable) and not isinstance(tokens, str) else [tokens]:
        if not isinstance(content, str) or not content or content.encode(errors="ignore").decode() != content:
            raise TokenizerError(f"A token must be a string of at least one valid character, not {content!r}.")
        if old := added.get(content):
            added[content] = replace(like, id=old.id, content=content) if like.special or not old.special else old
        else:
            added[content] = replace(like, id=spec.vocab.get(content, next_id), content=content)
            next_id += content not in spec.vocab
        if next_id > MAX_VOCAB_SIZE:
            raise TokenizerError(f"A vocabulary holds at most {MAX_VOCAB_SIZE:,} tokens. Add fewer.")
    return replace(spec, added_tokens=tuple(added.values()))
