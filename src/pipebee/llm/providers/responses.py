"""OpenAI Responses."""

from collections.abc import Generator, Iterable
from typing import Any

from pipebee.core import jsonio
from pipebee.llm import catalog
from pipebee.llm.models import Model
from pipebee.llm.providers import ChatAdapter, openai
from pipebee.llm.spending import tokens
from pipebee.llm.types import Attachment, Message, Reply, Request, Thought, Transient

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def url(address: str, model: Model) -> str:
    return address + "/responses"


def body(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    result: dict[str, Any] = {
        "model": model.name,
        "input": openai.messages(request, _items),
        "max_output_tokens": request.max_tokens,
        "store": False,
        "stream": stream,
    }
    if request.sent_temperature is not None:
        result["temperature"] = request.sent_temperature
    if request.wants_low_effort and model.traits.low_effort:
        result["reasoning"] = {"effort": model.traits.low_effort}
    if request.thinking:
        result["reasoning"] = {"effort": "medium", "summary": "auto"}
    is_long = tokens.estimate(request.system) >= catalog.CACHEABLE_TOKENS
    if is_long and request.cache_prompt and model.traits.cache_breakpoints:
        marked = {"type": "input_text", "text": request.system, "prompt_cache_breakpoint": {"mode": "explicit"}}
        result["input"][0]["content"] = [marked]
    if request.tools:
        result["tools"] = [{"type": "function", **openai.function(tool), "strict": False} for tool in request.tools]
        result["include"] = ["reasoning.encrypted_content"]  # nothing is stored, so reasoning must travel with us
    if schema := openai.named_schema(request):
        result["text"] = {"format": {"type": "json_schema", **schema}}
    return result


def _items(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": openai.result_text(message)}]
    files = [_part(each) for each in message.attachments]
    content = [*files, {"type": "input_text", "text": message.text}] if files else message.text
    said = [{"type": "message", "role": message.role, "content": content}] if content else []
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": jsonio.as_text(call.arguments)}
        for call in message.calls
    ]
    return message.native or said + calls


def _part(attachment: Attachment) -> dict[str, Any]:
    if attachment.kind == "image":
        return {"type": "input_image", "image_url": openai.data_url(attachment), "detail": "auto"}
    return {"type": "input_file", **openai.file(attachment)}


def parse(body: Any, request: Request) -> Reply:
    if body.get("status") == "failed":
        raise Transient(f"the response failed: {(body.get('error') or {}).get('message')}", billed=True)
    parts = [part for item in body["output"] if item["type"] == "message" for part in item.get("content") or ()]
    text = "".join(part["text"] for part in parts if part["type"] == "output_text")
    stop = "refusal" if any(part["type"] == "refusal" for part in parts) else "done"
    if body.get("status") not in (None, "completed"):
        reason = (body.get("incomplete_details") or {}).get("reason") or body["status"]
        stop = "length" if reason == "max_output_tokens" else str(reason)
    usage = openai.usage(body.get("usage"), "input_tokens", "output_tokens")
    if usage and usage.output_tokens >= request.max_tokens:  # llama.cpp and Ollama call that completed
        stop = "length"
    called = (item for item in body["output"] if item["type"] == "function_call")
    calls = tuple(openai.tool_call(item["call_id"], item["name"], item["arguments"]) for item in called)
    reasoned = (item for item in body["output"] if item["type"] == "reasoning")
    thoughts = (part["text"] for item in reasoned for part in item.get("summary") or item.get("content") or ())
    return Reply(text, stop, usage, calls=calls, native=body["output"], thinking="\n\n".join(thoughts))


def parse_stream(events: Iterable[Any], request: Request) -> Generator[str, None, Reply | None]:
    for event in filter(None, events):
        if event["type"] == "response.output_text.delta":
            yield event["delta"]
        elif event["type"] in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            yield Thought(event["delta"])
        elif event["type"] == "response.reasoning_summary_part.added" and event.get("summary_index"):
            yield Thought("\n\n")
        elif event["type"] in _ENDINGS:
            return parse(event["response"], request)
    return None


CHAT = ChatAdapter(url, openai.headers, body, parse, parse_stream)
