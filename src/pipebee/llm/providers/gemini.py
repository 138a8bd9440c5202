"""Gemini's generateContent and batchEmbedContents."""

import itertools
from collections.abc import Generator, Iterable, Sequence
from typing import Any
from urllib.parse import quote

from pipebee.llm.models import Model
from pipebee.llm.providers import ChatAdapter, EmbeddingAdapter
from pipebee.llm.providers.vendor_options import OptionGroup
from pipebee.llm.replies import drain
from pipebee.llm.types import EmbeddingRequest, Message, Reply, Request, RouteReply, Thought, ToolCall, Usage

_STOPS = {"STOP": "done", "MAX_TOKENS": "length"}
_OUTSIDE_CONFIG = ("safetySettings", "cachedContent", "tools", "toolConfig", "serviceTier", "labels")


def headers(key: str) -> dict[str, str]:
    return {"x-goog-api-key": key} if key else {}


def url(address: str, model: Model, method: str = "generateContent") -> str:
    return f"{address.removesuffix('/openai')}/models/{quote(model.name.removeprefix('models/'), safe='')}:{method}"


def stream_url(address: str, model: Model) -> str:
    return url(address, model, "streamGenerateContent?alt=sse")


def body(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    config: dict[str, Any] = {"maxOutputTokens": request.max_tokens}
    result: dict[str, Any] = {"contents": _contents(request.messages), "generationConfig": config}
    if request.system:
        result["systemInstruction"] = {"parts": [{"text": request.system}]}
    if request.sent_temperature is not None:
        config["temperature"] = request.sent_temperature
    if request.schema:
        config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
    if request.thinking:
        config["thinkingConfig"] = {"includeThoughts": True}
    elif request.wants_low_effort and model.traits.low_effort:
        config["thinkingConfig"] = {"thinkingLevel": model.traits.low_effort.upper()}
    if request.tools:
        declared = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
            for tool in request.tools
        ]
        result["tools"] = [{"functionDeclarations": declared}]
    if request.continuation:
        result["continuationToken"] = request.continuation
    return result


def _contents(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """The results of one turn's calls go back together, each under its call's name, and its id if it had one."""
    contents: list[dict[str, Any]] = []
    called: dict[str, dict[str, str]] = {}
    for is_result, run in itertools.groupby(messages, lambda message: message.role == "tool"):
        if is_result:
            results = (
                {**called[each.call_id], "response": {"error" if each.is_error else "output": each.text}}
                for each in run
            )
            contents.append({"role": "user", "parts": [{"functionResponse": result} for result in results]})
            continue
        for message in run:
            parts = message.native or _parts(message)
            contents.append({"role": "model" if message.role == "assistant" else "user", "parts": parts})
            sent = (part["functionCall"] for part in parts if "functionCall" in part)
            for call, own in zip(message.calls, sent, strict=False):
                called[call.id] = {key: own[key] for key in ("id", "name") if key in own}
    return contents


def _parts(message: Message) -> list[dict[str, Any]]:
    files = [{"inlineData": {"mimeType": each.media_type, "data": each.base64}} for each in message.attachments]
    calls = [{"functionCall": {"id": call.id, "name": call.name, "args": call.object}} for call in message.calls]
    return [*files, *([{"text": message.text}] if message.text or not calls else []), *calls]


def parse(body: Any, request: Request) -> Reply:
    if reply := drain(parse_stream([body], request)):
        return reply
    raise ValueError("no finishReason")


def parse_stream(events: Iterable[Any], request: Request) -> Generator[str, None, Reply | None]:
    parts: list[dict[str, Any]] = []
    usage: dict[str, Any] = {}
    reason = continuation = ""
    for event in filter(None, events):
        usage = event.get("usageMetadata") or usage
        reason = (event.get("promptFeedback") or {}).get("blockReason") or reason
        for candidate in (event.get("candidates") or [])[:1]:
            reason = candidate.get("finishReason") or reason
            continuation = candidate.get("continuationToken") or continuation
            for part in (candidate.get("content") or {}).get("parts") or ():
                parts.append(part)
                yield (Thought if part.get("thought") else str)(part.get("text") or "")
    if not reason:
        return None
    text, thinking = (
        "".join(part.get("text") or "" for part in parts if bool(part.get("thought")) is kind) for kind in (False, True)
    )
    reply = Reply(text, _STOPS.get(reason, reason.lower()), _usage(usage), native=parts, thinking=thinking)
    if reason == "CONTINUATION" and continuation:
        reply.stop, reply.continuation = "done", continuation
    place = f"{len(request.messages)}_{request.continued_tokens}"
    reply.calls = tuple(
        ToolCall(call.get("id") or f"call_{place}_{number}", call["name"], call.get("args") or {})
        for number, call in enumerate(part["functionCall"] for part in parts if "functionCall" in part)
    )
    return reply


def _usage(counts: dict[str, Any]) -> Usage | None:
    def total(*names: str) -> int:
        return sum(int(counts.get(f"{name}TokenCount") or 0) for name in names)

    usage = Usage(total("prompt", "toolUsePrompt"), total("candidates", "thoughts"), total("cachedContent"))
    return usage if counts else None


def _embed_url(address: str, model: Model) -> str:
    return url(address, model, "batchEmbedContents")


def _embed_body(model: Model, request: EmbeddingRequest) -> dict[str, Any]:
    shared = {"model": f"models/{model.name.removeprefix('models/')}"}
    if not model.is_prefixed:
        shared["taskType"] = f"RETRIEVAL_{request.role.upper()}"
    return {"requests": [{**shared, "content": {"parts": [{"text": text}]}} for text in request.texts]}


def _parse_embeddings(body: Any, request: EmbeddingRequest) -> RouteReply[list[Any]]:
    usage = Usage(int((body.get("usageMetadata") or {}).get("promptTokenCount") or 0))
    return RouteReply([item["values"] for item in body["embeddings"]], usage=usage)


CHAT = ChatAdapter(
    url, headers, body, parse, parse_stream, stream_url, option_group=OptionGroup("generationConfig", _OUTSIDE_CONFIG)
)
EMBEDDINGS = EmbeddingAdapter(_embed_url, headers, _embed_body, _parse_embeddings)
