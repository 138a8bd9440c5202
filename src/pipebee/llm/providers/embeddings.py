"""OpenAI's embeddings route, which Voyage and most servers share."""

import base64
from typing import Any

from pipebee.llm.models import Model
from pipebee.llm.providers import EmbeddingAdapter, openai
from pipebee.llm.types import EmbeddingRequest, RouteReply, Usage


def url(address: str, model: Model) -> str:
    return address + "/embeddings"


def body(model: Model, request: EmbeddingRequest) -> dict[str, Any]:
    embedder = model.embedder
    result: dict[str, Any] = {"model": model.name, "input": request.texts}
    if embedder.takes_input_type:  # Voyage, which would otherwise cut a long text silently
        result |= {"input_type": request.role, "truncation": False}
    if embedder.takes_base64:
        result["encoding_format"] = "base64"
    return result


def parse(body: Any, request: EmbeddingRequest) -> RouteReply[list[Any]]:
    """Servers leave out `index` or the envelope, give every item the index 0, or wrap a vector in another list."""
    envelope = body if isinstance(body, dict) else {"data": body}
    items = envelope.get("data") or envelope["embeddings"]
    items = [item if isinstance(item, dict) else {"embedding": item} for item in items]
    if any(indexes := [item.get("index") or 0 for item in items]):
        by_index = dict(zip(indexes, items, strict=True))
        items = [by_index[index] for index in range(len(request.texts))]
    usage = envelope.get("usage") or {}
    input_tokens = int(usage.get("total_tokens") or usage.get("prompt_tokens") or 0)
    return RouteReply([_vector(item["embedding"]) for item in items], usage=Usage(input_tokens))


def _vector(sent: Any) -> Any:
    if isinstance(sent, str):
        return memoryview(base64.b64decode(sent)).cast("f")
    return sent[0] if len(sent) == 1 and isinstance(sent[0], list) else sent


EMBEDDINGS = EmbeddingAdapter(url, openai.headers, body, parse)
