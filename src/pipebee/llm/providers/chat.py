"""OpenAI Chat Completions, as most servers speak it."""

from collections.abc import Generator, Iterable
from typing import Any

from pipebee.core import jsonio
from pipebee.llm.models import Model
from pipebee.llm.providers import ChatAdapter, openai
from pipebee.llm.types import Attachment, Message, Reply, Request, Thought

_STOPS = {"stop": "done", "eos": "done", "end_turn": "done", "tool_calls": "done", None: "done", "": "done"}


def url(address: str, model: Model) -> str:
    return address + "/chat/completions"


def body(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    traits = model.traits
    result: dict[str, Any] = {
        "model": model.name,
        "messages": openai.messages(request, _items),
        traits.limit_field: request.max_tokens,
        "stream": stream,
    }
    if stream:
        result["stream_options"] = {"include_usage": True}
    if request.temperature is not None or (request.plain and traits.takes_temperature):
        result["temperature"] = request.temperature or 0
    if request.plain and traits.low_effort:
        result["reasoning_effort"] = traits.low_effort
    if request.skip_thinking and not traits.low_effort and not model.vendor.rejects_unknown_fields:
        result["chat_template_kwargs"] = {"enable_thinking": False}  # llama.cpp, vLLM and SGLang
    if request.top_tokens and traits.takes_temperature:  # reasoning models take neither
        result |= {"logprobs": True, "top_logprobs": request.top_tokens}
    if request.thinking:
        result["reasoning_effort"] = "medium"
    if request.tools:
        result["tools"] = [{"type": "function", "function": openai.function(tool)} for tool in request.tools]
        result |= {"reasoning_effort": traits.chat_tools_effort} if traits.chat_tools_effort else {}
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
    message = choice["message"]
    finish_reason = "refusal" if message.get("refusal") else choice.get("finish_reason")
    reply = _reply(_text(message), _thinking(message), finish_reason, body.get("usage"))
    reply.probabilities = openai.first_token_probabilities((choice.get("logprobs") or {}).get("content"))
    if "predicted_ms" in (timings := body.get("timings") or {}):  # llama.cpp
        reply.busy_seconds = ((timings["predicted_ms"] or 0) + (timings.get("prompt_ms") or 0)) / 1000
    calls = message.get("tool_calls") or []
    for number, call in enumerate(calls):
        call["id"] = call.get("id") or f"call_{len(request.messages)}_{number}"  # some servers give none
    reply.calls = tuple(openai.tool_call(c["id"], c["function"]["name"], c["function"].get("arguments")) for c in calls)
    reply.native = {
        "content": "",
        **{name: value for name, value in message.items() if value and name != "annotations"},
    }
    return reply


def parse_stream(events: Iterable[Any], request: Request) -> Generator[str, None, Reply | None]:
    pieces: list[str] = []
    thoughts: list[str] = []
    finish_reason = usage = None
    refused = False
    for event in events:
        if event is None:  # [DONE]
            finish_reason = finish_reason or "stop"
            break
        usage = event.get("usage") or usage
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            refused = refused or bool(delta.get("refusal"))
            finish_reason = choice.get("finish_reason") or finish_reason
            pieces.append(_text(delta))
            thoughts.append(_thinking(delta))
            yield from (Thought(thoughts[-1]), pieces[-1])
    stop = "refusal" if refused else finish_reason
    return _reply("".join(pieces), "".join(thoughts), stop, usage) if finish_reason else None


def _thinking(message: dict[str, Any]) -> str:
    """OpenAI has no field for it, and other servers have chosen two."""
    return jsonio.as_text(message.get("reasoning_content") or message.get("reasoning") or "")


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content if part["type"] == "text")


def _reply(text: str, thinking: str, finish_reason: str | None, usage: Any) -> Reply:
    counts = openai.usage(usage, "prompt_tokens", "completion_tokens")
    return Reply(text, _STOPS.get(finish_reason, str(finish_reason)), counts, thinking=thinking)


CHAT = ChatAdapter(url, openai.headers, body, parse, parse_stream)
