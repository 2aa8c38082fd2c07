"""Run a tokenizer's normalizers."""

from functools import cache, cached_property, lru_cache, partial, reduce
from itertools import pairwise

import numpy as np

from .. import _spec as spec
from .._arrow.buffers import padded
from .._kernels.jit import Bytes
from .._kernels.text import edits as kernels
from .._kernels.text.edits import EDIT, LAST, NEXT
from .._kernels.utf8 import PADDING
from .char_replacement import MAX_IMAGE_BYTES, CharReplacement, Images, members
from .code_point_ranges import paint
from .edits import Step, apply_edits, check_expansion
from .segments import Segments
from .unicode import code_points, table

_NMT = dict.fromkeys(map(chr, [*range(0x01, 0x09), 0x0B, *range(0x0E, 0x20), 0x7F, 0x8F, 0x9F]), "") | dict.fromkeys(
    "\t\n\f\r\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029\u2581\ufeff\ufffd", " "
)


class Normalizer:
    """A step made of a tokenizer's normalizers. It returns its input if that needs no change."""

    def __init__(self, steps: tuple[spec.Normalizer, ...]) -> None:
        self._specs = steps

    @cached_property
    def _steps(self) -> list[Step]:
        return [step for each in self._specs for step in _steps_of(each)]

    def __call__(self, segments: Segments) -> Segments:
        before = len(segments.text) + len(segments.offsets)
        for step in self._steps:
            segments = step(segments)
            check_expansion(before, len(segments.text))
        return segments


@lru_cache(maxsize=32)
def _steps_of(step: spec.Normalizer) -> list[Step]:
    # A module is imported where it is needed: each costs start-up time.
    match step:
        case spec.UnicodeForm(form):
            from .forms import FormStep

            return [FormStep(form)]
        case spec.Lowercase():
            return [CharReplacement(Images.stored("lowercase"))]
        case spec.StripAccents():
            return [CharReplacement(_dropping("accent"))]
        case spec.Nmt():
            return [CharReplacement(_NMT)]
        case spec.BertNormalizer():
            return [_bert(step)]
        case spec.Precompiled(charsmap):
            from .sentencepiece import PrecompiledStep

            return [PrecompiledStep(charsmap)]
        case spec.SentencePieceNormalizer():
            from .sentencepiece import SentencePieceStep

            return [SentencePieceStep(step)]
        case spec.Replace(str(char), content) if len(char) == 1 and len(content.encode()) <= MAX_IMAGE_BYTES:
            return [CharReplacement({char: content})]
        case spec.Replace(pattern, content):
            return [partial(_replace, pattern, padded(content.encode()))]
        case spec.Prepend(prefix):
            return [partial(_prepend, padded(prefix.encode()))] if prefix else []
        case spec.Strip(left, right):
            return [partial(_strip, paint([(code_points("rust_space").astype(np.int64), 1)]), left, right)]
    raise AssertionError(step)


def _dropping(name: str) -> Images:
    return Images.dropping(members(code_points(name)))


def _bert(step: spec.BertNormalizer) -> Step:
    """Fuse BERT's passes into one map."""
    early = late = Images.of({})
    if step.clean_text:
        dropped = _dropping("bert_dropped")
        spaces = Images.of(dict.fromkeys(map(chr, members(code_points("rust_space"))), " "))
        early = dropped.beside(spaces.without(np.append(dropped.keys, ord(" "))))
    if step.handle_chinese_chars:
        chinese = members(code_points("bert_chinese"))
        padding = np.full(len(chinese), ord(" "))
        early = early.beside(Images(chinese, np.full(len(chinese), 3), np.c_[padding, chinese, padding].ravel()))
    if step.lowercase:
        late = Images.stored("lowercase")
    if not (step.lowercase if step.strip_accents is None else step.strip_accents):
        return CharReplacement(early.beside(late))
    late = _dropping("bert_accent").then(late)
    decomposed = Images.stored("NFD").then(late)
    # NFD also sorts marks. That shows only in the few marks that are not stripped, and those take the long way.
    marks = table("combining")[:, 0]
    in_image = np.repeat(decomposed.keys, decomposed.sizes)[np.isin(decomposed.codes, marks, kind="table")]
    unsure = np.append(in_image, Images.dropping(marks).without(decomposed.keys).keys)

    @cache
    def passes() -> list[Step]:
        return [CharReplacement(early), *_steps_of(spec.UnicodeForm("NFD")), CharReplacement(late)]

    def unfused(segments: Segments) -> Segments:
        return reduce(lambda text, each: each(text), passes(), segments)

    return CharReplacement(early.then(decomposed), unsure=unsure, fallback=unfused)


def _prepend(prefix: Bytes, segments: Segments) -> Segments:
    edits = np.empty(EDIT * len(segments.offsets), np.int32)
    count = kernels.find_starts(segments.offsets, len(prefix) - PADDING, edits)
    check_expansion(len(segments.text), count * (len(prefix) - PADDING))
    return apply_edits(segments, edits, count, prefix, NEXT)


def _strip(spaces: Bytes, left: bool, right: bool, segments: Segments) -> Segments:
    edits = np.empty(2 * EDIT * len(segments.offsets), np.int32)
    count = kernels.find_margins(spaces, left, right, segments.text, segments.offsets, edits)
    return apply_edits(segments, edits, count, segments.text)


def _replace(pattern: spec.Pattern, content: Bytes, segments: Segments) -> Segments:
    from .pattern import find_matches

    begins, ends = find_matches(pattern, segments)
    if not len(begins):
        return segments
    check_expansion(len(segments.text), len(begins) * (len(content) - PADDING))
    empty = begins[begins == ends]
    if len(segments.offsets) > 2 and len(empty) and np.isin(empty, segments.offsets).any():
        # An empty match at a bound does not tell which of its two segments it is in.
        return _each_alone(partial(_replace, pattern, content), segments)
    edits = np.zeros((len(begins), EDIT), np.int32)
    edits[:, 0], edits[:, 1], edits[:, 3] = begins, ends, len(content) - PADDING
    replaced = apply_edits(segments, edits.ravel(), len(edits), content, LAST)
    if replaced.origins is not None and ends[0] == 0:
        replaced.origins[: len(content) - PADDING, 1] = replaced.origins[:1, 0]  # It comes from no text.
    return replaced


def _each_alone(step: Step, segments: Segments) -> Segments:
    text, offsets, origins = segments
    parts = [
        step(
            Segments(
                text[begin : end + PADDING], np.array([0, end - begin]), None if origins is None else origins[begin:end]
            )
        )
        for begin, end in pairwise(offsets.tolist())
    ]
    return Segments(
        padded(np.concatenate([part.text[: part.size] for part in parts])),
        np.cumsum([0, *(part.size for part in parts)]),
        None if origins is None else np.concatenate([part.origins for part in parts]),
    )
