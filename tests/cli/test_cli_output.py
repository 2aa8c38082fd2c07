import json

from fastbpe_nb._cli.output import json_text, print_table


def test_a_table_aligns_wide_text_and_keeps_controls_as_text(capsys):
    print_table([{"name": "渡轮", "n": 1234, "x": 0.5}, {"name": "\x1b[m", "n": None, "x": 12345.6}])
    assert capsys.readouterr().out.splitlines() == [
        "name        n       x",
        "渡轮    1,234  0.5000",
        r"\x1b[m      -  12,346",
    ]


def test_json_is_strict_and_one_safe_line():
    text = json_text({"a": [float("nan"), "é\x9b\u2028\n\udc00"]})
    assert text.isprintable() and json.loads(text) == {"a": [None, "é\x9b\u2028\n\udc00"]}
