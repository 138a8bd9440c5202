"""Finds tool calls that a model wrote as text, because its server does not know the model's format."""

import json
import re
from collections.abc import Collection
from typing import Any

from pipebee.llm.replies import parse_json
from pipebee.llm.types import BadReply, ToolCall

# What opens a call for Hermes, Qwen and SmolLM; Mistral; Llama; Granite and Phi; and DeepSeek.
_MARKER = re.compile(
    r"<tool_calls?>|<function_calls?>|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call(?:_start)?\|?>|<\uff5ctool\u2581call"
    r"|(?=<function=|<invoke name=)"
)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_FENCED = re.compile(r"```\w*\s*(.*?)\s*```", re.DOTALL)
_NAMED_TAG = re.compile(r"""\s*<(?:function=|invoke name=")([\w.-]+)"?>(.*)""", re.DOTALL)
_PARAMETER = re.compile(r"""<parameter(?:=| name=")([\w.-]+)"?>\n?(.*?)\n?</parameter>""", re.DOTALL)
_NAME_THEN_JSON = re.compile(r"\s*([\w.-]+)(?:\[ARGS\])?\s*(\{.*)", re.DOTALL)
_ARGUMENT_KEYS = ("arguments", "parameters", "args")


def find_calls(text: str, tool_names: Collection[str], id_prefix: str) -> tuple[ToolCall, ...]:
    """The calls in a reply; none if it is an answer. Raises BadReply for a call that cannot be read.

    A reply that is only a call counts, fenced or not. A call quoted as code inside an answer does not.
    """
    text = text.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    quoted = [match.span() for match in _CODE.finditer(text)]
    first = next(
        (m for m in _MARKER.finditer(text) if not any(start <= m.start() < end for start, end in quoted)), None
    )
    if first:
        found = [call for part in _MARKER.split(text[first.start() :]) if part.strip() for call in _marked_calls(part)]
        if not found:
            raise BadReply("the reply starts a tool call and does not finish it")
    else:
        found = _unmarked_calls(text, tool_names)
    return tuple(ToolCall(f"{id_prefix}_{number}", name, arguments) for number, (name, arguments) in enumerate(found))


def _marked_calls(text: str) -> list[tuple[str, Any]]:
    try:
        if tag := _NAMED_TAG.match(text):
            parameters = {name: _json_or_text(value) for name, value in _PARAMETER.findall(tag[2])}
            return [(tag[1], parameters or (_first_json(tag[2]) if "{" in tag[2] else {}))]
        if named := _NAME_THEN_JSON.match(text):
            return [(named[1], _first_json(named[2]))]
        return _json_calls(_first_json(text))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise BadReply(
            'the tool call cannot be read; write it as {"name": …, "arguments": {…}} in valid JSON'
        ) from None


def _unmarked_calls(text: str, tool_names: Collection[str]) -> list[tuple[str, Any]]:
    """Bare JSON is a call only if it names a tool and has arguments. Otherwise it may be the answer."""
    try:
        value = parse_json(text) if text.startswith(("{", "[")) else None
        calls = _json_calls(value)
    except (BadReply, ValueError, LookupError, TypeError, AttributeError):
        return []
    has_arguments = any(f'"{key}"' in text for key in _ARGUMENT_KEYS)
    return calls if has_arguments and all(name in tool_names for name, _ in calls) else []


def _json_calls(value: Any) -> list[tuple[str, Any]]:
    calls = []
    for each in value if isinstance(value, list) else [value]:
        call = each["function"] if isinstance(each.get("function"), dict) else each
        arguments: Any = next((call[key] for key in _ARGUMENT_KEYS if call.get(key)), {})
        arguments = _json_or_text(arguments) if isinstance(arguments, str) else arguments
        calls.append((call["name"].strip(), arguments if isinstance(arguments, dict) else str(arguments)))
    return calls


def _first_json(text: str) -> Any:
    start = re.search(r"[\[{]", text)
    return json.JSONDecoder().raw_decode(text, start.start() if start else 0)[0]


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
