"""The chat templates that come with the package. A tokenizer stores a template's source, never its name."""

from ._errors import TokenizerError

_CHATML = r"""
{%- macro text_of(message) %}
    {%- if message.content is string %}
        {{- message.content }}
    {%- else %}
        {%- for part in message.content or [] %}
            {{- part.text if part.text is string else raise_exception('This template takes only text.') }}
        {%- endfor %}
    {%- endif %}
{%- endmacro %}
{%- set tools_take_system = tools and messages[0].role == 'system' %}
{%- if tools %}
    {{- '<|im_start|>system\n' }}
    {{- text_of(messages[0]) + '\n\n' if tools_take_system else '' }}
    {{- 'Tools, one a line:\n' }}
    {%- for tool in tools %}
        {{- tool | tojson + '\n' }}
    {%- endfor %}
    {{- 'To use one, write <tool_call>{"name": ..., "arguments": {...}}</tool_call>.<|im_end|>\n' }}
{%- endif %}
{%- for message in (messages[1:] if tools_take_system else messages) %}
    {%- set content = text_of(message) %}
    {{- '<|im_start|>' + message.role + '\n' }}
#REASONING
    {{- content }}
    {%- for call in message.tool_calls or [] %}
        {%- set call = call.function or call %}
        {{- '<tool_call>{"name": ' + call.name | tojson + ', "arguments": ' }}
        {{- call.arguments if call.arguments is string else (call.arguments or {}) | tojson }}
        {{- '}</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
#PROMPT
{%- endif %}
""".lstrip()

_REASONING = r"""    {%- if message.role == 'assistant' %}
        {%- set reasoning = message.reasoning_content or '' %}
        {%- if not reasoning and content.startswith('<think>') and '</think>' in content %}
            {%- set reasoning, content = content.removeprefix('<think>').split('</think>', 1) %}
            {%- set reasoning = reasoning.removeprefix('\n') %}
        {%- endif %}
        {{- '<think>\n' + reasoning + '</think>' }}
    {%- endif %}
"""
_PROMPT = r"""    {{- '<think>\n</think>' if enable_thinking is false else '<think>\n' }}
"""

_MARKERS = ("<|im_start|>", "<|im_end|>", "<tool_call>", "</tool_call>")
BUILT_IN = {
    "chatml": (_CHATML.replace("#REASONING\n", "").replace("#PROMPT\n", ""), _MARKERS),
    "chatml-think": (
        _CHATML.replace("#REASONING\n", _REASONING).replace("#PROMPT\n", _PROMPT),
        (*_MARKERS, "<think>", "</think>"),
    ),
}


def resolve_template(template: str) -> tuple[str, tuple[str, ...]]:
    """Return the source of a built-in template and the special tokens that it needs. Other source passes through."""
    if isinstance(template, str) and template.strip().lower() in BUILT_IN:
        return BUILT_IN[template.strip().lower()]
    if not isinstance(template, str) or not ("{{" in template or "{%" in template):
        raise TokenizerError(
            f"A chat template must be {' or '.join(map(repr, BUILT_IN))}, or the text of a Jinja template, "
            f"not {template!r:.80}. To use a file, pass what it holds."
        )
    return template, ()
