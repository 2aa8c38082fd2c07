"""Write fastbpe_nb/_text/unicode.npz by asking tokenizers about every code point.

python scripts/make_unicode_table.py
"""

from pathlib import Path

import numpy as np
import tokenizers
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


def main():
    classes = regex_classes() | rust_classes()
    arrays = {f"class.{name}": as_ranges(codes) for name, codes in classes.items()}
    np.savez_compressed(DESTINATION, source=f"tokenizers {tokenizers.__version__}", **arrays)


if __name__ == "__main__":
    main()
