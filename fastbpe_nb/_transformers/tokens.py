"""The strings of `tokens()` and `tokenize()`. tokenizers spells two kinds of token by their text, not their id."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _spec as spec
from .._arrow.buffers import pack, utf8
from .._text.normalizer import Normalizer
from .._text.segments import Segments
from .._tokenizer import spec_of
from .request import Result


def token_column(result: Result) -> NDArray[Any]:
    request, encoded, layout = result
    tokenizer = spec_of(request.tokenizer)
    ids = layout.ids(encoded.ids, np.int32)
    tokens = np.fromiter(map(tokenizer.spellings.__getitem__, ids.tolist()), object, len(ids))
    if request.padding:
        tokens[layout.attention_mask(np.int32) == 0] = request.pad_token
    with_spaces = {token.id: token for token in tokenizer.added_tokens if token.lstrip or token.rstrip}
    unknown_id = tokenizer.model.unk_id if isinstance(tokenizer.model, spec.Unigram) else None
    is_odd = np.isin(ids, [*with_spaces, *([] if unknown_id is None else [unknown_id])])
    if not is_odd.any():
        return tokens
    sequences = layout.sequence_ids(np.int32)
    starts, ends, words = (
        layout.token_values(values, 0, np.int32) for values in (encoded.starts, encoded.ends, encoded.words)
    )
    places = np.flatnonzero(is_odd & (sequences >= 0))
    rows = layout.rows[layout.offsets.searchsorted(places, "right") - 1]
    unknown: dict[int, str] = {}
    for place, row in zip(places.tolist(), rows.tolist(), strict=True):
        text = request.columns[sequences[place]][row]
        text = text[words[place]] if request.pretokenized else text
        if token := with_spaces.get(ids[place]):
            tokens[place] = _with_spaces(token, text, starts[place], ends[place])
        elif text[starts[place] : ends[place]] != tokens[place]:
            unknown[place] = text[starts[place] : ends[place]]
    if unknown:
        tokens[list(unknown)] = _unknown_pieces(tokenizer, list(unknown.values()))
    return tokens


def _with_spaces(token: spec.AddedToken, text: str, start: int, end: int) -> str:
    """An added token with the whitespace that it took. A post-processor may have trimmed that from its span."""
    while token.lstrip and start and text[start - 1].isspace():
        start -= 1
    while token.rstrip and end < len(text) and text[end].isspace():
        end += 1
    return text[start:end]


def _unknown_pieces(tokenizer: spec.TokenizerSpec, texts: list[str]) -> list[str]:
    """Unigram spells an unknown token as the normalized characters that the vocabulary lacks."""
    normalized = Normalizer(tokenizer.normalizers)(Segments(*pack(map(utf8, texts))))
    data, bounds = normalized.text.tobytes(), normalized.offsets.tolist()
    pieces = (data[begin:end].decode() for begin, end in pairwise(bounds))
    vocab = tokenizer.model.vocab
    return ["".join(char for char in piece if char not in vocab and not char.isspace()) for piece in pieces]
