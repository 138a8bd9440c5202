"""What OpenAI's two wire formats have in common."""

import math
from collections.abc import Callable
from typing import Any

from pipebee.core import jsonio
from pipebee.llm.schema import requires_all
from pipebee.llm.types import Attachment, Message, Request, ToolCall, ToolSpec, Usage


def headers(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def messages(request: Request, items_of: Callable[[Message], list[dict[str, Any]]]) -> list[dict[str, Any]]:
    system = [Message("system", request.system)] if request.system else []
    return [item for message in (*system, *request.messages) for item in items_of(message)]


def data_url(attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{attachment.base64}"


def file(attachment: Attachment) -> dict[str, str]:
    """OpenAI goes by the name's ending."""
    name = attachment.name.rpartition("/")[2]
    return {"filename": name.removesuffix(".pdf") + ".pdf", "file_data": data_url(attachment)}


def function(tool: ToolSpec) -> dict[str, Any]:
    parameters = {"properties": {}, **tool.parameters}  # OpenAI rejects an object without them
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def tool_call(call_id: str, name: str, arguments: Any) -> ToolCall:
    """Arguments come as JSON text, which a model can get wrong."""
    try:
        parsed = (
            jsonio.loads((arguments or "{}").encode(errors="replace")) if not isinstance(arguments, dict) else arguments
        )
    except ValueError:
        parsed = None
    return ToolCall(call_id, name, parsed if isinstance(parsed, dict) else str(arguments))


def result_text(message: Message) -> str:
    """Neither format has a place to say that a tool failed."""
    return f"Error: {message.text}" if message.is_error else message.text


def named_schema(request: Request) -> dict[str, Any] | None:
    """OpenAI enforces only a schema whose root is an object."""
    if not request.schema or request.schema.get("type") != "object":
        return None
    return {"name": "answer", "schema": request.schema, "strict": requires_all(request.schema)}


def first_token_probabilities(tokens: Any) -> dict[str, float]:
    """The candidates for the first token that is not white space, from a reply's list of log probabilities."""
    first = next((each for each in tokens or () if (each.get("token") or "").strip()), None)
    candidates = (first.get("top_logprobs") or [first]) if first else []
    return {each["token"]: math.exp(min(0, each["logprob"])) for each in candidates if each.get("logprob") is not None}


def usage(counts: Any, input_name: str, output_name: str) -> Usage | None:
    if not counts:
        return None
    details = counts.get(f"{input_name}_details") or {}
    input_tokens = int(counts.get(input_name) or 0)
    # Gemini leaves reasoning out of the output count, but not out of the total or the bill.
    output_tokens = max(int(counts.get(output_name) or 0), int(counts.get("total_tokens") or 0) - input_tokens)
    read, written = (int(details.get(name) or 0) for name in ("cached_tokens", "cache_write_tokens"))
    return Usage(input_tokens, output_tokens, read, written)
