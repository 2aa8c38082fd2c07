"""Named ways to normalize and split text, for training and for files that do not say theirs."""

from dataclasses import dataclass, field, replace
from typing import Literal

from . import _spec as spec
from ._errors import TokenizerError, require_choice

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"

PATTERNS = {
    "bytes": rf"{_LEAD}[\p{{L}}\p{{M}}][\p{{L}}\p{{M}}\u200C\u200D]*|\p{{N}}"
    rf"| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_SPACES}",
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "cl100k": rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}",
    "o200k": rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTIONS}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTIONS}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
    "qwen": rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}",
}
BASES = (*PATTERNS, "words", "end-of-word", "whole", "bert", "bert-cased", "sentencepiece")
_FORMS = ("NFC", "NFD", "NFKC", "NFKD")


@dataclass(frozen=True)
class Preset:
    """A named preset, changed. An option left at None keeps the base's choice.

    `pattern` replaces the base's way of splitting. `normalize` is a Unicode form, or False for none.
    """

    base: str = "bytes"
    pattern: str | None = field(default=None, kw_only=True)
    normalize: str | Literal[False] | None = field(default=None, kw_only=True)
    lowercase: bool | None = field(default=None, kw_only=True)
    single_digits: bool | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        require_choice("preset", self.base, BASES)
        if self.pattern is not None and not (isinstance(self.pattern, str) and self.pattern):
            raise TokenizerError(f"pattern must be a regular expression in a string, not {self.pattern!r}.")
        if self.normalize not in (None, False):
            form = require_choice("normalize", str(self.normalize).upper(), _FORMS)
            object.__setattr__(self, "normalize", form)
        if self.lowercase not in (None, True, False) or self.single_digits not in (None, True, False):
            raise TokenizerError("lowercase and single_digits must each be True, False or None.")
        if self.single_digits is False and self.base in ("bytes", "qwen") and self.pattern is None:
            raise TokenizerError(f"The {self.base} pattern always splits digits. Use cl100k, or give a pattern.")


def as_preset(preset: str | Preset) -> Preset:
    return preset if isinstance(preset, Preset) else Preset(preset)


def is_byte_level(preset: Preset) -> bool:
    return preset.base in PATTERNS


def normalizers(preset: Preset) -> tuple[spec.Normalizer, ...]:
    form = "NFKC" if preset.normalize is None and preset.base == "sentencepiece" else preset.normalize
    steps: list[spec.Normalizer] = [spec.UnicodeForm(form)] if form else []  # type: ignore[arg-type]
    if preset.base in ("bert", "bert-cased"):
        lowercase = preset.base == "bert" if preset.lowercase is None else preset.lowercase
        return (*steps, spec.BertNormalizer(lowercase=lowercase))
    if preset.lowercase:
        steps.append(spec.Lowercase())
    if preset.base == "sentencepiece":
        # Metaspace would not prepend to text that starts with a space, and " fox" would decode to "fox".
        steps += [spec.Prepend("▁"), spec.Replace(" ", "▁")]
    return tuple(steps)


def pre_tokenizers(preset: Preset) -> tuple[spec.PreTokenizer, ...]:
    digits = (spec.Digits(individual_digits=True),) if preset.single_digits else ()
    pattern = preset.pattern or PATTERNS.get(preset.base)
    if is_byte_level(preset) and pattern == PATTERNS["gpt2"]:
        return (*digits, spec.ByteLevel())
    if pattern:
        split = (*digits, spec.Split(spec.Regex(pattern)))
        return (*split, spec.ByteLevel(use_regex=False)) if is_byte_level(preset) else split
    if preset.base in ("bert", "bert-cased"):
        return (spec.BertPreTokenizer(), *digits)
    if preset.base == "sentencepiece":
        return (spec.Metaspace(prepend_scheme="never"), *digits)
    return digits if preset.base == "whole" else (spec.WhitespaceSplit(), *digits)


def decoders(preset: Preset, model: spec.Model) -> tuple[spec.Decoder, ...] | None:
    marks = isinstance(model, spec.WordPiece)
    if preset.base in ("bert", "bert-cased") or (marks and preset.base == "words"):
        return (spec.WordPieceDecoder(cleanup=preset.base != "words"),)
    steps: list[spec.Decoder] = [spec.Replace(spec.Regex(r"\A##"), "")] if marks else []
    if is_byte_level(preset):
        return (*steps, spec.ByteLevel())
    fallback = (spec.ByteFallback(),) if getattr(model, "byte_fallback", False) else ()
    if preset.base == "end-of-word":
        return (*fallback, spec.BpeDecoder())
    if preset.base == "words":
        # No token begins with a space, so this decoder joins all of them with spaces, as having none does.
        return (*fallback, spec.WordPieceDecoder(prefix=" ", cleanup=False)) if fallback else None
    if preset.base == "sentencepiece":
        return (*steps, spec.Replace("▁", " "), *fallback, spec.Fuse(), spec.StripDecoder(start=1))
    return (*steps, *fallback, spec.Fuse())


def assemble(preset: Preset, model: spec.Model, added_tokens: tuple[spec.AddedToken, ...] = ()) -> spec.TokenizerSpec:
    """Put a model inside its preset's pipeline."""
    whole = spec.TokenizerSpec(
        model, normalizers(preset), pre_tokenizers(preset), (), decoders(preset, model), added_tokens
    )
    ids = {token.content: token.id for token in added_tokens}
    if preset.base in ("bert", "bert-cased") and {"[CLS]", "[SEP]"} <= ids.keys():
        part = spec.TemplatePart
        single = (part((ids["[CLS]"],)), part("A"), part((ids["[SEP]"],)))
        pair = (*single, part("B", 1), part((ids["[SEP]"],), 1))
        return replace(whole, post_processors=(spec.Template(single, pair),))
    return whole
