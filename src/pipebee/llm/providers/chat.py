"""OpenAI Chat Completions, as most servers speak it."""

from collections.abc import Generator, Iterable
from typing import Any

from pipebee.core import jsonio
from pipebee.llm.models import Model
from pipebee.llm.providers import ChatAdapter, openai
from pipebee.llm.types import Attachment, Message, Reply, Request, Thought

_DONE = ("", "stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete", "completed", "null")
_STOPS = {
    **dict.fromkeys((*_DONE, "tool_calls", "tool_call", "tool_use", "function_call"), "done"),
    **dict.fromkeys(("max_tokens", "max_length", "model_length"), "length"),
}
_OTHER_LIMIT_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


def url(address: str, model: Model) -> str:
    return address + "/chat/completions"


def body(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    traits, quirks = model.traits, request.quirks
    messages = openai.messages(request, _items)
    if "deepseek" in model.spec.lower():  # it wants the field back on every turn with a call, even if it was empty
        messages = [{"reasoning_content": "", **each} if each.get("tool_calls") else each for each in messages]
    result: dict[str, Any] = {
        "model": model.name,
        "messages": messages,
        _OTHER_LIMIT_NAME[traits.limit_field]
        if "other_limit_name" in quirks
        else traits.limit_field: request.max_tokens,
        "stream": stream,
    }
    if stream and "no_stream_options" not in quirks:
        result["stream_options"] = {"include_usage": True}
    wants_temperature = request.temperature is not None or (request.plain and traits.takes_temperature)
    if wants_temperature and "no_temperature" not in quirks:
        result["temperature"] = request.temperature or 0
    if request.wants_low_effort and traits.low_effort:
        result["reasoning_effort"] = traits.low_effort
    if request.skip_thinking and not traits.low_effort:
        result |= model.vendor.thinking_off
    if request.top_tokens and traits.takes_temperature:  # reasoning models take neither
        result |= {"logprobs": True, "top_logprobs": request.top_tokens}
    if request.thinking:
        result["reasoning_effort"] = "medium"
    if request.tools:
        result["tools"] = [{"type": "function", "function": openai.function(tool)} for tool in request.tools]
        effort = "none" if "tools_need_effort_none" in quirks else traits.chat_tools_effort
        result |= {"reasoning_effort": effort} if effort and "no_effort" not in quirks else {}
    if schema := openai.named_schema(request):
        result["response_format"] = {"type": "json_schema", "json_schema": schema}
    return result


def _items(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        return [{"role": "tool", "tool_call_id": message.call_id, "content": openai.result_text(message)}]
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": jsonio.as_text(call.arguments)},
        }
        for call in message.calls
    ]
    files = [_part(each) for each in message.attachments]
    content = [*files, {"type": "text", "text": message.text}] if files else message.text
    return [message.native or {"role": message.role, "content": content, **({"tool_calls": calls} if calls else {})}]


def _part(attachment: Attachment) -> dict[str, Any]:
    if attachment.kind == "image":
        return {"type": "image_url", "image_url": {"url": openai.data_url(attachment)}}
    return {"type": "file", "file": openai.file(attachment)}


def parse(body: Any, request: Request) -> Reply:
    choice = body["choices"][0]
    message = choice.get("message") or choice.get("delta") or {"content": choice["text"]}
    reply = _reply(message, choice.get("finish_reason"), body.get("usage"), request)
    reply.probabilities = openai.first_token_probabilities((choice.get("logprobs") or {}).get("content"))
    if "predicted_ms" in (timings := body.get("timings") or {}):  # llama.cpp
        reply.busy_seconds = ((timings["predicted_ms"] or 0) + (timings.get("prompt_ms") or 0)) / 1000
    return reply


def parse_stream(events: Iterable[Any], request: Request) -> Generator[str, None, Reply | None]:
    pieces: list[str] = []
    thoughts: list[str] = []
    calls: dict[Any, dict[str, Any]] = {}
    details: list[dict[str, Any]] = []
    finish_reason = usage = None
    refused = False
    for event in events:
        if event is None:  # [DONE]
            finish_reason = finish_reason or "stop"
            break
        usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or usage
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {"content": choice.get("text")}
            if not any(pieces) and choice.get("message"):  # a whole reply, sent as one event
                delta = choice["message"]
            refused = refused or bool(delta.get("refusal"))
            finish_reason = choice.get("finish_reason") or finish_reason
            _add_calls(calls, delta.get("tool_calls") or ())
            _add_details(details, delta.get("reasoning_details") or ())
            pieces.append(_text(delta))
            thoughts.append(_thinking(delta))
            yield from (Thought(thoughts[-1]), pieces[-1])
    message = {"content": "".join(pieces), "reasoning_content": "".join(thoughts), "tool_calls": list(calls.values())}
    return (
        _reply({**message, "refusal": refused, "reasoning_details": details}, finish_reason, usage, request)
        if finish_reason
        else None
    )


def _add_calls(calls: dict[Any, dict[str, Any]], deltas: Iterable[dict[str, Any]]) -> None:
    """Fields besides the function, such as a signature, are kept to be sent back."""
    for delta in deltas:
        call = calls.setdefault(
            delta.get("index", len(calls)), {"type": "function", "function": {"name": "", "arguments": ""}}
        )
        call |= {name: value for name, value in delta.items() if value and name not in ("index", "id", "function")}
        call["id"] = call.get("id") or delta.get("id")
        for name in call["function"]:
            call["function"][name] += jsonio.as_text((delta.get("function") or {}).get(name) or "")


def _add_details(details: list[dict[str, Any]], deltas: Iterable[dict[str, Any]]) -> None:
    """A gateway's signed reasoning, whose text comes in pieces."""
    for delta in deltas:
        last, name = details[-1] if details else {}, "summary" if "summary" in delta else "text"
        if last and "data" not in delta and all(last.get(key) == delta.get(key) for key in ("type", "index")):
            text = (last.get(name) or "") + (delta.get(name) or "")
            last |= {key: value for key, value in delta.items() if value} | {name: text}
        else:
            details.append(dict(delta))


def _thinking(message: dict[str, Any]) -> str:
    """OpenAI has no field for it. Other servers have chosen two, and Mistral a kind of part."""
    if isinstance(parts := message.get("content"), list):
        thoughts = [part["thinking"] for part in parts if isinstance(part, dict) and part.get("type") == "thinking"]
        if thoughts:
            return "".join(_text({"content": thought}) for thought in thoughts)
    return jsonio.as_text(message.get("reasoning_content") or message.get("reasoning") or "")


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    parts = ({"text": part} if isinstance(part, str) else part for part in content)
    return "".join(part["text"] for part in parts if part.get("type", "text") in ("text", "output_text"))


def _reply(message: dict[str, Any], finish_reason: str | None, usage: Any, request: Request) -> Reply:
    stop = "refusal" if message.get("refusal") else (finish_reason or "").lower()
    names = (
        ("input_tokens", "output_tokens")
        if usage and "prompt_tokens" not in usage
        else ("prompt_tokens", "completion_tokens")
    )
    reply = Reply(_text(message), _STOPS.get(stop, stop), openai.usage(usage, *names), thinking=_thinking(message))
    calls = message.get("tool_calls") or ([{"function": old}] if (old := message.get("function_call")) else [])
    for number, call in enumerate(calls):  # some servers give no id or type
        call.update(id=call.get("id") or f"call_{len(request.messages)}_{number}", type="function")
    reply.calls = tuple(openai.tool_call(c["id"], c["function"]["name"], c["function"].get("arguments")) for c in calls)
    kept = {**message, "tool_calls": calls, "function_call": None, "annotations": None}
    reply.native = {"role": "assistant", "content": "", **{name: value for name, value in kept.items() if value}}
    return reply


CHAT = ChatAdapter(url, openai.headers, body, parse, parse_stream)
