"""Turn normalizers into SentencePiece's character map, whose layout `charsmap.py` describes.

A map replaces the longest key at each place, and a finite one cannot sort any run of combining marks. Ours is exact
for each character, each spelling of a composed character, and a pair of marks from one block in either order.
"""

import struct
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import groupby, permutations, product

from .. import _spec as spec
from .._arrow.buffers import pack, string_array
from .._text.normalizer import Normalizer
from .._text.segments import Segments
from .charsmap import BLOCK, HAS_LEAF, IS_VALUE

# No later plane has a character that normalizing changes.
_CODE_POINTS = (*range(1, 0xD800), *range(0xE000, 0x30000))


@cache
def charsmap_of(steps: tuple[spec.Normalizer, ...]) -> bytes:
    """Python's Unicode data only proposes keys. What they become, our own normalizer says."""
    characters = list(map(chr, _CODE_POINTS))
    rules = {old: new for old, new in zip(characters, _normalized(steps, characters), strict=True) if old != new}
    forms = [step.form for step in steps if isinstance(step, spec.UnicodeForm)]
    if forms:
        one_by_one = str.maketrans(rules)
        keys = sorted(set(_sequences(characters, "NFKD" if "K" in "".join(forms) else "NFD")))
        results = zip(keys, _normalized(steps, keys), strict=True)
        rules |= {old: new for old, new in results if new != old.translate(one_by_one)}
    return build_charsmap(rules)


def _normalized(steps: tuple[spec.Normalizer, ...], texts: list[str]) -> list[str]:
    result = Normalizer(steps)(Segments(*pack(map(str.encode, texts))))
    return list(string_array(result.text, result.offsets).to_pylist())


def _sequences(characters: list[str], decomposed_form: str) -> Iterator[str]:
    """The runs of characters that may normalize otherwise than one by one."""
    spelled_by = defaultdict(list)
    for character in characters:
        if (parts := unicodedata.normalize(decomposed_form, character)) != character:  # type: ignore[arg-type]
            spelled_by[parts].append(character)

    @cache
    def spellings(parts: str) -> list[str]:
        heads = [(head, size) for size in range(1, len(parts) + 1) for head in spelled_by.get(parts[:size], ())]
        tails = ((head, spellings(parts[size:])) for head, size in [(parts[:1], 1), *heads])
        return [head + tail for head, options in tails for tail in options] if parts else [""]

    composed = [parts for parts in spelled_by if len(parts) > 1 and len(unicodedata.normalize("NFC", parts)) == 1]
    for parts in composed:
        for order in permutations(parts[1:]) if all(map(unicodedata.combining, parts[1:])) else [parts[1:]]:
            yield from spellings(parts[0] + "".join(order))
    # A further accent may come between a letter and its own, as the dot below does in é + U+0323.
    accented = [parts for parts in composed if "\u0300" <= parts[-1] < "\u0370"]
    accents = {parts[-1] for parts in accented}
    for parts, accent in product(accented, accents):
        yield from (parts + accent, unicodedata.normalize("NFC", parts) + accent)
    for _, block in groupby(filter(unicodedata.combining, characters), lambda mark: ord(mark) >> 8):
        yield from map("".join, permutations(block, 2))


def build_charsmap(rules: dict[str, str]) -> bytes:
    replacements, places = bytearray(), {}
    for new in sorted(set(rules.values())):
        places[new] = len(replacements)
        replacements += new.encode() + b"\0"
    array = _DoubleArray()
    keys = sorted((old.encode() + b"\0", places[new]) for old, new in rules.items())
    array.units[0] = array.add(keys, 0) << 10
    return struct.pack(f"<{1 + len(array.units)}I", 4 * len(array.units), *array.units) + replacements


class _DoubleArray:
    """Nodes are placed from the leaves up, and equal nodes only once."""

    def __init__(self) -> None:
        self.units = [IS_VALUE] * BLOCK  # A free unit has a label that no byte matches.
        self.free = dict.fromkeys(range(1, BLOCK))  # ordered; only of the last few blocks
        self.bases: dict[tuple[tuple[int, int], ...], int] = {}
        self.taken = {0}

    def add(self, keys: list[tuple[bytes, int]], depth: int) -> int:
        """Place the node of sorted, zero-ended keys that share `depth` bytes, and return its base."""
        edges = []
        for label, group in groupby(keys, lambda entry: entry[0][depth]):
            below = list(group)
            if label == 0:
                edges.append((0, below[0][1]))
            else:
                edges.append((label | (HAS_LEAF if below[0][0][depth + 1] == 0 else 0), self.add(below, depth + 1)))
        node = tuple(edges)
        if node not in self.bases:
            self.bases[node] = base = self._free_base([label & 0xFF for label, _ in node])
            self.taken.add(base)
            for label, target in node:
                place = base ^ label & 0xFF
                self.units[place] = (place ^ target) << 10 | label if label else IS_VALUE | target
                del self.free[place]
        return self.bases[node]

    def _free_base(self, labels: list[int]) -> int:
        for place in self.free:
            base = place ^ labels[0]
            if base not in self.taken and all(base ^ label in self.free for label in labels):
                return base
        base = len(self.units)
        self.units += [IS_VALUE] * BLOCK
        self.free = dict.fromkeys(
            [*(place for place in self.free if place >= base - BLOCK), *range(base, base + BLOCK)]
        )
        return base
