"""OpenAI's embeddings route, which Voyage and most servers share."""

import base64
from typing import Any

from pipebee.llm.models import Model
from pipebee.llm.providers import openai
from pipebee.llm.types import Reply, Request, Usage

headers = openai.headers


def url(address: str, model: Model) -> str:
    return address + "/embeddings"


def body(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    result: dict[str, Any] = {"model": model.name, "input": [message.text for message in request.messages]}
    if model.provider == "voyage":  # which would otherwise cut a long text without a word
        result |= {"input_type": request.messages[0].role, "truncation": False}
    if model.provider != "compat":
        result["encoding_format"] = "base64"
    return result


def parse(body: Any, request: Request) -> Reply:
    by_index = {item["index"]: item["embedding"] for item in body["data"]}
    vectors = [by_index[index] for index in range(len(request.messages))]
    vectors = [memoryview(base64.b64decode(each)).cast("f") if isinstance(each, str) else each for each in vectors]
    return Reply("", usage=Usage(int((body.get("usage") or {}).get("total_tokens") or 0)), vectors=vectors)
