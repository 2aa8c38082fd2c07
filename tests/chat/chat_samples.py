"""Templates and conversations for the chat tests, all model-written."""

from pathlib import Path

TEMPLATES = {path.stem: path.read_text() for path in sorted((Path(__file__).parent / "templates").glob("*.jinja"))}
NAMES = ["own", "chatml", "chatml-think", *TEMPLATES]

SPECIAL = ["<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|eom_id|>"]
SPECIAL += ["[INST]", "[/INST]", "[TOOL_CALLS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[AVAILABLE_TOOLS]"]
SPECIAL += ["[/AVAILABLE_TOOLS]", "<|system|>", "<|user|>", "<|assistant|>", "<|end|>", "<s>", "</s>"]
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]


def turns(*roles_and_contents):
    pairs = zip(roles_and_contents[::2], roles_and_contents[1::2], strict=True)
    return [{"role": role, "content": content} for role, content in pairs]


TOOLS = [{"type": "function", "function": {"name": "add", "description": "Sum <b>two</b> numbers, naïvely."}}]
CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 7, "b": 8}}}
WITH_CALL = [
    *turns("user", "Find 7+8."),
    {"role": "assistant", "content": "", "reasoning_content": "I will add.", "tool_calls": [CALL]},
    *turns("tool", "15", "assistant", "It is 15."),
]
ORDINARY = [
    turns("user", "hi"),
    turns("system", "Be brief.", "user", "Find 7+8."),
    turns("user", "hi", "assistant", "red fox", "user", "ok"),
    turns("system", " a<b ", "user", "\n[1] 河边 🦊\n", "assistant", "\n\nnai\u0308ve  ", "user", "", "assistant", "x"),
    WITH_CALL,
]
