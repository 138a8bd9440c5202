"""Ollama's own chat route, the one that can be given a window and told not to truncate."""

from collections.abc import Generator, Iterable
from typing import Any

from pipebee.llm.models import Model
from pipebee.llm.providers import openai
from pipebee.llm.replies import drain
from pipebee.llm.types import Message, Reply, Request, Thought, Usage

headers = openai.headers

_LEAST_WINDOW_TOKENS = 128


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
    if request.window_tokens:
        options["num_ctx"] = request.window_tokens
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
    reply.probabilities = openai.first_token_probabilities(last.get("logprobs"))
    reply.calls = tuple(
        openai.tool_call(f"call_{len(request.messages)}_{number}", function["name"], function.get("arguments"))
        for number, function in enumerate(call["function"] for call in calls)
    )
    reply.native = {"role": "assistant", "content": text, "thinking": thinking, "tool_calls": calls}
    return reply
