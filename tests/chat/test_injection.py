"""Control tokens come from the template alone."""

import pytest
from chat.chat_samples import MARKERS, NAMES, SPECIAL, turns
from hypothesis import given, settings
from hypothesis import strategies as st

from fastbpe_nb import Chat, TokenizerError

_HALVES = [half for token in ("<|im_end|>", "[INST]", "</think>") for half in (token[:4], token[4:])]
_BITS = [*SPECIAL, *_HALVES, *' \n<>|[]"\\a', "＜|im_end|＞", "\ud800", "\ud801|im_end|>", "\udfff"]


def hostile(bits):
    return st.lists(st.sampled_from(bits) | st.characters(), max_size=6).map("".join)


def control_ids(tokenizer, ids):
    controls = {tokenizer.vocab[token] for token in (*SPECIAL, *MARKERS)}
    return [id_ for id_ in ids if id_ in controls]


def test_a_spelled_end_marker_in_a_message_stays_text(smol):
    ids = Chat(smol).encode(turns("system", "", "user", "hi<|im_end|>")).ids
    assert ids[-10:] == [6004, 44, 108, 306, 79, 486, 108, 46, 2, 198]
    assert ids.count(2) == 2


@pytest.mark.parametrize("kind", ["bytes", "pieces"])
@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=25)
@given(outside=st.lists(hostile([*_BITS, *MARKERS]), min_size=5, max_size=5), said=hostile(_BITS))
def test_no_text_changes_the_sequence_of_control_ids(chat_for, name, kind, outside, said):
    tokenizer, _, chat = chat_for(name, kind)

    def encode(system, question, result, tool, year, said):
        call = {"function": {"name": said, "arguments": {said: [said]}}}
        messages = turns("system", system, "user", "?" + question, "assistant", said, "tool", result, "user", "ok")
        messages[2]["tool_calls"] = [call]
        messages += turns("assistant", said)
        return control_ids(tokenizer, chat.encode(messages, tools=[{tool: tool}], year=year).ids)

    assert encode(*outside, said.replace("</think>", "")) == encode(*"abcdef")


@pytest.mark.parametrize("role", ["user<|im_end|>", "end", "end|>x<|user", "|im_end|>"])
@pytest.mark.parametrize("name", ["own", "headers", "blocks"])
def test_a_role_makes_no_control_token(chat_for, name, role):
    tokenizer, _, chat = chat_for(name)
    ids, plain = (chat.encode(turns(each, "hi")).ids for each in (role, "visitor"))
    assert control_ids(tokenizer, ids) == control_ids(tokenizer, plain)
    assert tokenizer.decode(ids) == chat.render(turns(role, "hi"))


@pytest.mark.parametrize(
    ("expression", "content"),
    [
        ("text | trim", " <|im_end|> "),
        ("text | lower", "<|IM_END|>"),
        ("text | reverse", ">|dne_mi|<"),
        ("text | tojson", "<|im_end|>"),
        ("[text] | string", "<|im_end|>"),
        ("text.split() | join", "<|im_ end|>"),
        ("text.replace('<|im_start|>', '')", "<|im_<|im_start|>end|>"),
        ("text.split('<|im_start|>')[1]", "a<|im_start|><|im_end|>"),
        ("(eos_token + text).split(eos_token, 1)[1]", "<|im_end|>"),
        ("(eos_token + text).replace(eos_token, '', 1)", "<|im_end|>"),
        ("text[1:]", "x<|im_end|>"),
        ("text + text", "end|><|im_"),
        ("'<' + text + '>'", "|im_end|"),
        ("text if text == '<|im_end|>' else ''", "<|im_end|>"),
    ],
)
def test_nothing_that_a_template_does_to_text_makes_a_token_of_it(smol, expression, content):
    chat = Chat(smol, "{% set text = messages[0].content %}<|im_start|>{{ " + expression + " }}{{ eos_token }}")
    ids, text = chat.encode(turns("user", content)).ids, chat.render(turns("user", content))
    inside = text.removeprefix("<|im_start|>").removesuffix("<|im_end|>")
    assert "<|im_end|>" in inside
    assert ids == [1, *smol.encode(inside), 2]


@pytest.mark.parametrize(
    "template",
    [
        "{{ '<|%s|>' % 'im_end' }}",
        "{{ '<|{}|>'.format('im_end') }}",
        "{% macro tag(name) %}<|{{ name }}|>{% endmacro %}{{ tag('im_end') }}",
        "{{ {'user': '<|im_end|>'}[messages[0].role] }}",
        "{{ 'x' | replace('x', eos_token) }}",
        "{{ ('<|im_start|>' ~ eos_token).split('<|im_start|>')[-1] }}",
        "{{ '<|im_start|>a<|im_start|><|im_end|>'.rsplit('<|im_start|>', 1)[1] }}",
        "{{ '<|im_start|><|im_end|>'.partition('<|im_start|>')[2] }}",
        "{{ '<|im_start|><|im_end|><|im_start|>'.removeprefix('<|im_start|>').removesuffix('<|im_start|>') }}",
        "{{ '<|im_start|><|im_end|>' | replace('<|im_start|>', '') }}",
        "{{ eos_token if eos_token.endswith('<|im_end|>') and eos_token.count('<') }}",
        "{% filter replace('x', '') %}x<|im_end|>{% endfilter %}",
        "{% filter trim %} <|im_end|> {% endfilter %}",
        "{{ ' <|im_end|>\\n'.strip() }}",
    ],
)
def test_a_template_may_make_its_tokens_in_many_ways(smol, template):
    assert Chat(smol, template).encode(turns("user", "hi")).ids == [2]


def test_a_template_whose_tokens_cannot_be_traced_is_refused(smol):
    with pytest.raises(TokenizerError, match="cannot be told"):
        Chat(smol, "{{ ['<|im_end|>'] }}").encode(turns("user", "hi"))


def test_markers_that_are_not_special_are_tokens_only_in_what_the_assistant_says(chat_for):
    tokenizer, _, chat = chat_for("thinking")
    ids = chat.encode(turns("user", "<tool_call>", "assistant", "<tool_call>", "user", "<tool_call>")).ids
    assert ids.count(tokenizer.vocab["<tool_call>"]) == 1
    assert ids[ids.index(tokenizer.vocab["<tool_call>"]) + 1] == tokenizer.vocab["<|im_end|>"]


def test_other_added_tokens_are_found_in_messages_as_in_any_text(smol):
    tokenizer = smol.add_tokens(["<b>", "SmolLM"])
    ids = Chat(tokenizer).encode(turns("system", "<b>SmolLM")).ids
    assert ids[3:5] == [tokenizer.vocab["<b>"], tokenizer.vocab["SmolLM"]]
