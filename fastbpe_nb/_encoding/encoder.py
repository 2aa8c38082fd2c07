"""Run a tokenizer's pipeline, on one sentence or on a chunk of a corpus alike."""

import secrets
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._arrow.id_rows import IdRows
from .._errors import RowError, require_int
from .._kernels.jit import Int32s, Int64s
from .._kernels.words import Words
from .._kernels.workspace import NEXT, NO_INT32S, NeedsPython, NoRoom, Workspace
from .._spec import TemplatePart, TokenizerSpec
from .._text.added_tokens import NO_LITERAL
from .._text.program import ONE_TILE, Pool, Program, in_python
from .._text.segments import Segments
from .._text.word_finder import WordFinder, word_finder, words_in
from .assembly import fill_template, part_lengths, without_special_tokens
from .options import EncodeOptions, Parsed, tokens_to_parse
from .pipeline import Pipeline, Spans
from .word_encoder import CachedSteps, UnknownWord, WordEncoder, sample_words, token_sizes

_KEPT_SAMPLERS, _KEPT_PROGRAMS = 4, 16
_SAMPLED_TILE_BYTES = 1 << 20  # A sampler runs in Python, which pays only on more text than the cache holds.


class LocatedRows(NamedTuple):
    """Ids with their places in the text. Row r has the entries offsets[r] : offsets[r + 1] of the other arrays."""

    ids: Int32s
    offsets: Int64s
    starts: Int32s  # of the token's text, from the start of its row
    ends: Int32s
    words: Int32s  # the number of the token's word in its row. An added token is a word too.


class _Kind(NamedTuple):
    """All that tells one program of a tokenizer from another."""

    parsed: Parsed
    spans: Spans = None
    sampled: bool = False
    has_literal: bool = False


class _ThreadState:
    """What one thread needs to encode: its steps on the caches, its workspace, and a program for each kind of call."""

    def __init__(self, encoder: "Encoder", *, keeps_sizes: bool) -> None:
        self._encoder, self.work = encoder, Workspace()
        self._keeps_sizes, self.caches = keeps_sizes, dict[WordEncoder, CachedSteps]()
        self._programs: dict[_Kind, Program] = {}
        self.line_programs: dict[Parsed, Program] = {}  # a shorter way to some of them
        self.call = EncodeOptions(), 0  # for a sampler: the options, and the number of the first row

    def program(self, kind: _Kind) -> Program:
        if kind not in self._programs:
            if len(self._programs) >= _KEPT_PROGRAMS:
                self._programs, self.line_programs = {}, {}
            pipeline = self._encoder.pipeline
            route = pipeline.route(kind.spans, sampled=kind.sampled)
            if route.words not in self.caches:
                self.caches[route.words] = CachedSteps(route.words, keeps_sizes=self._keeps_sizes)
            to_ids = self.caches[route.words].steps
            if kind.sampled:
                to_ids = [*to_ids, in_python(self._sample if kind.spans is None else self._sample_with_sizes)]
            steps = pipeline.steps(route, kind.parsed, to_ids, spans=kind.spans, has_literal=kind.has_literal)
            self._programs[kind] = Program(steps, self.work, _SAMPLED_TILE_BYTES if kind.sampled else None)
        return self._programs[kind]

    def start_batch(self) -> None:
        """A single line is not worth the time that starting a cache from the vocabulary takes."""
        for words, cached in self.caches.items():
            words.start_cache(keeps_sizes=self._keeps_sizes)
            cached.take_table()

    def _sample(self, work: Workspace) -> int:
        sample_words(work, *self.call, None)
        return NEXT

    def _sample_with_sizes(self, work: Workspace) -> int:
        sample_words(work, *self.call, self._encoder.token_sizes)
        return NEXT


def _in_its_row(error: UnknownWord, work: Workspace) -> RowError:
    row = np.searchsorted(work.offsets[work.row_starts], error.position, "right") - 1
    return RowError(work.first_row + int(row), str(error))


class Encoder:
    """Safe across threads: a call borrows a machine that no other call holds."""

    def __init__(self, spec: TokenizerSpec) -> None:
        self.spec, self.words = spec, WordEncoder(spec)
        self.pipeline = Pipeline(spec, self.words)
        self.has_plain_added_tokens = not all(token.special for token in spec.added_tokens)
        self._added = frozenset(token.content for token in spec.added_tokens)
        self._samplers: list[tuple[Any, Any]] = []
        self._for_ids = Pool(lambda: _ThreadState(self, keeps_sizes=False))
        self._for_spans = Pool(lambda: _ThreadState(self, keeps_sizes=True))
        self._for_words = Pool(lambda: Program(self.pipeline.steps_to_words(), tile_bytes=ONE_TILE))

    @property
    def find_words(self) -> WordFinder:
        return word_finder(self.spec.normalizers, self.spec.pre_tokenizers)

    @cached_property
    def token_sizes(self) -> Int32s:
        return token_sizes(self.spec)

    def parsed(self, parse_special: object) -> Parsed:
        return tokens_to_parse(self._added, parse_special)

    def options(
        self, parse_special: object = False, sampling: Any = None, seed: int | None = None, spans: bool = False
    ) -> EncodeOptions:
        """Check what a caller asked for, and draw a seed if it gave none."""
        parsed = self.parsed(parse_special)
        if sampling is None:
            return EncodeOptions(parsed, spans=spans)
        sampler = next((made for asked, made in self._samplers if asked == sampling), None)
        if sampler is None:
            from .._models.samplers import make_sampler

            sampler = make_sampler(self.spec, self.words.model, sampling)
            self._samplers = [(sampling, sampler), *self._samplers][:_KEPT_SAMPLERS]
        seed = secrets.randbits(63) if seed is None else require_int("seed", seed)
        signed_seed = (seed + (1 << 63)) % (1 << 64) - (1 << 63)
        return EncodeOptions(parsed, sampler, signed_seed)

    def template(self, texts: int, add_special_tokens: bool) -> tuple[TemplatePart, ...]:
        parts = self.spec.template.single if texts == 1 else self.spec.template.pair
        return parts if add_special_tokens else without_special_tokens(parts)

    def finish(self, texts: list[IdRows], add_special_tokens: bool, valid: Any = None) -> IdRows:
        """Apply the template to one or two texts a row. A row that is not `valid` gets no ids."""
        parts = self.template(len(texts), add_special_tokens)
        if len(texts) == len(parts) == 1 and parts[0].content == "A":
            return texts[0]
        lengths = part_lengths(parts, [np.diff(text.offsets) for text in texts])
        if valid is not None:
            lengths[~valid] = 0
        return fill_template(parts, texts, lengths)

    def encode_text(
        self,
        rows: Segments,
        options: EncodeOptions,
        first_row: int = 0,
        literal: Int64s = NO_LITERAL,
        *,
        framed: bool = False,
        room: Int32s | None = None,
    ) -> IdRows:
        """Encode rows. A RowError counts within them; `first_row` is for the samplers' seeds.

        `literal` holds sorted rows of (begin, end): bytes that no special token may overlap.
        `framed` adds the pipeline's `frame` to each row. The ids go to the first row of `room`, if they fit.
        """
        if options.spans:
            located = self.locate(rows, options, first_row, literal)
            return IdRows(located.ids, located.offsets, np.column_stack([located.starts, located.ends]))
        kind = _Kind(options.parse_special, None, bool(options.sampler), bool(len(literal)))
        offsets, (ids,) = self._run(kind, rows, options, first_row, literal, framed, room)
        return IdRows(ids, offsets)

    def locate(
        self,
        rows: Segments,
        options: EncodeOptions,
        first_row: int = 0,
        literal: Int64s = NO_LITERAL,
        characters: bool = False,
        *,
        framed: bool = False,
        room: Int32s | None = None,
    ) -> LocatedRows:
        """`encode_text`, with spans in bytes. With `characters` they count those, and are trimmed as the file says."""
        assert not (characters and len(literal)), "literal text is told by its bytes"
        spans: Spans = "characters" if characters else "bytes"
        kind = _Kind(options.parse_special, spans, bool(options.sampler), bool(len(literal)))
        offsets, (ids, starts, ends, words) = self._run(kind, rows, options, first_row, literal, framed, room)
        return LocatedRows(ids, offsets, starts, ends, words)

    def _run(
        self,
        kind: _Kind,
        rows: Segments,
        options: EncodeOptions,
        first_row: int,
        literal: Int64s,
        framed: bool,
        room: Int32s | None,
    ) -> tuple[Int64s, list[Int32s]]:
        names = ("out_ids", "out_starts", "out_ends", "out_words") if kind.spans else ("out_ids",)
        if room is None:
            room = np.empty((len(names), rows.size // 2 + len(rows.offsets)), np.int32)
        offsets, literal = np.zeros(len(rows.offsets), np.int64), np.ascontiguousarray(literal, np.int64).ravel()
        pool = self._for_spans if kind.spans else self._for_ids
        machine = pool.take()
        program, work, machine.call = machine.program(kind), machine.work, (options, first_row)
        machine.start_batch()
        try:
            count = program.run(rows, literal, room, offsets, framed)
        except UnknownWord as error:
            raise _in_its_row(error, work) from None
        if count <= room.shape[1]:
            columns = [room[k, :count] for k in range(len(names))]
        else:  # A helper has brought larger ones.
            columns = [work.assigned[name][:count] for name in names]
            for name in names:
                setattr(work, name, NO_INT32S)
        program.release()
        for cached in machine.caches.values():
            cached.release()
        pool.idle.append(machine)
        return offsets, columns

    def encode_line(self, data: bytes, parsed: Parsed, framed: bool) -> list[int]:
        """`encode_text` for one row of at most LINE_BYTES, in one call of a kernel. It is kept short for speed."""
        machine = self._for_ids.take()
        try:
            program = machine.line_programs[parsed]
        except KeyError:
            program = machine.line_programs[parsed] = machine.program(_Kind(parsed))
        try:
            ids: list[int] = program.line_ids[: program.run_line(program.table, data, framed)].tolist()
        except (NoRoom, NeedsPython) as pause:
            count = _resumed(program, pause)
            ids = machine.work.out_ids[:count].tolist()
        self._for_ids.idle.append(machine)
        return ids

    def locate_line(self, data: bytes, parsed: Parsed) -> list[tuple[int, int]]:
        """Likewise for `locate`: the span of each id, in characters."""
        machine = self._for_spans.take()
        try:
            program = machine.line_programs[parsed]
        except KeyError:
            program = machine.line_programs[parsed] = machine.program(_Kind(parsed, "characters"))
        starts: Any = program.line_starts
        ends: Any = program.line_ends
        try:
            count = program.run_line(program.table, data, False)
        except (NoRoom, NeedsPython) as pause:
            count = _resumed(program, pause)
            starts, ends = machine.work.out_starts.data, machine.work.out_ends.data
        spans = list(zip(starts[:count], ends[:count], strict=True))
        self._for_spans.idle.append(machine)
        return spans

    def split(self, rows: Segments) -> tuple[Segments, Int32s, Words]:
        """Return the segments, the added token or TEXT that each is, and the words. No special token is parsed."""
        with self._for_words.borrowed() as program:
            program.run(rows)
            (segments, words), tokens = words_in(program.work), program.work.tokens.copy()
            program.release()
        return segments, tokens, words


def _resumed(program: Program, pause: Exception) -> int:
    try:
        count = program.resume(pause)
    except UnknownWord as error:
        raise _in_its_row(error, program.work) from None
    program.release()
    return count
