"""Anthropic Messages."""

import itertools
from collections.abc import Generator, Iterable
from typing import Any

from pipebee.llm import catalog
from pipebee.llm.models import Model
from pipebee.llm.types import Message, Reply, Request, ToolCall, Usage

_STOPS = {
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "done",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


def headers(key: str) -> dict[str, str]:
    # Anthropic takes a bearer token; servers that imitate its earlier versions look for x-api-key.
    credentials = {"authorization": f"Bearer {key}", "x-api-key": key} if key else {}
    return {"anthropic-version": catalog.ANTHROPIC_VERSION, **credentials}


def url(address: str, model: Model) -> str:
    return address.removesuffix("/v1") + "/v1/messages"


def body(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    result: dict[str, Any] = {
        "model": model.name,
        "max_tokens": request.max_tokens,
        "messages": _turns(request.messages),
        "stream": stream,
    }
    if request.system:
        result["system"] = request.system
    if request.temperature is not None:
        result["temperature"] = request.temperature
    if request.tools:
        result["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    if request.schema:
        result["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
    if request.plain and model.traits.low_effort:
        result.setdefault("output_config", {})["effort"] = model.traits.low_effort
    return result


def _turns(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """The results of one turn's calls go back together, as one turn of the user's."""
    turns: list[dict[str, Any]] = []
    for is_result, run in itertools.groupby(messages, lambda message: message.role == "tool"):
        if is_result:
            results = [
                {"type": "tool_result", "tool_use_id": each.call_id, "content": each.text, "is_error": each.is_error}
                for each in run
            ]
            turns.append({"role": "user", "content": results})
        else:
            turns += [{"role": each.role, "content": each.native or _content(each)} for each in run]
    return turns


def _content(message: Message) -> Any:
    if not message.calls:
        return message.text
    text = [{"type": "text", "text": message.text}] if message.text.strip() else []
    return text + [
        {
            "type": "tool_use",
            "id": call.id,
            "name": call.name,
            "input": call.arguments if isinstance(call.arguments, dict) else {},
        }
        for call in message.calls
    ]


def parse(body: Any, request: Request) -> Reply:
    blocks = body["content"] or []
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    reply = _reply(text, body.get("stop_reason"), body.get("usage") or {})
    reply.calls = tuple(ToolCall(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use")
    reply.native = blocks
    return reply


def parse_stream(events: Iterable[Any], request: Request) -> Generator[str, None, Reply | None]:
    pieces: list[str] = []
    usage: dict[str, Any] = {}
    stop_reason = ""
    for event in events:
        kind = event["type"]
        if kind == "message_start":
            usage = event["message"].get("usage") or {}
        elif kind == "content_block_delta" and event["delta"]["type"] == "text_delta":
            pieces.append(event["delta"]["text"])
            yield pieces[-1]
        elif kind == "message_delta":
            stop_reason = event["delta"].get("stop_reason") or stop_reason
            usage |= {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
        elif kind == "message_stop":
            return _reply("".join(pieces), stop_reason, usage)
    return None


def _reply(text: str, stop_reason: str, usage: dict[str, Any]) -> Reply:
    read, written = (int(usage.get(f"cache_{kind}_input_tokens") or 0) for kind in ("read", "creation"))
    counts = Usage(
        int(usage.get("input_tokens") or 0) + read + written, int(usage.get("output_tokens") or 0), read, written
    )
    return Reply(text, _STOPS.get(stop_reason, str(stop_reason)), counts if usage else None)
