"""Write fastbpe_nb/_text/unicode.npz by asking tokenizers about every code point.

python scripts/make_unicode_table.py
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import sentencepiece
import tokenizers
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Regex, normalizers, pre_tokenizers

DESTINATION = Path(__file__).parent.parent / "fastbpe_nb" / "_text" / "unicode.npz"
CODES = np.r_[0:0xD800, 0xE000:0x110000].astype(np.int32)
EVERYTHING = CODES.tobytes().decode("utf-32-le")
CATEGORIES = {"L": "ultmo", "M": "nce", "N": "dlo", "P": "cdseifo", "S": "mcko", "Z": "slp", "C": "cfson"}
SCRIPTS = ["Han", "Hiragana", "Katakana", "Hangul"]


def codes_of(text):
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


def as_ranges(codes):
    codes = np.unique(codes).astype(np.int32)
    if not len(codes):
        return np.zeros((0, 2), np.int32)
    breaks = np.flatnonzero(np.diff(codes) > 1)
    return np.column_stack([codes[np.r_[0, breaks + 1]], codes[np.r_[breaks, -1]]])


def removed_by(normalizer):
    return CODES[~np.isin(CODES, codes_of(normalizer.normalize_str(EVERYTHING)), kind="table")]


def matching(pattern):
    return removed_by(normalizers.Replace(Regex(pattern + "+"), ""))


def pieces(pre_tokenizer, text):
    return [piece for piece, _ in pre_tokenizer.pre_tokenize_str(text)]


def isolated_by(pre_tokenizer):
    """Every character comes twice, so only one that is split off stands alone."""
    doubled = np.repeat(CODES, 2).tobytes().decode("utf-32-le")
    return codes_of("".join(piece for piece in pieces(pre_tokenizer, doubled) if len(piece) == 1))


def regex_classes():
    """The classes of Oniguruma, which runs the patterns of Split and Replace."""
    classes = {}
    for major, minors in CATEGORIES.items():
        classes |= {major + minor: matching(rf"\p{{{major}{minor}}}") for minor in minors}
        classes[major] = np.concatenate([classes[major + minor] for minor in minors])
    classes |= {script: matching(rf"\p{{{script}}}") for script in SCRIPTS}
    escapes = {"space": r"\s", "word": r"\w", "bracketed_word": r"[\w]", "digit": r"\d"}
    return classes | {name: matching(pattern) for name, pattern in escapes.items()}


def rust_classes():
    """The classes of Rust's standard library and crates, which the other parts use."""
    visible = "".join(pieces(pre_tokenizers.WhitespaceSplit(), EVERYTHING))
    word_runs = pieces(pre_tokenizers.Whitespace(), visible)[1::2]  # Runs alternate, and U+0000 is no word character.
    return {
        "rust_space": np.setdiff1d(CODES, codes_of(visible)),
        "rust_word": codes_of("".join(word_runs)),
        "rust_numeric": isolated_by(pre_tokenizers.Digits(individual_digits=True)),
        "rust_punctuation": isolated_by(pre_tokenizers.Punctuation()),
    }


def each(normalizer, texts):
    """Normalize many texts in one call. A line feed stands apart in every normalizer that is probed so."""
    return normalizer.normalize_str("\n".join(texts)).split("\n")


def changed_by(normalizer):
    chars = EVERYTHING.replace("\n", "")
    return {char: image for char, image in zip(chars, each(normalizer, chars), strict=True) if char != image}


def as_mapping(name, images):
    """The keys are stored as steps from one to the next, which compress far better."""
    return {
        f"{name}.steps": np.diff(codes_of("".join(images)), prepend=0).astype(np.int32),
        f"{name}.sizes": np.array([len(image) for image in images.values()], np.uint8),
        f"{name}.codes": codes_of("".join(images.values())),
    }


def combining_ranks(decomposed):
    """Rows of (code point, rank). Only the order of the combining classes shows, and only it matters."""
    nfd = normalizers.NFD()
    chars = [char for char in EVERYTHING if char not in decomposed and char != "\n"]
    # U+0345 has the highest class and U+0334 the lowest: only a starter keeps them apart.
    probes = each(nfd, [f"\u0345{char}\u0334" for char in chars])
    marks = nfd.normalize_str("".join(char for char, out in zip(chars, probes, strict=True) if out[0] != "\u0345"))
    rises = [nfd.normalize_str(second + first) == first + second for first, second in pairwise(marks)]
    return np.column_stack([codes_of(marks), np.cumsum([1, *rises])]).astype(np.int32)


def form_tables():
    nfc = normalizers.NFC()
    canonical, compatible = changed_by(normalizers.NFD()), changed_by(normalizers.NFKD())
    excluded = changed_by(nfc)
    pairs = sorted(
        (ord(nfc.normalize_str(parts[:-1])), ord(parts[-1]), ord(char))
        for char, parts in canonical.items()
        if char not in excluded
    )
    return {
        **as_mapping("NFD", canonical),
        **as_mapping("NFKD", compatible),
        "combining": combining_ranks(canonical),
        "composition.steps": np.ascontiguousarray(np.diff(pairs, axis=0, prepend=0).T, np.int32),
    }


def normalizer_classes():
    def bert(**steps):
        off = {"clean_text": False, "handle_chinese_chars": False, "strip_accents": False, "lowercase": False}
        return normalizers.BertNormalizer(**off | steps)

    return {
        "bert_dropped": np.setdiff1d(removed_by(bert(clean_text=True)), matching(r"[\s&&[^\v\f\u0085]]")),
        "bert_chinese": codes_of("".join(changed_by(bert(handle_chinese_chars=True)))),
        "bert_accent": np.setdiff1d(removed_by(bert(strip_accents=True)), removed_by(normalizers.NFD())),
        "accent": removed_by(normalizers.StripAccents()),
        "not_in_NFC": codes_of("".join(changed_by(normalizers.NFC()))),
        "not_in_NFKC": codes_of("".join(changed_by(normalizers.NFKC()))),
    }


def grapheme_classes():
    """The classes of UAX #29, as far as Precompiled can tell them apart."""
    acute, joiner, virama, sign, consonant = "\u0301", "\u200d", "\u094d", "\u2122", "\u0915"
    lead, vowel, tail, prepended = "\u1100", "\u1161", "\u11a8", "\u0600"
    chars = [
        char
        for char in EVERYTHING
        if char not in "\r\n" and (char < "\U00020000" or "\U000e0000" <= char < "\U000e1000")
    ]

    def joins(before, after):
        """The characters c for which before + c + after[:-1] and the last character of `after` are one grapheme.

        A short grapheme that starts with a key is replaced whole, so the accent is lost unless the key is joined on.
        """
        results = each(precompiled(after[-1]), [before + char + after + acute for char in chars])
        return {char for char, out in zip(chars, results, strict=True) if out.endswith(acute)}

    def swallowed(key):
        results = each(precompiled(key), [key + char for char in chars])
        return {char for char, out in zip(chars, results, strict=True) if out == "#"}

    prepend = joins("", "a")
    following = swallowed("a")
    before_vowel, before_tail = joins("", vowel) - prepend, joins("", tail) - prepend
    syllables = {chr(code) for code in range(0xAC00, 0xD7A4)}
    classes = {
        "control": {char for char in chars if char <= "\uffff"} - swallowed(prepended) | {"\r", "\n"},
        "following": following,
        "prepend": prepend,
        "pictograph": joins("", joiner + sign),
        "extend": joins(sign, joiner + sign) & following,
        "consonant": joins("", virama + consonant),
        "linker": joins(consonant, consonant) & following,
        "conjunct_extend": joins(consonant + virama, consonant) & following,
        "jamo_lead": joins("", lead) - prepend,
        "jamo_vowel": (before_vowel & before_tail) - syllables,
        "jamo_tail": before_tail - before_vowel - syllables,
        "open_syllable": before_vowel & syllables,
        "closed_syllable": syllables - before_vowel,
    }
    return {f"grapheme_{name}": codes_of("".join(members)) for name, members in classes.items()}


def precompiled(key):
    rules = sentencepiece.SentencePieceNormalizer(norm_map=[(key, "#")]).serialized_normalizer_spec()
    return normalizers.Precompiled(sentencepiece_model_pb2.NormalizerSpec.FromString(rules).precompiled_charsmap)


def main():
    classes = regex_classes() | rust_classes() | normalizer_classes() | grapheme_classes()
    arrays = {f"class.{name}": as_ranges(codes) for name, codes in classes.items()}
    arrays |= form_tables() | as_mapping("lowercase", changed_by(normalizers.Lowercase()))
    np.savez_compressed(DESTINATION, source=f"tokenizers {tokenizers.__version__}", **arrays)


if __name__ == "__main__":
    main()
