"""The table of digits, case and contractions in the docs says what each preset does."""

import re
from pathlib import Path

from fastbpe_nb import count_words
from fastbpe_nb._presets import PRESETS

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "presets.md"


def test_the_table_holds_every_preset_with_its_words():
    section = PAGE.read_text(encoding="utf-8").split("## Digits")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    (_, *examples), *rows = ([re.findall("`(.+?)`", cell) for cell in line.split(" | ")] for line in lines)
    assert sorted(preset for presets, *_ in rows for preset in presets) == sorted(PRESETS)
    for presets, *splits in rows:
        for preset in presets:
            for (text,), words in zip(examples, splits, strict=True):
                found = count_words(texts=[text], preset=preset)["word"].to_pylist()
                assert [word.lstrip("▁") for word in found] == sorted(words), (preset, text)
