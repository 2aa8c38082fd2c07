"""`help()` on each public name explains every parameter, and shows an example that works."""

import doctest
import inspect
import re
import typing

import pytest

import fastbpe_nb

# Callers get these from other calls, and never make them.
RESULTS = {"BadRow", "DecodeStream", "EncodedChat", "MixedDataset", "Reply", "TokenizedDataset"}
NEVER_CALLED = RESULTS | {"Tokenizer", "TokenizerError", "TokenizerWarning"}


def public_values():
    for name in fastbpe_nb.__all__:
        value = getattr(fastbpe_nb, name)
        if callable(value):
            yield name, value
        if inspect.isclass(value):
            for member, each in vars(value).items():
                is_public = not member.startswith("_") or member in ("__call__", "__getitem__")
                if is_public and (inspect.isfunction(each) or isinstance(each, property)):
                    yield f"{name}.{member}", each


VALUES = dict(public_values())
CALLED = [name for name, value in VALUES.items() if callable(value) and name not in NEVER_CALLED]


def explained(value, section):
    """The names in a section of a docstring: each stands on a line, alone or with others, above indented text."""
    found = re.search(rf"^{section}\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", inspect.getdoc(value) or "", re.MULTILINE | re.DOTALL)
    lines = re.findall(r"^(\S.*)\n +\S", found[1] if found else "", re.MULTILINE)
    return {name.strip(" *") for line in lines for name in line.partition(" : ")[0].split(",")}


def parameter_types(value):
    """Each parameter with its type. `**options: Unpack[Options]` stands for the keys of `Options`."""
    hints = typing.get_type_hints(value.__init__ if inspect.isclass(value) else value)
    types = {}
    for name in inspect.signature(value).parameters:
        if typing.get_origin(hints.get(name)) is typing.Unpack:
            types |= typing.get_type_hints(typing.get_args(hints[name])[0])
        elif name != "self":
            types[name] = hints.get(name, typing.Any)
    return types


@pytest.mark.parametrize("name", VALUES)
def test_each_name_has_a_docstring(name):
    summary = (VALUES[name].__doc__ or "").partition("\n")[0]
    assert summary.endswith("."), "a dataclass without a docstring gets its signature for one"


@pytest.mark.parametrize("name", CALLED)
def test_each_parameter_is_explained(name):
    assert explained(VALUES[name], "Parameters") == set(parameter_types(VALUES[name]))


@pytest.mark.parametrize("name", CALLED)
def test_each_parameter_has_a_real_type(name):
    types = parameter_types(VALUES[name])
    assert not [each for each, kind in types.items() if typing.Any in (kind, *typing.get_args(kind))]


@pytest.mark.parametrize("name", sorted(RESULTS))
def test_each_field_of_a_result_is_explained(name):
    fields = {each for each in inspect.get_annotations(VALUES[name]) if not each.startswith("_")}
    assert fields <= explained(VALUES[name], "Attributes")


@pytest.mark.parametrize("name", [name for name in VALUES if name in CALLED or ">>>" in (VALUES[name].__doc__ or "")])
def test_the_example_prints_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(VALUES[name]) or ""
    examples = doctest.DocTestParser().get_doctest(text, {"fastbpe_nb": fastbpe_nb}, name, None, 0)
    report = []
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples, out=report.append)
    assert results.attempted, "there is no example"
    assert not results.failed, "".join(report)
