"""Give a tokenizer's tokens other ids, and leave some of them out."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from .._spec import Bpe, MaxMatch, PlainModel, Template, TemplatePart, TokenizerSpec, Unigram, plain_model


def renumbered(spec: TokenizerSpec, old_ids: Sequence[int]) -> TokenizerSpec:
    """Return the tokenizer whose id n is the token old_ids[n]. A merge stays if its three tokens do.

    All added tokens must be listed, and those that the model lacks must come last, as tokenizers numbers them.
    """
    new_ids = np.full(len(spec.spellings), -1, np.int32)
    new_ids[old_ids] = np.arange(len(old_ids))
    model = _renumbered_model(spec, old_ids, new_ids)
    added = [replace(token, id=int(new_ids[token.id])) for token in spec.added_tokens]
    steps = [_renumbered_template(s, new_ids) if isinstance(s, Template) else s for s in spec.post_processors]
    return replace(
        spec,
        model=MaxMatch(model) if isinstance(spec.model, MaxMatch) else model,
        added_tokens=tuple(added),
        post_processors=tuple(steps),
    )


def _renumbered_model(spec: TokenizerSpec, old_ids: Sequence[int], new_ids: np.ndarray) -> PlainModel:
    model = plain_model(spec.model)
    if isinstance(model, Unigram):
        places = [old_id for old_id in old_ids if old_id < len(model.pieces)]
        return replace(
            model,
            pieces=tuple(map(model.pieces.__getitem__, places)),
            scores=tuple(map(model.scores.__getitem__, places)),
            unk_id=None if model.unk_id is None else int(new_ids[model.unk_id]),
        )
    tokens = map(spec.spellings.__getitem__, old_ids)
    vocab = {token: new_id for new_id, token in enumerate(tokens) if token is not None and token in model.vocab}
    if not isinstance(model, Bpe):
        return replace(model, vocab=vocab)
    stays = (new_ids[np.array(model.merge_ids, np.int32)].min(axis=0) >= 0).tolist()
    ranks = None if model.ranks is None else tuple(compress(model.ranks, stays))
    return replace(model, vocab=vocab, merges=tuple(compress(model.merges, stays)), ranks=ranks)


def _renumbered_template(template: Template, new_ids: np.ndarray) -> Template:
    def renumbered_part(part: TemplatePart) -> TemplatePart:
        if isinstance(part.content, str):
            return part
        return replace(part, content=tuple(new_ids[list(part.content)].tolist()))

    return Template(tuple(map(renumbered_part, template.single)), tuple(map(renumbered_part, template.pair)))
