"""Ollama's own chat and embedding routes, which can be given a window and told not to truncate."""

import contextlib
import dataclasses
from collections.abc import Generator, Iterable
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.llm.models import Model
from pipebee.llm.providers import ChatAdapter, EmbeddingAdapter, features, openai
from pipebee.llm.providers.vendor_options import OptionGroup
from pipebee.llm.replies import drain
from pipebee.llm.spending import tokens
from pipebee.llm.types import (
    EmbeddingRequest,
    Http,
    Message,
    Rejected,
    Reply,
    Request,
    RouteReply,
    Thought,
    Truncated,
    Usage,
    WindowFull,
)

_LEAST_WINDOW_TOKENS = 128
_LEAST_WIDENED_TOKENS = 8192
_ROOM_TO_ANSWER_TOKENS = 4096
_WINDOW_REMEDY = "set ai.ollama.context higher if the model can take more, or cut the input up"


def url(address: str, model: Model) -> str:
    return address.removesuffix("/v1") + "/api/chat"


def body(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    names: dict[str, str] = {}

    def items(message: Message) -> list[dict[str, Any]]:
        names.update((call.id, call.name) for call in message.calls)
        return [_item(message, names)]

    options: dict[str, Any] = {"num_predict": request.max_tokens}
    result: dict[str, Any] = {
        "model": model.name,
        "messages": openai.messages(request, items),
        "stream": stream,
        "options": options,
        "truncate": False,  # or it drops the start of a long prompt
        "shift": False,  # or it forgets the start of the prompt while it writes a long reply
    }
    if window := request.fixed_window_tokens or request.window_tokens:
        options["num_ctx"] = window
    if request.temperature is not None or request.plain:
        options["temperature"] = request.temperature or 0
    if request.thinking or request.skip_thinking:
        result["think"] = request.thinking
    if request.top_tokens:
        result |= {"logprobs": True, "top_logprobs": request.top_tokens}
    if request.schema:
        result["format"] = request.schema
    if request.tools:
        result["tools"] = [{"type": "function", "function": openai.function(tool)} for tool in request.tools]
    return result


def _item(message: Message, names: dict[str, str]) -> dict[str, Any]:
    if message.role == "tool":
        return {"role": "tool", "tool_name": names[message.call_id], "content": openai.result_text(message)}
    extras = {
        "images": [each.base64 for each in message.attachments],
        "tool_calls": [{"function": {"name": call.name, "arguments": call.object}} for call in message.calls],
    }
    return message.native or {"role": message.role, "content": message.text, **{k: v for k, v in extras.items() if v}}


def parse(body: Any, request: Request) -> Reply:
    if reply := drain(parse_stream([body], request)):
        return reply
    raise ValueError("not done")


def parse_stream(events: Iterable[Any], request: Request) -> Generator[str, None, Reply | None]:
    pieces: list[str] = []
    thoughts: list[str] = []
    calls: list[Any] = []
    for event in events:
        message = event.get("message") or {}
        pieces.append(message.get("content") or "")
        thoughts.append(message.get("thinking") or "")
        calls += message.get("tool_calls") or ()
        yield from (Thought(thoughts[-1]), pieces[-1])
        if event.get("done"):
            return _reply(event, "".join(pieces), "".join(thoughts), calls, request)
    return None


def _reply(last: dict[str, Any], text: str, thinking: str, calls: list[Any], request: Request) -> Reply:
    usage = Usage(int(last.get("prompt_eval_count") or 0), int(last.get("eval_count") or 0))
    stop = last.get("done_reason") or "stop"
    is_long = usage.input_tokens + usage.output_tokens >= _LEAST_WINDOW_TOKENS
    if stop == "length" and usage.output_tokens < request.max_tokens and is_long:
        stop = "window"
    reply = Reply(text, "done" if stop == "stop" else stop, usage, thinking=thinking)
    if "eval_duration" in last:
        reply.busy_seconds = (last["eval_duration"] + last.get("prompt_eval_duration", 0)) / 1e9
    reply.probabilities = openai.first_token_probabilities(last.get("logprobs"))
    reply.calls = tuple(
        openai.tool_call(f"call_{len(request.messages)}_{number}", function["name"], function.get("arguments"))
        for number, function in enumerate(call["function"] for call in calls)
    )
    reply.native = {"role": "assistant", "content": text, "thinking": thinking, "tool_calls": calls}
    return reply


def _configure(request: Request, context_tokens: int | None) -> Request:
    option = (request.options or {}).get("options", {}).get("num_ctx")
    return dataclasses.replace(request, fixed_window_tokens=option if type(option) is int else context_tokens or 0)


def _widen_window(request: Request, error: RecordError, may_retry: bool) -> dict[str, Any]:
    """A larger window for a request that did not fit. Each new size reloads the model, so there are few sizes."""
    too_long = isinstance(error, Rejected) and "exceeds the context length" in error.cause
    if not (too_long or isinstance(error, Truncated | WindowFull)):
        return {}
    likely = tokens.estimate_input(request)
    window = max(_LEAST_WIDENED_TOKENS, 2 * request.window_tokens)
    while window < min(likely + min(request.max_tokens, _ROOM_TO_ANSWER_TOKENS), limits.OLLAMA_WINDOW_TOKENS):
        window *= 2
    if request.fixed_window_tokens or not (may_retry and likely < window <= limits.OLLAMA_WINDOW_TOKENS):
        raise type(error)(str(error), remedy=_WINDOW_REMEDY) from None
    return {"window_tokens": window}


def _check_vision(model: Model, http: Http) -> None:
    """Ollama drops the images for a model without vision, and answers as if there had been none."""
    capabilities = None
    with contextlib.suppress(UsageError, Rejected, ValueError):  # the chat request will say what is wrong
        shown = http("POST", "/../api/show", json={"model": model.name}, seconds=limits.PROBE_SECONDS)
        capabilities = jsonio.loads(shown.content).get("capabilities")
    if capabilities and "vision" not in capabilities:
        raise features.unsupported(model, "image")


def _embed_url(address: str, model: Model) -> str:
    return address.removesuffix("/v1") + "/api/embed"


def _embed_body(model: Model, request: EmbeddingRequest) -> dict[str, Any]:
    return {"model": model.name, "input": request.texts, "truncate": False}


def _parse_embeddings(body: Any, request: EmbeddingRequest) -> RouteReply[list[Any]]:
    return RouteReply(list(body["embeddings"]), usage=Usage(int(body.get("prompt_eval_count") or 0)))


CHAT = ChatAdapter(
    url,
    openai.headers,
    body,
    parse,
    parse_stream,
    lacks=("citations", "pdf"),
    option_group=OptionGroup("options", ("keep_alive", "think", "format", "tools", "logprobs", "top_logprobs")),
    models_path=lambda address: "/../api/tags",
    configure=_configure,
    check_attachments=_check_vision,
    correct=_widen_window,
)
EMBEDDINGS = EmbeddingAdapter(_embed_url, openai.headers, _embed_body, _parse_embeddings)
