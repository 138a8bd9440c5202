"""OpenAI's embeddings route, which Voyage and most servers share."""

import base64
from typing import Any

from pipebee.llm import catalog
from pipebee.llm.models import Model
from pipebee.llm.providers import EmbeddingAdapter, openai
from pipebee.llm.types import EmbeddingRequest, RouteReply, Usage


def url(address: str, model: Model) -> str:
    return address + "/embeddings"


def body(model: Model, request: EmbeddingRequest) -> dict[str, Any]:
    embedder = catalog.EMBEDDERS[model.provider]
    result: dict[str, Any] = {"model": model.name, "input": request.texts}
    if embedder.takes_input_type:  # Voyage, which would otherwise cut a long text silently
        result |= {"input_type": request.role, "truncation": False}
    if embedder.takes_base64:
        result["encoding_format"] = "base64"
    return result


def parse(body: Any, request: EmbeddingRequest) -> RouteReply[list[Any]]:
    by_index = {item["index"]: item["embedding"] for item in body["data"]}
    vectors = [by_index[index] for index in range(len(request.texts))]
    vectors = [memoryview(base64.b64decode(each)).cast("f") if isinstance(each, str) else each for each in vectors]
    return RouteReply(vectors, usage=Usage(int((body.get("usage") or {}).get("total_tokens") or 0)))


EMBEDDINGS = EmbeddingAdapter(url, openai.headers, body, parse)
