"""Cut a vocabulary down. The tokens that stay keep their spellings and their order, and get the ids from 0."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from .._errors import TokenizerError, require_int
from .._spec import (
    BYTE_PIECES,
    Bpe,
    MaxMatch,
    Model,
    PlainModel,
    Template,
    TokenizerSpec,
    Unigram,
    plain_model,
)


def shrink(spec: TokenizerSpec, vocab_size: int) -> TokenizerSpec:
    vocab_size = require_int("vocab_size", vocab_size, 1)
    model = plain_model(spec.model)
    if vocab_size > len(spec.vocab):
        raise TokenizerError(
            f"vocab_size={vocab_size} is more than the {len(spec.vocab)} tokens that there are. "
            f"Ask for {len(spec.vocab)} or fewer, or extend the tokenizer with train(base=...)."
        )
    recipes = _recipes(model) if isinstance(model, Bpe) else {}
    kept = set(_needed(spec, model))
    if vocab_size < len(kept):
        raise TokenizerError(
            f"vocab_size={vocab_size} is too small: the alphabet and the special and added tokens always stay. "
            f"Ask for {len(kept)} or more."
        )
    candidates = _by_worth(spec, model, recipes)
    for token in _makeable(candidates, recipes, kept):
        if len(kept) == vocab_size:
            break
        kept.add(token)
    ids = {token: new for new, token in enumerate(sorted(kept, key=spec.vocab.__getitem__))}
    smaller: Model = _with_tokens(model, ids)
    return replace(
        spec,
        model=MaxMatch(smaller) if isinstance(spec.model, MaxMatch) else smaller,  # type: ignore[arg-type]
        added_tokens=tuple(replace(token, id=ids[token.content]) for token in spec.added_tokens),
        post_processors=tuple(
            _renumbered(step, spec, ids) if isinstance(step, Template) else step for step in spec.post_processors
        ),
    )


def _needed(spec: TokenizerSpec, model: PlainModel) -> Iterator[str]:
    """The tokens that other parts name, and those without which some text could no longer be spelled."""
    named = [model.unk_token, model.end_of_word_symbol or None, *spec.roles.values()]
    named += [token.content for token in spec.added_tokens]
    parts = (*spec.template.single, *spec.template.pair)
    named += [spec.spellings[n] for part in parts if isinstance(part.content, tuple) for n in part.content]
    if model.byte_fallback:
        named += BYTE_PIECES
    yield from (token for token in named if token is not None and token in spec.vocab)
    if model.splits_words:
        prefix, suffix = model.continuing_subword_prefix, model.end_of_word_suffix
        yield from (token for token in model.vocab if len(token.removeprefix(prefix).removesuffix(suffix)) <= 1)
        yield from (token for token in model.vocab if len(token) == 1)


def _recipes(model: Bpe) -> dict[str, list[tuple[str, str]]]:
    """Each merged token with the merges that make it, in the order in which they apply."""
    merges = model.merges
    if model.ranks is not None:
        merges = tuple(merges[at] for at in sorted(range(len(merges)), key=model.ranks.__getitem__))
    recipes: dict[str, list[tuple[str, str]]] = {}
    for left, right in merges:
        recipes.setdefault(left + right[len(model.continuing_subword_prefix) :], []).append((left, right))
    return recipes


def _by_worth(spec: TokenizerSpec, model: PlainModel, recipes: dict[str, list[tuple[str, str]]]) -> Iterable[str]:
    """The likeliest pieces first, or the earliest merges. Other vocabularies list their frequent tokens first."""
    if isinstance(model, Unigram):
        return sorted(model.vocab, key=lambda piece: -model.scores[model.vocab[piece]])
    # BERT's lowest ids are spare slots, which no text reaches.
    by_id = sorted(model.vocab, key=lambda token: (token.startswith("[unused"), model.vocab[token]))
    return dict.fromkeys([*recipes, *by_id])


def _makeable(tokens: Iterable[str], recipes: dict[str, list[tuple[str, str]]], kept: set[str]) -> Iterator[str]:
    """Yield tokens in order, but hold one back until both parts of one of its merges are kept."""
    waiting: dict[str, list[str]] = {}
    for first in tokens:
        ready = [first]
        while ready:
            token = ready.pop()
            if token in kept:
                continue
            if token not in recipes or any(kept.issuperset(parts) for parts in recipes[token]):
                yield token
                ready += reversed(waiting.pop(token, []))
            elif token is first:
                for part in dict.fromkeys(part for parts in recipes[token] for part in parts if part not in kept):
                    waiting.setdefault(part, []).append(token)


def _with_tokens(model: PlainModel, ids: dict[str, int]) -> PlainModel:
    """Added tokens join the model's vocabulary only if they were in it: those outside it have the highest ids."""
    vocab = {token: new for token, new in ids.items() if token in model.vocab}
    if isinstance(model, Unigram):
        scores = tuple(model.scores[model.vocab[piece]] for piece in vocab)
        unk_id = None if model.unk_token is None else ids[model.unk_token]
        return replace(model, pieces=tuple(vocab), scores=scores, unk_id=unk_id)
    if not isinstance(model, Bpe):
        return replace(model, vocab=vocab)
    skip = len(model.continuing_subword_prefix)
    whole = [
        at
        for at, (left, right) in enumerate(model.merges)
        if left in vocab and right in vocab and left + right[skip:] in vocab
    ]
    ranks = None if model.ranks is None else tuple(map(model.ranks.__getitem__, whole))
    return replace(model, vocab=vocab, merges=tuple(map(model.merges.__getitem__, whole)), ranks=ranks)


def _renumbered(template: Template, spec: TokenizerSpec, ids: dict[str, int]) -> Template:
    single, pair = (
        tuple(
            replace(part, content=tuple(ids[spec.spellings[n] or ""] for n in part.content))
            if isinstance(part.content, tuple)
            else part
            for part in parts
        )
        for parts in (template.single, template.pair)
    )
    return Template(single, pair)
