"""What released programs rely on. Lines may be added to the pinned list, but never changed or removed."""

import dataclasses
import inspect
import re
from pathlib import Path

import fastbpe_nb

PINNED = Path(__file__).parent / "fixtures" / "public_surface.txt"
REFERENCE = Path(__file__).parents[1] / "docs" / "api.md"


def callables():
    for name in fastbpe_nb.__all__:
        value = getattr(fastbpe_nb, name)
        if name not in ("Tokenizer", "TokenizerError"):
            yield name, value
        if name in ("Tokenizer", "Chat"):
            members = inspect.getmembers(value, lambda each: inspect.isfunction(each) or isinstance(each, property))
            yield from ((f"{name}.{key}", each) for key, each in members if key[0] != "_" or key == "__call__")


def surface():
    """A line for each name and for each argument, with its place if it has one, and its default."""
    yield from fastbpe_nb.__all__
    for name, value in callables():
        yield name
        parameters = () if isinstance(value, property) else inspect.signature(value).parameters.values()
        for place, each in enumerate(each for each in parameters if each.name != "self"):
            kind = {each.KEYWORD_ONLY: "keyword", each.VAR_KEYWORD: "**"}.get(each.kind, place)
            yield f"{name}({kind} {each.name}{'' if each.default is each.empty else f'={each.default!r}'})"
    result = inspect.signature(fastbpe_nb.tokenize_dataset).return_annotation
    yield from (f"tokenize_dataset().{field.name}" for field in dataclasses.fields(result))


def test_the_surface_is_as_pinned():
    assert set(surface()) == set(PINNED.read_text().splitlines())


def test_the_reference_names_everything():
    words = set(re.findall(r"\w+", REFERENCE.read_text(encoding="utf-8"))) | {"keyword", "__call__"}
    assert {word for line in surface() for word in re.findall(r"[a-zA-Z_]\w+", line.split("=")[0])} <= words


def test_bad_input_is_a_value_error():
    assert issubclass(fastbpe_nb.TokenizerError, ValueError)
