"""Ollama's own embeddings route, the one that can be told not to truncate."""

from typing import Any

from pipebee.llm.models import Model
from pipebee.llm.providers import openai
from pipebee.llm.types import Reply, Request, Usage

headers = openai.headers


def url(address: str, model: Model) -> str:
    return address.removesuffix("/v1") + "/api/embed"


def body(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    return {"model": model.name, "input": [message.text for message in request.messages], "truncate": False}


def parse(body: Any, request: Request) -> Reply:
    return Reply("", usage=Usage(int(body.get("prompt_eval_count") or 0)), vectors=list(body["embeddings"]))
