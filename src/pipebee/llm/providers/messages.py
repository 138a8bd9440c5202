"""Anthropic Messages."""

import itertools
import json
from collections.abc import Generator, Iterable
from typing import Any

from pipebee.llm import catalog
from pipebee.llm.models import Model
from pipebee.llm.providers import ChatAdapter
from pipebee.llm.spending import tokens
from pipebee.llm.types import Attachment, Message, Reply, Request, Thought, ToolCall, Usage

_STOPS = {
    None: "done",
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "done",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
_CACHED = {"cache_control": {"type": "ephemeral"}}
_LEAST_THINKING_TOKENS = 1024


def headers(key: str) -> dict[str, str]:
    # Anthropic takes a bearer token; servers that imitate its earlier versions look for x-api-key.
    credentials = {"authorization": f"Bearer {key}", "x-api-key": key} if key else {}
    return {"anthropic-version": catalog.ANTHROPIC_VERSION, **credentials}


def url(address: str, model: Model) -> str:
    return address.removesuffix("/v1") + "/v1/messages"


def versioned(address: str, path: str) -> str:
    """The path of a route under an address that may or may not end in the API's version."""
    return path if address.endswith("/v1") else f"/v1{path}"


def body(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    result: dict[str, Any] = {
        "model": model.name,
        "max_tokens": request.max_tokens,
        "messages": _turns(request.messages, request.citations),
        "stream": stream,
    }
    if request.system:
        result["system"] = request.system
    if request.cache_prompt and tokens.estimate_input(request) >= catalog.CACHEABLE_TOKENS:
        if tokens.estimate(request.system) >= catalog.CACHEABLE_TOKENS:
            result["system"] = [{"type": "text", "text": request.system, **_CACHED}]
        if request.tools or len(request.messages) > 1:  # the next turn will repeat all of this one
            result |= _CACHED
    if request.thinking and model.traits.thinking_budget:
        result["thinking"] = {"type": "enabled", "budget_tokens": max(_LEAST_THINKING_TOKENS, request.max_tokens // 2)}
    elif request.thinking:
        result["thinking"] = {"type": "adaptive", "display": "summarized"}
    elif request.skip_thinking and model.traits.thinking_off:
        result["thinking"] = {"type": model.traits.thinking_off}
    if request.sent_temperature is not None:
        result["temperature"] = request.sent_temperature
    if request.tools:
        result["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    if request.schema:
        result["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
    if request.wants_low_effort and model.traits.low_effort:
        result.setdefault("output_config", {})["effort"] = model.traits.low_effort
    return result


def _turns(messages: Iterable[Message], citations: bool) -> list[dict[str, Any]]:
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
            turns += [{"role": each.role, "content": each.native or _content(each, citations)} for each in run]
    return turns


def _content(message: Message, citations: bool) -> Any:
    if not (message.calls or message.attachments):
        return message.text
    text = [{"type": "text", "text": message.text}] if message.text.strip() else []
    calls = [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.object} for call in message.calls]
    return [*(_block(each, citations) for each in message.attachments), *text, *calls]


def _block(attachment: Attachment, citations: bool) -> dict[str, Any]:
    kind, data = ("text", attachment.data.decode()) if attachment.kind == "text" else ("base64", attachment.base64)
    source = {"type": kind, "media_type": attachment.media_type, "data": data}
    if attachment.kind == "image":
        return {"type": "image", "source": source}
    cited = {"citations": {"enabled": True}} if citations else {}
    return {"type": "document", "source": source, "title": attachment.name[-200:], **cited}


def parse(body: Any, request: Request) -> Reply:
    blocks = body["content"] or []
    blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
    reply = _reply(blocks, body.get("stop_reason"), body.get("usage") or {}, request)
    reply.calls = tuple(ToolCall(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use")
    reply.native = blocks
    return reply


def parse_stream(events: Iterable[Any], request: Request) -> Generator[str, None, Reply | None]:
    starts: dict[int, dict[str, Any]] = {}
    deltas: dict[int, list[dict[str, Any]]] = {}
    usage: dict[str, Any] = {}
    stop_reason = None
    for event in filter(None, events):
        kind = event["type"]
        if kind == "message_start":
            usage = event["message"].get("usage") or {}
        elif kind == "content_block_start":
            starts[event.get("index", 0)] = event.get("content_block") or {}
        elif kind == "content_block_delta":
            delta = event["delta"]
            deltas.setdefault(event.get("index", 0), []).append(delta)
            yield Thought(delta["thinking"]) if "thinking" in delta else delta.get("text", "")
        elif kind == "message_delta":
            stop_reason = event["delta"].get("stop_reason") or stop_reason
            usage |= {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
        elif kind == "message_stop":
            blocks = [_assembled(starts.get(index, {}), deltas.get(index, [])) for index in sorted({*starts, *deltas})]
            reply = parse({"content": blocks, "stop_reason": stop_reason, "usage": usage}, request)
            reply.native = [block for block in blocks if block["type"] != "text" or block.get("text")]
            return reply
    return None


def _assembled(start: dict[str, Any], deltas: list[dict[str, Any]]) -> dict[str, Any]:
    """A block as a whole reply would hold it."""
    block = {"type": "text", **start}
    for name in ("text", "thinking", "signature"):
        if text := "".join(delta.get(name, "") for delta in deltas):
            block[name] = text
    if citations := [delta["citation"] for delta in deltas if "citation" in delta]:
        block["citations"] = citations
    if arguments := "".join(delta.get("partial_json", "") for delta in deltas):
        try:
            block["input"] = json.loads(arguments)
        except ValueError:  # the reply was cut off
            block["input"] = arguments
    return block


def _reply(blocks: list[dict[str, Any]], stop_reason: str | None, usage: dict[str, Any], request: Request) -> Reply:
    read, written = (int(usage.get(f"cache_{kind}_input_tokens") or 0) for kind in ("read", "creation"))
    counts = Usage(
        int(usage.get("input_tokens") or 0) + read + written, int(usage.get("output_tokens") or 0), read, written
    )
    counts.hour_write_tokens = int((usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0)
    text, thinking = ("".join(block.get(name) or "" for block in blocks) for name in ("text", "thinking"))
    documents = [each for each in request.attachments if each.kind != "image"]
    citations = tuple(
        _citation(cited, block["text"], documents[cited["document_index"]])
        for block in blocks
        for cited in block.get("citations") or ()
        if request.citations and cited["type"] in ("char_location", "page_location")
    )
    stop = _STOPS.get(stop_reason, str(stop_reason))
    return Reply(text, stop, counts if usage else None, thinking=thinking, citations=citations)


def _citation(cited: dict[str, Any], claim: str, document: Attachment) -> dict[str, Any]:
    if cited["type"] == "char_location":
        place = {"start": cited["start_char_index"], "end": cited["end_char_index"]}
    else:  # Anthropic names the page after the last
        first = cited["start_page_number"]
        place = {"start_page": first, "end_page": max(first, cited["end_page_number"] - 1)}
    return {"text": cited["cited_text"], "source": document.name, **place, "claim": claim}


CHAT = ChatAdapter(
    url,
    headers,
    body,
    parse,
    parse_stream,
    lacks=(),
    models_path=lambda address: versioned(address, "/models"),
    models_cursor="after_id",
)
