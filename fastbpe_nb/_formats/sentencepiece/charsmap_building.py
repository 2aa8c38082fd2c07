"""Turn a Unicode form and lowercasing into SentencePiece's character map, whose layout `charsmap.py` describes.

A map replaces the longest key at each place, so a finite one cannot sort every run of combining marks. Ours holds
each character, each spelling of a composed character, that with one more accent, and each pair of marks of a block.

Keys that decompose alike become the same text and go on in the same ways. So the trie has one node for each
decomposition, which keeps it small: a Hangul syllable alone has dozens of spellings.
"""

import struct
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations, groupby, permutations, product

from ... import _spec as spec
from ..._arrow.buffers import pack, string_array
from ..._kernels.text.sentencepiece_charsmap import HAS_LEAF, IS_VALUE
from ..._text.normalizer import Normalizer
from ..._text.segments import Segments
from .charsmap import BLOCK

Edge = tuple[bytes, int, int]  # the bytes, HAS_LEAF if a key ends with them, and the base that they lead to


@cache
def charsmap_of(steps: tuple[spec.Normalizer, ...]) -> bytes:
    """`steps` are a Unicode form, lowercasing, or both in that order."""
    # No later plane has a character that normalizing changes.
    characters = list(map(chr, [*range(1, 0xD800), *range(0xE000, 0x30000)]))
    changed = _changes(steps, characters)
    forms = [step.form for step in steps if isinstance(step, spec.UnicodeForm)]
    parts_of = _changes([spec.UnicodeForm("NFKD" if "K" in form else "NFD") for form in forms], characters)
    sequences = _changes(steps, sorted(set(_sequences(parts_of.values(), characters)))) if forms else {}
    results = sequences | {parts_of.get(old, old): new for old, new in changed.items()}

    spelled_by = defaultdict(list)
    for character, parts in parts_of.items():
        spelled_by[parts].append(character)
    onward: dict[str, dict[str, str]] = defaultdict(dict)  # from a decomposition, by a character, to a longer one
    onward[""] = {character: parts_of.get(character, character) for character in changed}
    for sequence in sequences:
        for begin, end in combinations(range(len(sequence) + 1), 2):
            onward[sequence[:begin]] |= dict.fromkeys(spelled_by.get(sequence[begin:end], ()), sequence[:end])
            onward[sequence[:begin]][sequence[begin]] = sequence[: begin + 1]

    array, places, replacements = _DoubleArray(), {}, bytearray()
    for result in sorted(set(results.values())):
        places[result] = len(replacements)
        replacements += result.encode() + b"\0"

    @cache
    def base_of(parts: str) -> int:
        edges = [
            (character.encode(), HAS_LEAF * (longer in results if parts else character in changed), base_of(longer))
            for character, longer in sorted(onward.get(parts, {}).items())
        ]
        return array.add([(b"\0", 0, places[results[parts]]), *edges] if parts in results else edges)

    array.units[0] = base_of("") << 10
    return struct.pack(f"<{1 + len(array.units)}I", 4 * len(array.units), *array.units) + replacements


def _changes(steps: Iterable[spec.Normalizer], texts: list[str]) -> dict[str, str]:
    """What our own normalizer makes of the texts that it changes."""
    result = Normalizer(tuple(steps))(Segments(*pack(map(str.encode, texts))))
    normalized = string_array(result.text, result.offsets).to_pylist()
    return {old: new for old, new in zip(texts, normalized, strict=True) if old != new}


def _sequences(decompositions: Iterable[str], characters: list[str]) -> Iterator[str]:
    """Sequences of decomposed characters that may compose or reorder. Python's Unicode data only proposes them."""
    composed = {parts for parts in decompositions if len(parts) > 1 and len(unicodedata.normalize("NFC", parts)) == 1}
    for parts in composed:
        orders = permutations(parts[1:]) if all(map(unicodedata.combining, parts[1:])) else [parts[1:]]
        yield from (parts[0] + "".join(order) for order in orders)
    # A further accent may come between a letter and its own, as the dot below does in é + U+0323.
    accented = [parts for parts in composed if "\u0300" <= parts[-1] < "\u0370"]
    yield from map("".join, product(accented, {parts[-1] for parts in accented}))
    for _, block in groupby(filter(unicodedata.combining, characters), lambda mark: ord(mark) >> 8):
        yield from map("".join, permutations((mark for mark in block if unicodedata.is_normalized("NFD", mark)), 2))


class _DoubleArray:
    """Nodes are placed from the leaves up, and equal nodes only once."""

    def __init__(self) -> None:
        self.units = [IS_VALUE] * BLOCK  # A free unit has a label that no byte matches.
        self._free = dict.fromkeys(range(1, BLOCK))  # an ordered set, of the last two blocks
        self._bases: dict[tuple[Edge, ...], int] = {}
        self._taken = {0}

    def add(self, edges: list[Edge]) -> int:
        """Place a node with these sorted edges, and return its base. The byte 0 leads to a replacement's place."""
        short = []
        for first, group in groupby(edges, lambda edge: edge[0][:1]):
            rests = [(spelled[1:], flag, target) for spelled, flag, target in group]
            short.append((first, 0, self.add(rests)) if rests[0][0] else (first, *rests[0][1:]))
        node = tuple(short)
        if node not in self._bases:
            self._bases[node] = base = self._free_base([label for (label,), _, _ in node])
            self._taken.add(base)
            for (label,), flag, target in node:
                place = base ^ label
                self.units[place] = (place ^ target) << 10 | flag | label if label else IS_VALUE | target
                del self._free[place]
        return self._bases[node]

    def _free_base(self, labels: list[int]) -> int:
        for place in self._free:
            base = place ^ labels[0]
            if base not in self._taken and all(base ^ label in self._free for label in labels):
                return base
        base = len(self.units)
        self.units += [IS_VALUE] * BLOCK
        recent = (place for place in self._free if place >= base - BLOCK)
        self._free = dict.fromkeys([*recent, *range(base, base + BLOCK)])
        return base
