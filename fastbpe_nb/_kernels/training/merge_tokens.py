"""The text of a growing vocabulary: to break ties by, and to notice a merge that spells an existing token."""

from typing import NamedTuple

from ..intrinsics import shift_right
from ..jit import Bytes, Int32s, Int64s, i64, inline, kernel
from .merge_corpus import ID, ID_BITS
from .merge_pairs import HASH_FACTOR

RESERVED = 1 << 30
"""The length of a token that no merge may make or use. It is over every limit."""


class Tokens(NamedTuple):
    """Token t is text[offsets[t] : offsets[t + 1]], marks included, and has lengths[t] units."""

    text: Bytes
    offsets: Int64s
    lengths: Int32s
    slots: Int32s  # a hash table of ids, at most half full; -1 is empty
    size: Int64s  # one number: the ids in use
    prefix_bytes: int  # of the mark that a merge takes off its right side
    longest: int  # in units


@inline
def text_size(tokens: Tokens, token: int) -> int:
    return tokens.offsets[token + 1] - tokens.offsets[token]


@inline
def _compare(tokens: Tokens, one: int, other: int) -> int:
    """Negative if one token's text sorts before the other's, 0 if they are equal."""
    for i in range(min(text_size(tokens, one), text_size(tokens, other))):
        difference = i64(tokens.text[tokens.offsets[one] + i]) - i64(tokens.text[tokens.offsets[other] + i])
        if difference:
            return difference
    return text_size(tokens, one) - text_size(tokens, other)


@inline
def sorts_before(tokens: Tokens, key: int, other: int) -> bool:
    """Compare two pairs by (left text, right text)."""
    lefts_differ = key >> ID_BITS != other >> ID_BITS
    shift = ID_BITS if lefts_differ else 0
    return _compare(tokens, (key >> shift) & ID, (other >> shift) & ID) < 0


@inline
def token_slot(tokens: Tokens, token: int) -> int:
    """Return the slot that holds a token with this one's text, or else the empty one that would."""
    mixed = 0
    for at in range(tokens.offsets[token], tokens.offsets[token + 1]):
        mixed = (mixed + shift_right(mixed, 32) + tokens.text[at] + 1) * HASH_FACTOR
    last_slot = len(tokens.slots) - 1
    slot = shift_right(mixed, 32) & last_slot
    while tokens.slots[slot] >= 0 and _compare(tokens, i64(tokens.slots[slot]), token):
        slot = (slot + 1) & last_slot
    return slot


@kernel
def index_tokens(tokens: Tokens) -> None:
    for token in range(tokens.size[0]):
        tokens.slots[token_slot(tokens, token)] = token


@inline
def can_draft(tokens: Tokens, left: int, right: int) -> bool:
    spare_bytes = len(tokens.text) - tokens.offsets[tokens.size[0]]
    return text_size(tokens, left) + text_size(tokens, right) <= spare_bytes


@inline
def draft_token(tokens: Tokens, left: int, right: int) -> int:
    """Spell a pair's token under the next id, without taking that id. Return its `token_slot`."""
    token = tokens.size[0]
    at = tokens.offsets[token]
    for side in range(2):
        part = right if side else left
        source = tokens.offsets[part] + side * tokens.prefix_bytes
        while source < tokens.offsets[part + 1]:
            tokens.text[at] = tokens.text[source]
            at, source = at + 1, source + 1
    tokens.offsets[token + 1] = at
    tokens.lengths[token] = tokens.lengths[left] + tokens.lengths[right]
    return token_slot(tokens, token)
