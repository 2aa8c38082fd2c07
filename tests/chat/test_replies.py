"""Generated ids to replies."""

import numpy as np
import pytest
from chat.chat_samples import TOOLS, turns

from fastbpe_nb import Chat, TokenizerError

ADD = {"name": "add", "arguments": {"a": 7}}
ADD_JSON = '{"name": "add", "arguments": {"a": 7}}'
QUESTION = turns("system", "Be brief.", "user", "Find 7+8.")


@pytest.mark.parametrize("markers_have_ids", [True, False])
@pytest.mark.parametrize(
    ("name", "generated", "expected"),
    [
        ("chatml-think", "7+8 is 15.</think>15<|im_end|>", ("7+8 is 15.", "15", [], True)),
        ("chatml-think", "7+8 is", ("7+8 is", "", [], False)),
        ("chatml-think", "hm</think>1", ("hm", "1", [], False)),
        ("chatml-think", "15<|im_end|>", (None, "15", [], True)),
        ("chatml", "7+8 is", (None, "7+8 is", [], False)),
        ("chatml", "", (None, "", [], False)),
        ("chatml", "  x = 1\n<|im_end|>\n<|im_start|>user", (None, "  x = 1\n", [], True)),
        ("chatml", "Use <think> and </think>.<|im_end|>", (None, "Use <think> and </think>.", [], True)),
        ("thinking", "<think>\nhm\n</think>\n\n15<|im_end|>", ("hm", "15", [], True)),
        ("thinking", "<think>\nhm", ("hm", "", [], False)),
        ("thinking", f"So.\n<tool_call>\n{ADD_JSON}\n</tool_call>\n" * 2, (None, "So.\n\nSo.", [ADD, ADD], False)),
        ("thinking", '<tool_call>{"name": "ad', (None, '<tool_call>{"name": "ad', [], False)),
        ("thinking", "<tool_call>[1]</tool_call>", (None, "<tool_call>[1]</tool_call>", [], False)),
        ("thinking", f"<think><tool_call>{ADD_JSON}</think>", (f"<tool_call>{ADD_JSON}", "", [], False)),
        ("chatml", '<tool_call>{"name": "add", "arguments": "{\\"a\\": 7}"}</tool_call>', (None, "", [ADD], False)),
        ("chatml", ADD_JSON, (None, ADD_JSON, [], False)),
    ],
)
def test_parse(chat_for, smol, markers_have_ids, name, generated, expected):
    tokenizer, template, _ = chat_for(name)
    tokenizer = tokenizer if markers_have_ids else smol
    reply = Chat(tokenizer, template).parse(tokenizer.encode(generated, parse_special=True))
    assert (reply.reasoning, reply.content, reply.tool_calls, reply.finished) == expected


@pytest.mark.parametrize(
    ("name", "generated"),
    [
        ("headers", '{"name": "add", "parameters": {"a": 7}}<|eom_id|>'),
        ("headers", '<|python_tag|>{"name": "add", "parameters": {"a": 7}}<|eot_id|>'),
        ("instructions", f"[TOOL_CALLS] [{ADD_JSON}]</s>"),
        ("instructions", '[TOOL_CALLS]add[ARGS]{"a": 7}</s>'),
    ],
)
def test_other_families_of_tool_calls(chat_for, name, generated):
    tokenizer, _, chat = chat_for(name)
    reply = chat.parse(tokenizer.encode(generated, parse_special=True))
    assert (reply.content, reply.tool_calls, reply.finished) == ("", [ADD], True)


def test_a_marker_that_has_an_id_does_not_count_when_spelled_out(chat_for, smol):
    text = f"a</think><tool_call>{ADD_JSON}</tool_call><|im_end|>b"
    reply = chat_for("thinking")[2].parse(smol.encode(text))
    assert (reply.reasoning, reply.content, reply.tool_calls) == (None, text, [])


def test_a_reply_cut_inside_a_character_still_parses(smol):
    assert Chat(smol).parse(np.array(smol.encode("a🦊")[:-1])).content == "a\ufffd"


def test_reply_runs_a_sampler_and_its_message_renders_as_it_was_generated(chat_for):
    tokenizer, _, chat = chat_for("chatml-think")
    generated = tokenizer.encode(f"Add.</think><tool_call>{ADD_JSON}</tool_call><|im_end|>", parse_special=True)
    prompt = chat.encode(QUESTION, add_generation_prompt=True, tools=TOOLS).ids
    reply = chat.reply(QUESTION, lambda ids: generated * (ids == prompt), tools=TOOLS)
    assert (reply.reasoning, reply.tool_calls) == ("Add.", [ADD])
    assert chat.encode([*QUESTION, reply.message], tools=TOOLS).ids[:-1] == prompt + generated
    assert chat.reply(QUESTION, lambda ids: ids + generated, tools=TOOLS) == reply


def test_the_real_prompt_decides_whether_a_cut_reply_is_reasoning(chat_for):
    tokenizer, _, chat = chat_for("chatml-think")
    cut = tokenizer.encode("It is")
    assert chat.reply(QUESTION, lambda _: cut).reasoning == "It is"
    assert chat.reply(QUESTION, lambda _: cut, enable_thinking=False).content == "It is"
    assert (
        chat.reply([*QUESTION, *turns("assistant", "So:")], lambda _: cut, continue_final_message=True).content
        == "It is"
    )
    prompt = chat.encode(QUESTION, add_generation_prompt=True, enable_thinking=False).ids
    assert chat.parse(cut, prompt=prompt).content == "It is"


@pytest.mark.parametrize("result", [None, "text", [[1, 2]], [-100], [10**6], [1.5]])
def test_a_sampler_that_returns_no_ids_is_an_error(smol, result):
    with pytest.raises(TokenizerError):
        Chat(smol).reply(QUESTION, lambda _: result)
