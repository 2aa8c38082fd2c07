"""The text that each id stands for."""

from dataclasses import replace

from .._spec import TokenizerSpec, WordPieceDecoder
from .plan import plan_of
from .steps import spelled_bytes


def token_texts(spec: TokenizerSpec) -> list[bytes]:
    """Return the bytes that each id decodes to in the middle of a text: `Ġthe`, `▁the` and BERT's `the` give " the".

    A gap gives none. Where the decoders work on more than a token at a time, the spelling stands in.
    """
    # The clean-up would take the space from "." and make it a duplicate of "##.".
    steps = [
        replace(step, cleanup=False) if isinstance(step, WordPieceDecoder) else step for step in spec.decoders or ()
    ]
    spellings = [token or "" for token in spec.spellings]
    if steps and (plan := plan_of(tuple(steps))):
        texts = plan.token_bytes(spellings, 0)
    else:
        texts = list(map(spelled_bytes if spec.byte_level else str.encode, spellings))
    for token in spec.added_tokens:
        if spec.byte_level and token.content not in spec.model.vocab:
            texts[token.id] = token.content.encode()
    return [text if token else b"" for text, token in zip(texts, spellings, strict=True)]
