"""Find the matches of a pattern: in a kernel where an automaton can, and with the `regex` module otherwise."""

from functools import lru_cache

import numpy as np

from .._errors import TokenizerError, warn
from .._kernels.jit import Bytes, Int32s
from .._kernels.text.automaton import Automaton, match_pieces
from .._spec import Pattern, Regex
from . import pattern_syntax as syntax
from .pattern_automaton import NeedsBacktracking, build_automaton
from .segments import Segments

FREE_SECONDS, SECONDS_PER_MB = 5.0, 2.0
"""How long `regex` may search one piece of text."""
_MAX_UNROLLED = 1_000_000


class Matcher:
    def __init__(self, pattern: Pattern) -> None:
        self.source = pattern.source if isinstance(pattern, Regex) else pattern
        self.tree = syntax.parse(self.source) if isinstance(pattern, Regex) else syntax.literal(self.source)
        self.automaton: Automaton | None = None
        try:
            self.automaton = build_automaton(self.tree)
        except NeedsBacktracking:
            import regex

            try:
                if len(written := _written(self.tree, 1)) > 2 * _MAX_UNROLLED:
                    raise OverflowError("its character classes are too large")
                self._regex = regex.compile(written)
            except (regex.error, OverflowError) as error:
                raise TokenizerError(f"Cannot use the pattern {self.source[:200]!r}: {error}.") from None
            warn(
                f"The pattern {self.source[:200]!r} runs through the regex module, which is much slower than the "
                "built-in patterns. Without backreferences and long look-arounds it would run in a kernel."
            )

    def find(self, text: Bytes, begins: Int32s, ends: Int32s) -> tuple[Int32s, Int32s]:
        """Return where the matches in these pieces of the text begin and end. Empty matches count."""
        if self.automaton is None:
            return self._find_with_regex(text, begins, ends)
        found, count = np.empty((2, 0), np.int32), int((ends - begins).sum()) // 3 + 2 * len(begins) + 1
        while count > found.shape[1]:
            found = np.empty((2, count), np.int32)
            if (count := match_pieces(self.automaton, text, begins, ends, found)) < 0:
                raise self._too_slow()
        return found[0, :count], found[1, :count]

    def _find_with_regex(self, text: Bytes, begins: Int32s, ends: Int32s) -> tuple[Int32s, Int32s]:
        found = [np.empty((0, 2), np.int64)]
        for begin, end in zip(begins[begins < ends].tolist(), ends[begins < ends].tolist(), strict=True):
            piece = text[begin:end]
            matches = self._regex.finditer(
                str(piece.data, "utf-8"), timeout=FREE_SECONDS + SECONDS_PER_MB * len(piece) / 1e6
            )
            try:
                spans = np.array([match.span() for match in matches], np.int64).reshape(-1, 2)
            except (TimeoutError, MemoryError):
                raise self._too_slow() from None
            # Oniguruma takes no empty match that touches the match before it.
            spans = spans[spans[:, 1] != np.append(-1, spans[:-1, 1])]
            found.append(begin + np.append(np.flatnonzero(piece & 0xC0 != 0x80), len(piece))[spans])
        match_begins, match_ends = np.ascontiguousarray(np.concatenate(found).T, np.int32)
        return match_begins, match_ends

    def _too_slow(self) -> TokenizerError:
        return TokenizerError(
            f"The pattern {self.source[:200]!r} is past the limit on matching time: it reads the same text over and "
            "over. Rewrite it so that a long attempt cannot fail, or cut the text into shorter documents."
        )


def _written(node: syntax.Node, copies: int) -> str:
    """Spell a tree for the `regex` module, which unrolls repeats: `copies` is how often it will hold this node."""
    match node:
        case syntax.Chars(chars):
            return syntax.as_regex(chars)
        case syntax.Sequence(parts):
            return "".join(_written(part, copies) for part in parts)
        case syntax.Choice(options):
            return f"(?:{'|'.join(_written(option, copies) for option in options)})"
        case syntax.Repeat(body, least, most, lazy):
            inner = _written(body, copies := copies * (least + 1))
            if least > 1 and copies * len(inner) > _MAX_UNROLLED:
                raise OverflowError("its repeats are too large")
            return f"(?:{inner}){{{least},{'' if most is None else most}}}{'?' * lazy}"
        case syntax.Group(kind, body):
            return f"({kind}{_written(body, copies)})"
    return f"\\g<{node.number}>"


matcher = lru_cache(maxsize=64)(Matcher)


def find_matches(pattern: Pattern, segments: Segments) -> tuple[Int32s, Int32s]:
    bounds = segments.offsets.astype(np.int32)
    return matcher(pattern).find(segments.text, bounds[:-1], bounds[1:])
