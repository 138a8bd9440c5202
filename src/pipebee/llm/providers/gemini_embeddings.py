"""Gemini's batchEmbedContents."""

from typing import Any

from pipebee.llm.models import Model
from pipebee.llm.providers import gemini
from pipebee.llm.types import Reply, Request, Usage

headers = gemini.headers


def url(address: str, model: Model) -> str:
    return gemini.url(address, model, "batchEmbedContents")


def body(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    shared = {"model": f"models/{model.name}", "taskType": f"RETRIEVAL_{request.messages[0].role.upper()}"}
    return {"requests": [{**shared, "content": {"parts": [{"text": message.text}]}} for message in request.messages]}


def parse(body: Any, request: Request) -> Reply:
    usage = Usage(int((body.get("usageMetadata") or {}).get("promptTokenCount") or 0))
    return Reply("", usage=usage, vectors=[item["values"] for item in body["embeddings"]])
