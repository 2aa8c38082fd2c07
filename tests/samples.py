"""Text for tests. The sentences are model-written."""

import inspect
import io
import json
import textwrap
from functools import cache

import pyarrow.json
from hypothesis import strategies as st

SENTENCES = [
    "The ferry didn't leave until 10:45, so we'd walked 3,200 metres by then. I'LL WAIT!",
    "Über den Fluß führt eine schmale Brücke; même en été, l'eau reste glacée.",
    "Вечером ветер стих, и лодки вернулись в гавань. ΟΔΟΣ οδός İstanbul ǅ",
    "河边的小店早上六点开门，卖热豆浆和油条。",
    "駅までは歩いて十分です。ｶﾞｲﾄﾞを見てください。 강가에서 아이들이 논다.",
    "किताब मेज़ पर रखी है। น้ำดื่มอยู่ในตู้เย็น يفتح السوق أبوابه ١٢٣ می\u200cروم",
    "def f(x):\r\n\treturn x**2  # squared\n\n\n    y = [1234567, 0.5]/\n/path  ",
    "\ufb01ne ½ ① e\u0301\u0323 a\u00a0b\u3000c\u2028d \x00\x04\x7f\x85 \ufeff\ufffd 🦊👩\u200d🔬🇳🇴",
    "  leading, trailing  ",
    "▁already ##marked <0x41> </w> Ġ",
    " ",
    "",
]

_TRICKY = [
    *"  \n\r\t'.,/_#▁aAsSdDtTlLvermſKéÉ0159٣½中カ한ǅʰ🦊\u0301\u200d\u00a0\u3000\u0085",
    "'s",
    "'ll",
    "    ",
    "the",
]

texts = st.lists(st.sampled_from(_TRICKY) | st.characters(codec="utf-8"), max_size=40).map("".join)
"""Strings over all of Unicode, dense in the characters at which splitters and normalizers decide."""


@cache
def documents():
    """About 100 kB of real code and English, and the sentences."""
    return (*inspect.getsource(inspect)[:80_000].split("\n\n\n"), inspect.getsource(textwrap), *SENTENCES)


def array_in_key_order(rows):
    """`pa.array` of pyarrow 20 sorts the keys of dicts. Its JSON reader keeps their order."""
    lines = "\n".join(json.dumps({"row": row}) for row in rows)
    return pyarrow.json.read_json(io.BytesIO(lines.encode()))["row"].combine_chunks()
