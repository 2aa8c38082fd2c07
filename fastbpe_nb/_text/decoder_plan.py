"""Turn a sequence of decoders into a table of each token's bytes."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from .. import _spec as spec
from .._arrow.buffers import pack
from .._errors import TokenizerError
from .._kernels.decoding import IS_FIRST, IS_LAST, UNKNOWN, TokenTexts
from .decoder_steps import JOINING, changed_tokens, fallback_byte, spelled_bytes


@dataclass(frozen=True)
class Plan:
    """Steps that change single tokens, then one that joins them, then perhaps a strip from the start of the text."""

    changes: tuple[spec.Decoder, ...]
    joining: spec.Decoder
    strip: spec.StripDecoder

    @property
    def places(self) -> int:
        """Which of IS_FIRST and IS_LAST a token's text depends on."""
        kinds = set(map(type, self.changes))
        return IS_FIRST * bool(kinds & {spec.Metaspace, spec.WordPieceDecoder}) + IS_LAST * (spec.BpeDecoder in kinds)

    def token_bytes(self, tokens: list[str], place: int) -> list[bytes]:
        for step in self.changes:
            tokens = changed_tokens(step, tokens, first=bool(place & IS_FIRST), last=bool(place & IS_LAST))
        if isinstance(self.joining, spec.ByteFallback):
            return [fallback_byte(token) or token.encode() for token in tokens]
        return list(map(spelled_bytes if isinstance(self.joining, spec.ByteLevel) else str.encode, tokens))

    def table(self, spellings: list[str | None]) -> TokenTexts:
        tokens = [token or "" for token in spellings]
        distinct = [place for place in range(4) if place & self.places == place]
        places = np.array([distinct.index(place & self.places) for place in range(4)])
        pool, bounds = pack(text for place in distinct for text in self.token_bytes(tokens, place))
        if bounds[-1] >= 1 << 31:
            raise TokenizerError("The decoded tokens are larger than the limit of 2 GiB in all. Use shorter ones.")
        sizes = np.diff(bounds).astype(np.int32)
        if None in spellings:
            sizes[: len(tokens)][[token is None for token in spellings]] = UNKNOWN
        strip = ord(self.strip.content), min(self.strip.start, 1 << 62)
        return TokenTexts(
            pool, bounds.astype(np.int32), sizes, places * len(tokens), np.zeros(len(tokens), np.uint8), *strip
        )


def skipping(table: TokenTexts, ids: frozenset[int]) -> TokenTexts:
    skipped, sizes = table.skipped.copy(), table.sizes.copy()
    skipped[list(ids)] = 1
    sizes[np.resize(skipped, len(sizes)) > 0] = 0
    return table._replace(skipped=skipped, sizes=sizes)


def plan_of(steps: tuple[spec.Decoder, ...]) -> Plan | None:
    """None if the steps have another shape, and must run a token at a time."""
    changes = tuple(takewhile(lambda step: not isinstance(step, JOINING), steps))
    joining, *rest = steps[len(changes) :] or (spec.Fuse(),)
    is_whole = not isinstance(joining, spec.ByteFallback) or rest[:1] == [spec.Fuse()]
    match [step for step in rest if step != spec.Fuse()]:
        case []:
            return Plan(changes, joining, spec.StripDecoder())
        case [spec.StripDecoder(content, stop=0) as strip] if is_whole and content.isascii():
            return Plan(changes, joining, strip)
    return None
