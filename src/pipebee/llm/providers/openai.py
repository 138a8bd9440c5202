"""What OpenAI's two wire formats have in common."""

from typing import Any

from pipebee.llm.schema import requires_all
from pipebee.llm.types import Request, Usage


def headers(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def messages(request: Request) -> list[dict[str, Any]]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    return system + [{"role": message.role, "content": message.text} for message in request.messages]


def named_schema(request: Request) -> dict[str, Any] | None:
    """OpenAI enforces only a schema whose root is an object."""
    if not request.schema or request.schema.get("type") != "object":
        return None
    return {"name": "answer", "schema": request.schema, "strict": requires_all(request.schema)}


def usage(counts: Any, input_name: str, output_name: str) -> Usage | None:
    if not counts:
        return None
    details = counts.get(f"{input_name}_details") or {}
    input_tokens = int(counts.get(input_name) or 0)
    # Gemini leaves reasoning out of the output count, but not out of the total or the bill.
    output_tokens = max(int(counts.get(output_name) or 0), int(counts.get("total_tokens") or 0) - input_tokens)
    read, written = (int(details.get(name) or 0) for name in ("cached_tokens", "cache_write_tokens"))
    return Usage(input_tokens, output_tokens, read, written)
